//! The user's `tables/NAME.csv`. A column has a type other than text only if every cell fits it.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{Result, plan_datafusion_err};
use rrsi_store::columns::TIME_ZONE;

pub fn read(name: &str, csv: &str) -> Result<RecordBatch> {
    parse(csv).map_err(|problem| plan_datafusion_err!("tables/{name}.csv: {problem}"))
}

fn parse(csv: &str) -> Result<RecordBatch, Box<dyn std::error::Error>> {
    let separator = separator(csv);
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(csv.as_bytes());
    let mut rows = reader.records().collect::<Result<Vec<_>, _>>()?;
    rows.retain(|row| row.iter().any(|cell| !cell.is_empty()));
    let (header, rows) = rows.split_first().ok_or("the first line must name the columns")?;

    // Spreadsheets pad every line with empty cells.
    let mut names: Vec<String> = header.iter().map(str::to_lowercase).collect();
    while names.pop_if(|name| name.is_empty()).is_some() {}
    if let Some(at) = (0..names.len()).find(|at| names[*at].is_empty() || names[..*at].contains(&names[*at])) {
        return Err(format!("column {} needs a name of its own", at + 1).into());
    }
    if let Some(row) = rows.iter().find(|row| row.iter().skip(names.len()).any(|cell| !cell.is_empty())) {
        let line = row.position().map_or(0, csv::Position::line);
        return Err(format!("line {line} has more cells than the {} that the first line names", names.len()).into());
    }
    for row in rows {
        if let Some(cell) = row.iter().find(|cell| is_ambiguous_number(cell, separator)) {
            let line = row.position().map_or(0, csv::Position::line);
            return Err(format!("line {line}: `{cell}` could be two numbers; write it like 9000 or 9.5").into());
        }
    }
    let column = |at: usize| typed(rows.iter().map(|row| row.get(at).filter(|cell| !cell.is_empty())).collect());
    Ok(RecordBatch::try_from_iter_with_nullable(names.iter().enumerate().map(|(at, name)| (name, column(at), true)))?)
}

/// The first separator in the header: spreadsheets in many locales write semicolons.
fn separator(csv: &str) -> u8 {
    let header = csv.trim_start().lines().next().unwrap_or_default();
    header.bytes().find(|byte| b",;\t".contains(byte)).unwrap_or(b',')
}

/// 9,000 and 0,5 depend on the locale, and where cells end in semicolons, so does 9.000.
fn is_ambiguous_number(cell: &str, separator: u8) -> bool {
    let groups: Vec<_> = cell.trim_start_matches('-').split([',', '.']).collect();
    let are_digits = groups.iter().all(|group| !group.is_empty() && group.bytes().all(|byte| byte.is_ascii_digit()));
    let may_be_thousands = matches!(groups[..], [first, last] if first.len() <= 3 && first != "0" && last.len() == 3);
    are_digits && (cell.matches(',').count() == 1 || (separator == b';' && may_be_thousands))
}

fn typed(cells: StringArray) -> ArrayRef {
    let all = |fits: fn(&str) -> bool| cells.iter().flatten().next().is_some() && cells.iter().flatten().all(fits);
    // 007 is an id, and so is a run of digits too long for a float to keep.
    let is_number = |cell: &str| {
        let digits = cell.trim_start_matches('-').as_bytes();
        matches!(digits, [b'0'] | [b'0', b'.', ..] | [b'1'..=b'9', ..]) && (digits.len() < 19 || digits.contains(&b'.'))
    };
    let is_flag = |cell: &str| cell.eq_ignore_ascii_case("true") || cell.eq_ignore_ascii_case("false");
    let candidates = [
        (DataType::Int64, all(is_number)),
        (DataType::Float64, all(is_number)),
        (DataType::Boolean, all(is_flag)),
        (DataType::Date32, all(|cell| cell.len() == 10 && cell.as_bytes()[4] == b'-')),
        (DataType::Timestamp(TimeUnit::Microsecond, Some(TIME_ZONE.into())), all(|cell| cell.len() >= 10)),
    ];
    let strictly = CastOptions { safe: false, ..CastOptions::default() };
    let mut possible = candidates.iter().filter(|(_, is_possible)| *is_possible);
    possible.find_map(|(kind, _)| cast_with_options(&cells, kind, &strictly).ok()).unwrap_or_else(|| Arc::new(cells))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "tool,limit_ms,share,frozen,day,until,code\n\
                         \"a, b\",9000,0.5,true,2026-09-01,2026-09-21T14:00:00Z,007\n\
                         c,,1,false,2026-09-02,2026-09-22T00:00:00Z,12\n";

    #[test]
    fn columns_get_the_type_that_all_their_cells_fit() {
        let types: Vec<_> =
            parse(CLEAN).unwrap().columns().iter().map(|column| column.data_type().to_string()).collect();
        assert_eq!(types, ["Utf8", "Int64", "Float64", "Boolean", "Date32", "Timestamp(µs, \"+00:00\")", "Utf8"]);
    }

    #[test]
    fn a_spreadsheets_copy_reads_the_same() {
        let saved = "Tool;Limit_ms; Share;FROZEN;day;until;code;;\r\n;;;;;;;;\r\n\
                     a, b; 9000 ;0.5;TRUE;2026-09-01;2026-09-21 14:00:00;007;;\r\n\r\n\
                     c;;1;FALSE;2026-09-02;2026-09-22;12";
        assert_eq!(parse(saved).unwrap(), parse(CLEAN).unwrap());
    }

    #[test]
    fn a_misshapen_file_is_refused_with_the_place() {
        let problem = |csv| parse(csv).unwrap_err().to_string();
        assert!(problem("Limits\ntool,ms\na,1\n").starts_with("line 2 has more cells"));
        assert!(problem("a;ms\nb;9.000\n").starts_with("line 2: `9.000`"));
        assert!(problem("a,ms\nb,1\nc,\"9,000\"\n").starts_with("line 3: `9,000`"));
        assert!(problem("a,A\n1,2\n").starts_with("column 2"));
    }
}
