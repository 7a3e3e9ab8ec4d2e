//! Text for a terminal. Logged text is shown as text: it cannot move the cursor or recolour.

use std::io::{self, Write};

use comfy_table::{CellAlignment, Table, presets};
use rrsi_support::encoding::printable_lines;

use crate::cli::Format;

/// A reader that has had enough, as `head` does, is no error.
pub fn print(text: &str) -> io::Result<()> {
    let mut output = io::stdout().lock();
    match output.write_all(text.as_bytes()).and_then(|()| output.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

pub fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    print(&(serde_json::to_string(value)? + "\n"))
}

impl Format {
    pub fn print(self, json: &impl serde::Serialize, text: &str) -> anyhow::Result<()> {
        Ok(match self {
            Self::Json => print_json(json),
            Self::Text => print(&(printable_lines(text) + "\n")),
        }?)
    }
}

pub fn count(number: impl Into<i128>) -> String {
    let digits = number.into().to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// "1 step", "2 steps".
pub fn counted(number: impl Into<i128>, noun: &str) -> String {
    let number = number.into();
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

pub fn percent(share: f64) -> String {
    format!("{:.*}%", usize::from(share < 0.0995 && share > 0.0), 100.0 * share)
}

pub fn duration(milliseconds: f64) -> String {
    match milliseconds {
        ..9.95 => format!("{milliseconds:.1} ms"),
        ..999.5 => format!("{milliseconds:.0} ms"),
        _ => format!("{:.1} s", milliseconds / 1000.0),
    }
}

/// To the cent, or finer if that would show nothing.
pub fn dollars(amount: f64) -> String {
    if amount > 0.0 && amount < 0.01 { format!("${amount:.4}") } else { format!("${amount:.2}") }
}

/// Indented columns with no rules. Those from `first_number` on are aligned right.
pub fn columns(header: &[&str], rows: impl Iterator<Item = Vec<String>>, first_number: usize) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().skip(first_number).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    table.lines().map(|line| format!(" {}\n", line.trim_end())).collect()
}
