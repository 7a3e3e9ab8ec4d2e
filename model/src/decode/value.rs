//! One field's raw JSON, read as the type that the field must have.

use std::borrow::Cow;

use super::string::{repair_surrogates, unescape};
use super::{DecodeError, timestamp};
use crate::decimal::Decimal;
use crate::money::Nanos;

#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub name: &'static str,
    /// `None` if absent or null.
    pub json: Option<&'a str>,
}

type Read<T> = Result<Option<T>, DecodeError>;

impl<'a> Field<'a> {
    /// A string's text, or any other value as JSON text.
    #[inline]
    pub fn text(self) -> Option<Cow<'a, str>> {
        self.json.map(|json| if json.starts_with('"') { unescape(json) } else { repair_surrogates(json) })
    }

    /// The JSON of an object or array.
    pub fn structure(self) -> Option<&'a str> {
        self.json.filter(|json| matches!(json.as_bytes()[0], b'{' | b'['))
    }

    /// A name or id. An empty one is absent.
    #[inline]
    pub fn label(self) -> Read<Cow<'a, str>> {
        let Some(json) = self.json else { return Ok(None) };
        match json.as_bytes()[0] {
            b'"' => Ok(Some(unescape(json)).filter(|text| !text.is_empty())),
            b'-' | b'0'..=b'9' => Ok(Some(integer_label(json))),
            _ => Err(self.invalid("a string or a number")),
        }
    }

    #[inline]
    pub fn whole(self, max: i64, expected: &'static str) -> Read<i64> {
        self.scalar(expected, |text| {
            text.parse().ok().or_else(|| Decimal::parse(text)?.whole()).filter(|number| (0..=max).contains(number))
        })
    }

    #[inline]
    pub fn number(self, max: f64, expected: &'static str) -> Read<f64> {
        self.scalar(expected, |text| text.parse().ok().filter(|number| (0.0..=max).contains(number)).map(f64::abs))
    }

    pub fn nanos(self) -> Read<i64> {
        self.scalar("an amount of dollars from 0 to 1e6", |text| {
            let nanos = Decimal::parse(text)?.scaled(9)?;
            (0..=Nanos::MAX_AMOUNT.0).contains(&nanos).then_some(nanos as i64)
        })
    }

    pub fn flag(self) -> Read<bool> {
        self.scalar("true or false", |text| match text {
            "true" | "True" | "TRUE" | "1" => Some(true),
            "false" | "False" | "FALSE" | "0" => Some(false),
            _ => None,
        })
    }

    /// Nanoseconds since 1970.
    pub fn timestamp(self) -> Read<i128> {
        self.scalar("an RFC 3339 time such as 2026-09-21T14:13:20Z, or an epoch time, from 1970 on", timestamp::parse)
    }

    /// Reads a value that may also be written as a string.
    #[inline]
    fn scalar<T>(self, expected: &'static str, read: impl FnOnce(&str) -> Option<T>) -> Read<T> {
        let Some(json) = self.json else { return Ok(None) };
        let value = if json.starts_with('"') { read(unescape(json).trim()) } else { read(json) };
        value.map(Some).ok_or_else(|| self.invalid(expected))
    }

    #[cold]
    fn invalid(self, expected: &'static str) -> DecodeError {
        DecodeError::Invalid { field: self.name, expected, found: format!("{:.60}", self.json.unwrap_or("null")) }
    }
}

/// Data frames write the id 7 as 7.0.
fn integer_label(json: &str) -> Cow<'_, str> {
    Cow::Borrowed(json.strip_suffix(".0").unwrap_or(json))
}
