//! The type of a lookup table's column. It is other than text only if every cell fits.

mod dates;

use std::sync::LazyLock;

use regex::Regex;
use rrsi_model::time::Time;
use unicode_normalization::UnicodeNormalization;

/// Among numbers, flags or dates, these stand for no value.
const NO_VALUE: [&str; 8] = ["", "-", "–", "n/a", "na", "#n/a", "null", "nan"];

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
    pub(super) fn of_text(cells: &[Cell<'_>]) -> Self {
        Self::Texts(cells.iter().map(|cell| (!cell.text.is_empty()).then(|| cell.text.to_owned())).collect())
    }

    pub(super) fn read(name: &str, cells: &[Cell<'_>], separator: u8) -> Result<Self, String> {
        let plain = Vec::from_iter(cells.iter().map(|cell| cell.text.nfkc().collect::<String>().replace('−', "-")));
        let has_value = |cell: &Cell<'_>| !NO_VALUE.iter().any(|mark| cell.text.eq_ignore_ascii_case(mark));
        let values =
            cells.iter().zip(&plain).map(|(cell, text)| Some(Cell { line: cell.line, text }).filter(has_value));
        let values = Vec::from_iter(values);
        if values.iter().all(Option::is_none) {
            return Ok(Self::of_text(cells));
        }
        refuse_doubtful_numbers(&Vec::from_iter(values.iter().flatten().copied()), separator)?;
        dates::refuse_serial_numbers(name, &values)?;
        let number = |text: &str| text.parse().ok().filter(|number: &f64| number.is_finite() && is_number(text));
        let typed = all(&values, |text| text.parse().ok().filter(|_| is_number(text)))
            .map(Self::Integers)
            .or_else(|| all(&values, number).map(Self::Numbers))
            .or_else(|| all(&values, |text| text.to_lowercase().parse().ok()).map(Self::Flags));
        Ok(typed.map_or_else(|| dates::read(&values), |typed| Ok(Some(typed)))?.unwrap_or_else(|| Self::of_text(cells)))
    }
}

/// 007 is an id, and so is a run of digits too long for a float to keep.
pub(super) fn is_number(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let starts_well = matches!(digits, [b'0'] | [b'0', b'.', ..] | [b'1'..=b'9', ..] | [b'.', b'0'..=b'9', ..]);
    starts_well && (digits.len() < 19 || digits.contains(&b'.')) && text.parse::<f64>().is_ok()
}

fn refuse_doubtful_numbers(cells: &[Cell<'_>], separator: u8) -> Result<(), String> {
    if let Some(cell) = cells.iter().find(|cell| depends_on_locale(cell.text, separator)) {
        return Err(cell.problem("could be two numbers; write it like 9000 or 9.5"));
    }
    let (numbers, others): (Vec<&Cell<'_>>, Vec<_>) = cells.iter().partition(|cell| is_number(cell.text));
    let is_among_numbers = |text: &str| {
        numbers.len() > others.len()
            && text.split_whitespace().any(|word| is_number(word) || word.parse().is_ok_and(f64::is_infinite))
    };
    match others.iter().all(|cell| DECORATED.is_match(cell.text) || is_among_numbers(cell.text)) {
        true => {
            others.first().map_or(Ok(()), |cell| Err(cell.problem("is not a plain number; write the number alone")))
        }
        false => Ok(()),
    }
}

/// 9,000 and 0,5 and 1.200,50 do, and where cells end in semicolons, so does 9.000.
fn depends_on_locale(text: &str, separator: u8) -> bool {
    let groups = Vec::from_iter(text.trim_start_matches('-').split([',', '.', ' ', '\'']));
    let are_digits = groups.iter().all(|group| !group.is_empty() && group.bytes().all(|byte| byte.is_ascii_digit()));
    let may_be_thousands =
        matches!(groups[..], [first, second, ..] if first.len() <= 3 && first != "0" && second.len() == 3);
    let has_one_point = groups.len() == 2 && text.contains('.');
    let is_grouped = may_be_thousands && (text.contains([',', ' ', '\'']) || (has_one_point && separator == b';'));
    are_digits && (is_grouped || (groups.len() == 2 && text.contains(',')))
}
