//! The type of a lookup table's column. It is other than text only if every cell fits.

mod dates;

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;
use rrsi_model::named_enum;
use rrsi_model::time::Time;
use unicode_normalization::UnicodeNormalization;

/// What databases and data frames write for NULL. No column has these as values.
const NULLS: [&str; 8] = ["", "\\N", "NULL", "null", "(null)", "[NULL]", "<NA>", "#N/A"];
/// Among numbers, flags or dates, these stand for no value too, in any case. As text they may mean something.
const NO_VALUE: [&str; 15] =
    ["-", "–", "—", "--", "?", ".", "n/a", "n.a.", "na", "null", "<null>", "nan", "nat", "none", "nil"];

named_enum! {
    /// What a column's name may declare after a colon.
    pub enum ColumnType {
        Text = "text",
        Integer = "integer",
        Number = "number",
        Boolean = "boolean",
        Date = "date",
        Time = "time",
    }
}

/// A number with a unit, a currency or a word beside it, or a spreadsheet's error in place of one.
static DECORATED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(-?\p{Sc} ?-?[0-9][0-9,.]*|-?[0-9][0-9,.]*( ?[%\p{Sc}]| \p{L}{1,7})|#[A-Z/0]+[!?])$")
        .expect("it is valid")
});

#[derive(Debug, PartialEq)]
pub enum Column {
    Integers(Vec<Option<i64>>),
    Numbers(Vec<Option<f64>>),
    Flags(Vec<Option<bool>>),
    Days(Vec<Option<Time>>),
    Times(Vec<Option<Time>>),
    Texts(Vec<Option<String>>),
}

#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    pub line: usize,
    pub text: &'a str,
}

impl Cell<'_> {
    pub fn problem(&self, what: &str) -> String {
        format!("line {}: `{:.60}` {what}", self.line, self.text)
    }
}

/// `None` unless every cell that has a value can be read.
pub(super) fn all<T>(cells: &[Option<Cell<'_>>], read: impl Fn(&str) -> Option<T>) -> Option<Vec<Option<T>>> {
    cells.iter().map(|cell| cell.map_or(Some(None), |cell| read(cell.text).map(Some))).collect()
}

impl Column {
    fn of_texts(cells: &[Cell<'_>], nulls: &[&str]) -> Self {
        Self::Texts(cells.iter().map(|cell| (!nulls.contains(&cell.text)).then(|| cell.text.to_owned())).collect())
    }

    pub(super) fn of_labels(cells: &[Cell<'_>]) -> Self {
        Self::of_texts(cells, &NULLS)
    }

    /// Every cell must fit.
    pub(super) fn of_type(kind: ColumnType, cells: &[Cell<'_>], separator: u8) -> Result<Self, String> {
        let plain = plain_texts(cells);
        let values = values_of(cells, &plain);
        let numbers = || refuse_local_numbers(&values, separator).map(|()| &values);
        match kind {
            ColumnType::Text => Ok(Self::of_texts(cells, &[""])),
            ColumnType::Integer => each(numbers()?, "a whole number", |text| text.parse().ok()).map(Self::Integers),
            ColumnType::Number => each(numbers()?, "a number", finite_number).map(Self::Numbers),
            ColumnType::Boolean => each(&values, "true or false", declared_flag).map(Self::Flags),
            ColumnType::Date => dates::read_all(&values).map(Self::Days),
            ColumnType::Time => dates::read_all(&values).map(Self::Times),
        }
    }

    pub(super) fn infer(name: &str, cells: &[Cell<'_>], separator: u8) -> Result<Self, String> {
        let plain = plain_texts(cells);
        let values = values_of(cells, &plain);
        if values.iter().all(Option::is_none) {
            return Ok(Self::of_labels(cells));
        }
        refuse_local_numbers(&values, separator)?;
        refuse_strays_among_numbers(&values)?;
        dates::refuse_serial_numbers(name, &values)?;
        let typed = all(&values, |text| text.parse().ok().filter(|_| is_number(text)))
            .map(Self::Integers)
            .or_else(|| all(&values, |text| finite_number(text).filter(|_| is_number(text))).map(Self::Numbers))
            .or_else(|| all(&values, |text| text.to_lowercase().parse().ok()).map(Self::Flags));
        Ok(typed
            .map_or_else(|| dates::read(&values), |typed| Ok(Some(typed)))?
            .unwrap_or_else(|| Self::of_labels(cells)))
    }
}

/// With full-width digits and typographic signs made plain.
fn plain_texts<'a>(cells: &[Cell<'a>]) -> Vec<Cow<'a, str>> {
    let plain = |cell: &Cell<'a>| match cell.text.is_ascii() {
        true => Cow::Borrowed(cell.text),
        false => Cow::Owned(cell.text.nfkc().collect::<String>().replace('−', "-")),
    };
    cells.iter().map(plain).collect()
}

fn values_of<'p>(cells: &[Cell<'_>], plain: &'p [Cow<'_, str>]) -> Vec<Option<Cell<'p>>> {
    let has_value = |cell: &Cell<'_>| !NULLS.iter().chain(&NO_VALUE).any(|mark| cell.text.eq_ignore_ascii_case(mark));
    cells.iter().zip(plain).map(|(cell, text)| Some(Cell { line: cell.line, text }).filter(has_value)).collect()
}

/// As [`all`], but it names the first cell that is not `what`.
fn each<T>(cells: &[Option<Cell<'_>>], what: &str, read: impl Fn(&str) -> Option<T>) -> Result<Vec<Option<T>>, String> {
    let read_cell = |cell: Cell<'_>| read(cell.text).ok_or_else(|| cell.problem(&format!("is not {what}")));
    cells.iter().map(|cell| cell.map(read_cell).transpose()).collect()
}

fn finite_number(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

fn declared_flag(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "1" => Some(true),
        "false" | "f" | "no" | "n" | "0" => Some(false),
        _ => None,
    }
}

/// 007 is an id, and so is a run of digits too long for a float to keep.
pub(super) fn is_number(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let starts_well = matches!(digits, [b'0'] | [b'0', b'.', ..] | [b'1'..=b'9', ..] | [b'.', b'0'..=b'9', ..]);
    starts_well && (digits.len() < 19 || digits.contains(&b'.')) && text.parse::<f64>().is_ok()
}

fn refuse_local_numbers(cells: &[Option<Cell<'_>>], separator: u8) -> Result<(), String> {
    let doubtful = cells.iter().flatten().find(|cell| depends_on_locale(cell.text, separator));
    doubtful.map_or(Ok(()), |cell| Err(cell.problem("could be two numbers; write it like 9000 or 9.5")))
}

/// As text, such a column would sort 20000 before 4000.
fn refuse_strays_among_numbers(cells: &[Option<Cell<'_>>]) -> Result<(), String> {
    let (numbers, others): (Vec<&Cell<'_>>, Vec<_>) = cells.iter().flatten().partition(|cell| is_number(cell.text));
    let is_id = |cell: &&Cell<'_>| cell.text.bytes().all(|byte| byte.is_ascii_digit());
    let is_mostly_numbers = numbers.len() > others.len() && !others.iter().any(is_id);
    match others.first().filter(|_| is_mostly_numbers || others.iter().all(|cell| DECORATED.is_match(cell.text))) {
        Some(stray) => Err(stray.problem("is not a plain number; write the number alone, or leave the cell empty")),
        None => Ok(()),
    }
}

/// 9,000 and 0,5 and 1.200,50 do, and where cells end in semicolons, so does 9.000.
fn depends_on_locale(text: &str, separator: u8) -> bool {
    if !text.contains([',', '.', ' ', '\'']) {
        return false;
    }
    let groups = Vec::from_iter(text.trim_start_matches('-').split([',', '.', ' ', '\'']));
    let are_digits = groups.iter().all(|group| !group.is_empty() && group.bytes().all(|byte| byte.is_ascii_digit()));
    let may_be_thousands =
        matches!(groups[..], [first, second, ..] if first.len() <= 3 && first != "0" && second.len() == 3);
    let has_one_point = groups.len() == 2 && text.contains('.');
    let is_grouped = may_be_thousands && (text.contains([',', ' ', '\'']) || (has_one_point && separator == b';'));
    are_digits && (is_grouped || (groups.len() == 2 && text.contains(',')))
}
