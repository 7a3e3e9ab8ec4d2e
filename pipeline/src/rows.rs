//! The rows of a query, for a terminal or a spreadsheet.

use comfy_table::{CellAlignment, Table, presets};
use rrsi_decisions::query::Answer;
use rrsi_model::text::value_text;
use rrsi_support::encoding::{clip, printable};
use serde_json::Value;

use crate::cli::RowFormat;
use crate::output::{self, counted, print_json};

/// A table cuts longer cells, unless they are all that it shows.
const CELL_CHARACTERS: usize = 100;

pub fn print(answer: &Answer, format: RowFormat) -> std::io::Result<()> {
    match format {
        RowFormat::Json => print_json(&answer.rows),
        RowFormat::Csv => output::print(&rrsi_sql::spreadsheet::csv(answer)),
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
