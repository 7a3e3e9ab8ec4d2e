//! The spellings of a date in a lookup table. The whole column settles whether day or month comes first.

use std::sync::LazyLock;

use chrono::{DateTime, NaiveDate, NaiveDateTime};
use regex::Regex;
use rrsi_model::time::Time;

use super::{Cell, Column, all};

const PLAIN: [&str; 8] =
    ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y"];
const DAY_FIRST: [&str; 2] = ["%d/%m/%Y", "%d-%m-%Y"];
const MONTH_FIRST: [&str; 2] = ["%m/%d/%Y", "%m-%d-%Y"];
const CLOCKS: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];
/// From 2010 to 2045.
const SERIALS: std::ops::Range<f64> = 40_179.0..53_000.0;
const ADVICE: &str = "write it like 2026-09-21";

/// A date of some kind, and then maybe a time.
static SHAPE: LazyLock<Regex> = LazyLock::new(|| {
    let day = concat!(
        r"[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}|[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{4}|[0-9]{1,2}/[0-9]{1,2}/[0-9]{2}|",
        r"[0-9]{1,2}[- ]MONTH[- ][0-9]{2,4}|MONTH [0-9]{1,2},? [0-9]{4}"
    );
    let day = day.replace("MONTH", "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*");
    Regex::new(&format!("^({day})(?:(?:T|,? )([0-9]{{1,2}}:[0-9].*))?$")).expect("it is valid")
});

/// `None` if it is not a column of dates.
pub(super) fn read(cells: &[Option<Cell<'_>>]) -> Result<Option<Column>, String> {
    let values = || cells.iter().flatten();
    if 2 * values().filter(|cell| SHAPE.is_match(cell.text)).count() <= values().count() {
        return Ok(None);
    }
    let times = read_all(cells)?;
    Ok(Some(if values().any(|cell| cell.text.contains(':')) { Column::Times(times) } else { Column::Days(times) }))
}

pub(super) fn read_all(cells: &[Option<Cell<'_>>]) -> Result<Vec<Option<Time>>, String> {
    let values = || cells.iter().flatten();
    match [DAY_FIRST, MONTH_FIRST].map(|order| all(cells, |text| parse(text, order))) {
        [Some(one), Some(other)] if one == other => Ok(one),
        [Some(only), None] | [None, Some(only)] => Ok(only),
        _ => {
            let readings = |cell: &&Cell<'_>| (parse(cell.text, DAY_FIRST), parse(cell.text, MONTH_FIRST));
            let unread = values().find(|cell| readings(cell) == (None, None));
            let unread = unread.map(|cell| cell.problem(&format!("is not a date; {ADVICE}")));
            let doubtful = values().find(|cell| readings(cell).0 != readings(cell).1);
            let doubtful =
                doubtful.map(|cell| cell.problem(&format!("could have the day or the month first; {ADVICE}")));
            Err(unread.or(doubtful).unwrap_or_default())
        }
    }
}

/// A spreadsheet's count of days starts in 1900 or in 1904, and only the column's name tells it from a number.
pub(super) fn refuse_serial_numbers(name: &str, cells: &[Option<Cell<'_>>]) -> Result<(), String> {
    let is_for_dates = ["day", "date", "from", "since", "until", "start", "end", "deadline"].contains(&name)
        || ["_date", "_at", "_on"].iter().any(|ending| name.ends_with(ending));
    let are_serials = all(cells, |text| text.parse::<f64>().ok().filter(|days| SERIALS.contains(days))).is_some();
    match cells.iter().flatten().next().filter(|_| is_for_dates && are_serials) {
        Some(cell) => Err(cell.problem(&format!("looks like a spreadsheet's number for a date; {ADVICE}"))),
        None => Ok(()),
    }
}

/// With no zone it is UTC. A year needs its century.
fn parse(text: &str, order: [&str; 2]) -> Option<Time> {
    let parts = SHAPE.captures(text)?;
    let has_century = parts[1].split(|character: char| !character.is_ascii_digit()).any(|digits| digits.len() == 4);
    let starts_with_year = parts[1].bytes().take_while(u8::is_ascii_digit).count() == 4;
    let mut formats = PLAIN.iter().chain(&order).filter(|format| format.starts_with("%Y") == starts_with_year);
    let day = formats.find_map(|format| NaiveDate::parse_from_str(&parts[1], format).ok()).filter(|_| has_century)?;
    let Some(clock) = parts.get(2) else { return Some(Time::start_of(day)) };
    let text = format!("{day} {}", clock.as_str().trim_end_matches(" UTC").trim_end_matches(" GMT"));
    let moment = CLOCKS.iter().find_map(|clock| {
        let in_utc = NaiveDateTime::parse_from_str(&text, &format!("%F {clock}")).map(|moment| moment.and_utc());
        in_utc
            .or_else(|_| DateTime::parse_from_str(&text, &format!("%F {clock} %#z")).map(|moment| moment.to_utc()))
            .ok()
    });
    moment.map(|moment| Time(moment.timestamp_micros()))
}
