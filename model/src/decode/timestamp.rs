//! The spellings of a timestamp. None that could mean two times, such as 03/04/2026, is taken.

use chrono::{DateTime, NaiveDateTime, Utc};

use crate::decimal::Decimal;

const NANOS_PER_SECOND: i128 = 1_000_000_000;
/// The start of the year 10000.
const END_NANOS: i128 = 253_402_300_800 * NANOS_PER_SECOND;

/// Nanoseconds since 1970.
pub fn parse(text: &str) -> Option<i128> {
    let nanos = if text.as_bytes().get(4) == Some(&b'-') {
        let moment = DateTime::parse_from_rfc3339(text).map(|moment| moment.to_utc()).ok().or_else(|| relaxed(text))?;
        i128::from(moment.timestamp()) * NANOS_PER_SECOND + i128::from(moment.timestamp_subsec_nanos())
    } else {
        epoch(Decimal::parse(text)?)?
    };
    (0..END_NANOS).contains(&nanos).then_some(nanos)
}

/// As databases and loggers write it: no zone, `+08`, `+0800`, ` UTC`, or a comma for the point.
fn relaxed(text: &str) -> Option<DateTime<Utc>> {
    let text = text.replacen('T', " ", usize::from(text.as_bytes().get(10) == Some(&b'T'))).replacen(',', ".", 1);
    let (local, zone) = NaiveDateTime::parse_and_remainder(&text, "%Y-%m-%d %H:%M:%S%.f").ok()?;
    match zone.trim() {
        "" | "UTC" | "GMT" => Some(local.and_utc()),
        _ => DateTime::parse_from_str(&text, "%Y-%m-%d %H:%M:%S%.f %#z").map(|moment| moment.to_utc()).ok(),
    }
}

/// The size tells the unit: any time from 1973 to the year 5138 fits only one.
fn epoch(number: Decimal) -> Option<i128> {
    if number.is_negative() {
        return None;
    }
    number.scaled(match number.scaled(0)? {
        ..100_000_000_000 => 9,
        100_000_000_000..100_000_000_000_000 => 6,
        100_000_000_000_000..100_000_000_000_000_000 => 3,
        _ => 0,
    })
}
