//! The spellings of a timestamp. None that could mean two times, such as 03/04/2026, is taken.

use chrono::{DateTime, NaiveDate, NaiveDateTime, Utc};
use rrsi_support::decimal::{Decimal, POWERS_OF_TEN};

const NANOS_PER_SECOND: i128 = 1_000_000_000;
/// The start of the year 10000.
const END_NANOS: i128 = 253_402_300_800 * NANOS_PER_SECOND;

/// Nanoseconds since 1970.
pub fn parse(text: &str) -> Option<i128> {
    let nanos = if let Some(nanos) = in_utc(text.as_bytes()) {
        nanos
    } else if text.as_bytes().get(4) == Some(&b'-') {
        let moment = DateTime::parse_from_rfc3339(text).map(|moment| moment.to_utc()).ok().or_else(|| relaxed(text))?;
        i128::from(moment.timestamp()) * NANOS_PER_SECOND + i128::from(moment.timestamp_subsec_nanos())
    } else {
        epoch(Decimal::parse(text)?)?
    };
    (0..END_NANOS).contains(&nanos).then_some(nanos)
}

/// The spelling that nearly every producer uses, read without a general parser.
#[inline]
fn in_utc(text: &[u8]) -> Option<i128> {
    let (whole, fraction) =
        text.strip_suffix(b"Z").or_else(|| text.strip_suffix(b"+00:00"))?.split_first_chunk::<19>()?;
    let number = |digits: &[u8]| {
        digits.iter().try_fold(0, |number, digit| digit.is_ascii_digit().then(|| number * 10 + u32::from(digit - b'0')))
    };
    let nanos = match fraction {
        [] => 0,
        [b'.', digits @ ..] if (1..=9).contains(&digits.len()) => {
            u64::from(number(digits)?) * POWERS_OF_TEN[9 - digits.len()]
        }
        _ => return None,
    };
    let [_, _, _, _, b'-', _, _, b'-', _, _, b'T', _, _, b':', _, _, b':', _, _] = whole else { return None };
    let day = NaiveDate::from_ymd_opt(number(&whole[..4])? as i32, number(&whole[5..7])?, number(&whole[8..10])?)?;
    let moment = day.and_hms_opt(number(&whole[11..13])?, number(&whole[14..16])?, number(&whole[17..])?)?;
    Some(i128::from(moment.and_utc().timestamp()) * NANOS_PER_SECOND + i128::from(nanos))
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
