//! The user's `tables/NAME.csv`, as a spreadsheet saves it. What could mean two things is an error.

mod column;
mod file;

use csv::StringRecord;
use rrsi_model::record::LabelField;

use self::column::ColumnType;
use self::column::{Cell, is_number};

pub use self::column::Column;
pub use self::file::LookupFile;

const SEPARATORS: &[u8] = b",;\t|";
/// Rows times columns. A short line counts as a whole row.
pub const MAX_CELLS: usize = 20_000_000;

#[derive(Debug, PartialEq)]
pub struct Lookup(pub Vec<(String, Column)>);

impl Lookup {
    pub fn parse(csv: &str) -> Result<Self, String> {
        let (separator, rows) = read_rows(csv)?;
        let (header, rows) = rows.split_first().ok_or("the first line must name the columns")?;
        let names = column_names(&header.cells)?;
        if let Some(row) =
            rows.iter().find(|row| row.cells.iter().skip(names.len()).any(|cell| !cell.trim().is_empty()))
        {
            return Err(format!(
                "line {} has more cells than the {} that line {} names; the column names must come first, with no title above",
                row.line,
                names.len(),
                header.line
            ));
        }
        if rows.len() * names.len() > MAX_CELLS {
            return Err(format!("it has more cells than the limit of {MAX_CELLS}"));
        }
        refuse_units_and_totals(rows, names.len())?;
        let column = |(at, (name, declared)): (usize, (String, Option<ColumnType>))| {
            let cells = Vec::from_iter(rows.iter().map(|row| Cell { line: row.line, text: row.cell(at) }));
            let column = match declared {
                Some(kind) => Column::of_type(kind, &cells, separator)
                    .map_err(|problem| format!("{problem}, in the column `{name}:{kind}`")),
                None if is_label(&name) => Ok(Column::of_labels(&cells)),
                None => Column::infer(&name, &cells, separator)
                    .map_err(|problem| format!("{problem}, or name the column `{name}:text` to keep it as text")),
            };
            Ok((name, column?))
        };
        names.into_iter().enumerate().map(column).collect::<Result<_, _>>().map(Self)
    }
}

struct Row {
    line: usize,
    cells: StringRecord,
}

impl Row {
    fn cell(&self, at: usize) -> &str {
        self.cells.get(at).unwrap_or_default().trim()
    }
}

/// Those that are not empty, with the separator: the one that Excel's `sep=` line states, or the header's first.
fn read_rows(csv: &str) -> Result<(u8, Vec<Row>), String> {
    let csv = csv.replace("\r\n", "\n").replace('\r', "\n");
    let header = csv.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
    let stated =
        header.strip_prefix("sep=").and_then(|rest| rest.bytes().next()).filter(|byte| SEPARATORS.contains(byte));
    let outside_quotes = header.split('"').step_by(2).flat_map(str::bytes);
    let separator = stated.into_iter().chain(outside_quotes).find(|byte| SEPARATORS.contains(byte)).unwrap_or(b',');
    // An open quote would swallow the rest of the file, and with it this last line.
    let csv = csv + "\n.";
    let mut reader = csv::ReaderBuilder::new();
    let mut rows = Vec::new();
    let mut counted = (0, 1);
    for cells in reader.delimiter(separator).has_headers(false).flexible(true).from_reader(csv.as_bytes()).records() {
        let cells = cells.map_err(|error| error.to_string())?;
        // A record's position is before the blank lines that lead up to it.
        let after_last = cells.position().map_or(0, |position| position.byte() as usize);
        let start = after_last + csv.as_bytes()[after_last..].iter().take_while(|byte| **byte == b'\n').count();
        counted = (start, counted.1 + memchr::memchr_iter(b'\n', &csv.as_bytes()[counted.0..start]).count());
        if cells.iter().any(|cell| !cell.trim().is_empty()) {
            rows.push(Row { line: counted.1, cells });
        }
    }
    match rows.pop() {
        Some(last) if last.cells != vec!["."] => Err(format!("line {}: a quote is never closed", last.line)),
        _ => Ok((separator, rows.into_iter().skip(usize::from(stated.is_some())).collect())),
    }
}

/// In lower case with `_` between words.
pub fn column_name(written: &str) -> String {
    Vec::from_iter(written.to_lowercase().split_whitespace()).join("_")
}

/// A column that is named as a label of a step holds names, even if all of them are digits.
pub fn is_label(column: &str) -> bool {
    LabelField::ALL.iter().any(|label| label.name() == column)
}

/// Each with the type that follows its colon, if it has one.
fn column_names(header: &StringRecord) -> Result<Vec<(String, Option<ColumnType>)>, String> {
    let name = |cell: &str| {
        let declared =
            cell.rsplit_once(':').and_then(|(name, kind)| Some((name, ColumnType::from_name(&column_name(kind))?)));
        declared.map_or_else(|| (column_name(cell), None), |(name, kind)| (column_name(name), Some(kind)))
    };
    let mut names = Vec::from_iter(header.iter().map(name));
    // Spreadsheets pad every line with empty cells.
    while names.pop_if(|(name, _)| name.is_empty()).is_some() {}
    let mut seen = foldhash::HashSet::default();
    match names.iter().position(|(name, _)| name.is_empty() || !seen.insert(name)) {
        Some(at) => Err(format!("column {} needs a name of its own", at + 1)),
        None if names.is_empty() => Err("the first line must name the columns".into()),
        None => Ok(names.clone()),
    }
}

fn refuse_units_and_totals(rows: &[Row], columns: usize) -> Result<(), String> {
    let sum = |rows: &[Row], at: usize| -> Option<f64> {
        rows.iter().map(|row| row.cell(at).parse::<f64>().ok().filter(|_| is_number(row.cell(at)))).sum()
    };
    if let [first, rest @ ..] = rows
        && !rest.is_empty()
        && first.cell(0).is_empty()
        && !first.cells.as_slice().contains(|character: char| character.is_ascii_digit())
        && (1..columns).any(|at| first.cell(at).contains(char::is_alphabetic) && sum(rest, at).is_some())
    {
        return Err(format!("line {} looks like units, not data; remove it", first.line));
    }
    if let [rest @ .., last] = rows
        && ["total", "totals", "sum", "grand total"]
            .contains(&last.cell(0).trim_end_matches(':').to_lowercase().as_str())
        && rest.len() > 1
        && (1..columns)
            .any(|at| sum(rest, at).zip(last.cell(at).parse::<f64>().ok()).is_some_and(|(a, b)| (a - b).abs() < 0.01))
    {
        return Err(format!("line {} is a total of the others, not data; remove it", last.line));
    }
    Ok(())
}

#[cfg(test)]
mod tests;
