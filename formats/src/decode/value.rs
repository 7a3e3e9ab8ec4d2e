//! One field's raw JSON, read as the type that the field must have.

use std::borrow::Cow;

use rrsi_model::money::Nanos;
use rrsi_model::pane::calls::MAX_DURATION_MS;
use rrsi_support::decimal::{Decimal, POWERS_OF_TEN, plain_digits};

use super::{DecodeError, timestamp};
use crate::json::repair_surrogates;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Kind {
    /// Or null.
    #[default]
    Absent,
    String,
    /// A number or a boolean.
    Scalar,
    Structure,
    /// An object whose members are fields.
    Call,
}

#[derive(Clone, Copy)]
pub struct RawValue<'a> {
    pub name: &'static str,
    pub kind: Kind,
    /// The text of a string, or the JSON of anything else.
    pub content: &'a str,
}

type Read<T> = Result<Option<T>, DecodeError>;

impl<'a> RawValue<'a> {
    /// A string's text, or any other value as JSON text.
    #[inline(always)]
    pub fn text(self) -> Option<Cow<'a, str>> {
        match self.structure() {
            Some(json) => Some(repair_surrogates(json)),
            None => (self.kind != Kind::Absent).then_some(self.content.into()),
        }
    }

    /// The JSON of an object or array.
    #[inline(always)]
    pub fn structure(self) -> Option<&'a str> {
        (self.kind == Kind::Structure).then_some(self.content)
    }

    /// A name or id. An empty one is absent.
    #[inline(always)]
    pub fn label(self) -> Read<&'a str> {
        match self.kind {
            Kind::Absent | Kind::String => Ok(Some(self.content).filter(|text| !text.is_empty())),
            // Data frames write the id 7 as 7.0.
            Kind::Scalar if !self.content.starts_with(['t', 'f']) => {
                Ok(Some(self.content.strip_suffix(".0").unwrap_or(self.content)))
            }
            _ => Err(self.invalid("a string or a number")),
        }
    }

    #[inline(always)]
    pub fn whole(self, max: i64, expected: &'static str) -> Read<i64> {
        self.scalar(expected, |text| {
            let whole = match plain_digits(text) {
                Some((digits, 0)) => Some(digits as i64),
                _ => Decimal::parse(text).and_then(Decimal::whole),
            };
            whole.filter(|number| (0..=max).contains(number))
        })
    }

    #[inline(always)]
    pub fn number(self, max: f64, expected: &'static str) -> Read<f64> {
        self.scalar(expected, |text| {
            // Both are exact as floats, so their quotient is rounded as the parser would round it.
            let plain = plain_digits(text).map(|(digits, places)| digits as f64 / POWERS_OF_TEN[places] as f64);
            plain.or_else(|| text.parse().ok()).filter(|number| (0.0..=max).contains(number)).map(f64::abs)
        })
    }

    #[inline(always)]
    pub fn milliseconds(self) -> Read<f64> {
        self.number(MAX_DURATION_MS, "a number of milliseconds from 0 to 1e12")
    }

    #[inline(always)]
    pub fn nanos(self) -> Read<i64> {
        self.scalar("an amount of dollars from 0 to 1e6", |text| {
            let nanos = match plain_digits(text) {
                Some((digits, places @ ..=9)) => i128::from(digits) * i128::from(POWERS_OF_TEN[9 - places]),
                _ => Decimal::parse(text)?.scaled(9)?,
            };
            (0..=Nanos::MAX_AMOUNT.0).contains(&nanos).then_some(nanos as i64)
        })
    }

    #[inline(always)]
    pub fn flag(self) -> Read<bool> {
        self.scalar("true or false", |text| match text {
            "true" | "True" | "TRUE" | "1" => Some(true),
            "false" | "False" | "FALSE" | "0" => Some(false),
            _ => None,
        })
    }

    /// Nanoseconds since 1970.
    #[inline(always)]
    pub fn timestamp(self) -> Read<i128> {
        self.scalar("an RFC 3339 time such as 2026-09-21T14:13:20Z, or an epoch time, from 1970 on", timestamp::parse)
    }

    /// Reads a value that may also be written as a string.
    #[inline(always)]
    fn scalar<T>(self, expected: &'static str, read: impl FnOnce(&str) -> Option<T>) -> Read<T> {
        if self.kind == Kind::Absent {
            return Ok(None);
        }
        read(if self.kind == Kind::String { self.content.trim_ascii() } else { self.content })
            .map(Some)
            .ok_or_else(|| self.invalid(expected))
    }

    #[cold]
    pub fn invalid(self, expected: &'static str) -> DecodeError {
        let quote = if self.kind == Kind::String { "\"" } else { "" };
        DecodeError::Invalid { field: self.name, expected, found: format!("{quote}{:.60}{quote}", self.content) }
    }
}
