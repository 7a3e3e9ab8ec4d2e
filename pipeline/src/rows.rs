//! The rows of a query, for a terminal or a spreadsheet.

use comfy_table::{CellAlignment, Table, presets};
use rrsi_model::query::Answer;
use rrsi_model::spreadsheet::{Cell, push_line};
use rrsi_model::suggestion::value_text;
use serde_json::Value;

use crate::cli::RowFormat;
use crate::output::{self, clip, counted, print_json, printable};

/// A table cuts longer cells, unless they are all that it shows.
const CELL_CHARACTERS: usize = 100;

pub fn print(answer: &Answer, format: RowFormat) -> std::io::Result<()> {
    match format {
        RowFormat::Json => print_json(&answer.rows),
        RowFormat::Csv => output::print(&csv(answer)),
        RowFormat::Table => output::print(&table(answer)),
    }
}

fn table(answer: &Answer) -> String {
    let width = if answer.columns.len() <= 2 { usize::MAX } else { CELL_CHARACTERS };
    let cell = |value: &Value| if value.is_null() { "NULL".to_owned() } else { clip(&value_text(value), width) };
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN).set_header(answer.columns.iter().map(|name| printable(name)));
    table.add_rows(answer.rows.iter().map(|row| row.values().map(cell)));
    for (column, name) in table.column_iter_mut().zip(&answer.columns) {
        if answer.rows.iter().any(|row| row[name].is_number()) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    format!("{table}\n{}\n", counted(answer.rows.len() as u64, "row"))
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
