//! A hash of what a record says, whatever its key order, spacing, escapes or number spellings.

use std::borrow::Cow;

use memchr::memchr2;
use xxhash_rust::xxh3::{xxh3_128, xxh3_128_with_seed};

use super::fields::{Fields, Unknown};
use super::string::unescape;
use super::{DecodeError, MAX_NESTING};
use crate::decimal::Decimal;
use crate::record::{Facts, Fingerprint, Texts};

/// The record's values in a fixed order, each with a tag and a length.
#[derive(Default)]
pub struct Canonical {
    bytes: Vec<u8>,
}

#[derive(Clone, Copy)]
enum Tag {
    Absent,
    Plain,
    Digest,
}

impl Canonical {
    /// Also enforces the nesting limit, since this is the one place that walks every value.
    pub fn fingerprint(
        &mut self,
        fields: &Fields<'_>,
        text: &Texts<Cow<'_, str>>,
        facts: &Facts,
        stated_nanos: Option<i128>,
    ) -> Result<Fingerprint, DecodeError> {
        self.bytes.clear();
        for label in [&text.session_id, &text.agent, &text.capability] {
            self.push(Tag::Plain, label.as_bytes());
        }
        for label in [&text.tenant, &text.model, &text.config_version, &text.tool] {
            self.optional(label.as_deref());
        }
        let call = &fields.tool_call;
        for (field, content, level) in [
            (call.input, &text.input, 2),
            (call.output, &text.output, 2),
            (fields.task, &text.task, 1),
            (fields.final_output, &text.final_output, 1),
        ] {
            match field.structure() {
                Some(json) => self.push(Tag::Digest, &digest(field.name, json, level)?.to_le_bytes()),
                None => self.optional(content.as_deref()),
            }
        }
        self.unknown(&fields.unknown, 1)?;
        self.unknown(&call.unknown, 2)?;

        self.optional(stated_nanos.map(i128::to_le_bytes));
        self.optional(facts.is_error.map(|flag| [u8::from(flag)]));
        for number in [facts.step_id, facts.reported_nanos] {
            self.optional(number.map(i64::to_le_bytes));
        }
        for number in [facts.duration_ms, facts.eval_score] {
            self.optional(number.map(f64::to_le_bytes));
        }
        let tokens = facts.tokens;
        for count in [tokens.input, tokens.cache_read, tokens.cache_write, tokens.output] {
            self.optional(count.map(u32::to_le_bytes));
        }
        Ok(Fingerprint(xxh3_128(&self.bytes).to_le_bytes()))
    }

    fn unknown(&mut self, members: &Unknown<'_>, level: usize) -> Result<(), DecodeError> {
        let mut sum = 0u128;
        for (quoted_name, json) in members {
            let name = unescape(quoted_name);
            sum = sum.wrapping_add(pair(xxh3_128(name.as_bytes()), digest(&name, json, level)?));
        }
        self.push(Tag::Digest, &sum.to_le_bytes());
        Ok(())
    }

    #[inline]
    fn optional(&mut self, value: Option<impl AsRef<[u8]>>) {
        match value {
            Some(value) => self.push(Tag::Plain, value.as_ref()),
            None => self.bytes.push(Tag::Absent as u8),
        }
    }

    #[inline]
    fn push(&mut self, tag: Tag, value: &[u8]) {
        self.bytes.push(tag as u8);
        self.bytes.extend_from_slice(&(value.len() as u32).to_le_bytes());
        self.bytes.extend_from_slice(value);
    }
}

/// Hashes accepted JSON that sits inside `level` containers.
fn digest(field: &str, json: &str, level: usize) -> Result<u128, DecodeError> {
    Walk { json, at: 0 }.value(level).ok_or_else(|| DecodeError::TooDeep { field: format!("{field:.60}") })
}

fn pair(first: u128, second: u128) -> u128 {
    xxh3_128([first.to_le_bytes(), second.to_le_bytes()].as_flattened())
}

struct Walk<'a> {
    json: &'a str,
    at: usize,
}

impl Walk<'_> {
    /// `None` past the nesting limit.
    fn value(&mut self, level: usize) -> Option<u128> {
        let first = self.peek()?;
        let start = self.at;
        self.at += 1;
        match first {
            b'{' | b'[' if level >= MAX_NESTING => None,
            b'{' => self.items(b'}', |walk, sum| {
                let (name, value) = (walk.value(level + 1)?, walk.value(level + 1)?);
                Some(sum.wrapping_add(pair(name, value)))
            }),
            b'[' => self.items(b']', |walk, so_far| Some(pair(so_far, walk.value(level + 1)?))),
            b'"' => {
                self.skip_string()?;
                Some(xxh3_128_with_seed(unescape(&self.json[start..self.at]).as_bytes(), first.into()))
            }
            _ => {
                let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
                self.at += self.json[self.at..].bytes().take_while(is_word).count();
                let word = &self.json[start..self.at];
                Some(match Decimal::parse(word).and_then(Decimal::normalized) {
                    Some((mantissa, exponent)) => pair(mantissa as u128, exponent as u128),
                    None => xxh3_128(word.as_bytes()),
                })
            }
        }
    }

    fn items(&mut self, close: u8, fold: impl Fn(&mut Self, u128) -> Option<u128>) -> Option<u128> {
        let mut hash = u128::from(close);
        while self.peek()? != close {
            hash = fold(self, hash)?;
        }
        self.at += 1;
        Some(hash)
    }

    /// The next byte that is not spacing or a separator.
    fn peek(&mut self) -> Option<u8> {
        let is_filler = |byte: &u8| byte.is_ascii_whitespace() || b",:".contains(byte);
        self.at += self.json[self.at..].bytes().take_while(is_filler).count();
        self.json.as_bytes().get(self.at).copied()
    }

    fn skip_string(&mut self) -> Option<()> {
        let bytes = self.json.as_bytes();
        loop {
            self.at += memchr2(b'"', b'\\', &bytes[self.at..])? + 1;
            if bytes[self.at - 1] == b'"' {
                return Some(());
            }
            self.at += 1;
        }
    }
}
