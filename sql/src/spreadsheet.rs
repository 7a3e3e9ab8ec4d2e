//! CSV that a spreadsheet can open without running any of it.

use rrsi_decisions::query::Answer;
use rrsi_model::text::value_text;
use serde_json::Value;

/// Excel also takes the full-width forms.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
/// In some locales a spreadsheet splits at a semicolon or a tab, and would find a formula after it.
const NEEDS_QUOTES: [char; 6] = [',', ';', '\t', '"', '\r', '\n'];

pub enum Cell<'a> {
    Null,
    Number(&'a str),
    Text(&'a str),
}

/// Empty text is quoted and NULL is not, so that the two can be told apart.
pub fn push_line<'a>(csv: &mut String, cells: impl IntoIterator<Item = Cell<'a>>) {
    let start = csv.len();
    for (index, cell) in cells.into_iter().enumerate() {
        csv.extend((index > 0).then_some(','));
        match cell {
            Cell::Null => {}
            Cell::Number(number) => csv.push_str(number),
            Cell::Text(text) => push_text(csv, text),
        }
    }
    // Readers skip a blank line.
    csv.push_str(if csv.len() == start { "\"\"\n" } else { "\n" });
}

fn push_text(csv: &mut String, text: &str) {
    let is_formula = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(FORMULA_STARTS);
    let guard = if is_formula { "'" } else { "" };
    match text.is_empty() || text.contains(NEEDS_QUOTES) {
        true => csv.extend(["\"", guard, &text.replace('"', "\"\""), "\""]),
        false => csv.extend([guard, text]),
    }
}

pub fn csv(answer: &Answer) -> String {
    let mut csv = String::new();
    push_line(&mut csv, answer.columns.iter().map(|name| Cell::Text(name)));
    for row in &answer.rows {
        let texts = Vec::from_iter(row.values().map(value_text));
        let cells = row.values().zip(&texts).map(|(value, text)| match value {
            Value::Null => Cell::Null,
            Value::Number(_) => Cell::Number(text),
            _ => Cell::Text(text),
        });
        push_line(&mut csv, cells);
    }
    csv
}

#[cfg(test)]
mod tests {
    use super::Cell::*;
    use super::*;

    #[test]
    fn formulas_stay_text_and_numbers_stay_numbers() {
        let mut csv = String::new();
        push_line(&mut csv, [Text(" =1+1"), Number("-1"), Text("-1"), Text("a;=b"), Text("@\"x\""), Null, Text("")]);
        push_line(&mut csv, [Null]);
        assert_eq!(csv, "' =1+1,-1,'-1,\"a;=b\",\"'@\"\"x\"\"\",,\"\"\n\"\"\n");
    }
}
