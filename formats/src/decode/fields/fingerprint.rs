//! A hash of what a record says, whatever its key order, spacing, escapes or number spellings.
//!
//! Fingerprints are stored, so a record must keep its own for ever. The fields that have a place of their own here
//! are therefore fixed, and any other is hashed as an unknown field is, whether or not rrsi reads it.

use rrsi_model::record::{Facts, Field, Fingerprint, Texts};
use rrsi_support::decimal::Decimal;
use xxhash_rust::xxh3::{xxh3_128, xxh3_128_with_seed};

use super::{Fields, Unknown};
use crate::json::{Scanned, Scanner};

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
    #[inline]
    pub fn fingerprint(
        &mut self,
        fields: &Fields<'_>,
        text: &Texts<'_>,
        facts: &Facts,
        stated_nanos: Option<i128>,
    ) -> Fingerprint {
        self.bytes.clear();
        for label in [text.session_id, text.agent, text.capability] {
            self.push(Tag::Plain, label.as_bytes());
        }
        for label in [text.tenant, text.model, text.config_version, text.tool] {
            self.optional(label);
        }
        for (name, content) in [
            (Field::Input, &text.input),
            (Field::Output, &text.output),
            (Field::Task, &text.task),
            (Field::FinalOutput, &text.final_output),
        ] {
            match fields.get(name).structure() {
                Some(json) => self.push(Tag::Digest, &digest(json).to_le_bytes()),
                None => self.optional(content.as_deref()),
            }
        }
        self.unknown(fields.unknown(None), fields.later_fields);
        self.unknown(fields.unknown(Some(Field::ToolCall)), None);

        // No field can hold all ones, so that stands for an absent one.
        let tokens = facts.tokens;
        let numbers = [
            stated_nanos.map(|nanos| (nanos >> 32) as u64),
            stated_nanos.map(|nanos| u64::from(nanos as u32)),
            facts.is_error.map(u64::from),
            facts.step_id.map(i64::cast_unsigned),
            facts.reported_nanos.map(i64::cast_unsigned),
            facts.duration_ms.map(f64::to_bits),
            facts.eval_score.map(f64::to_bits),
            tokens.input.map(u64::from),
            tokens.cache_read.map(u64::from),
            tokens.cache_write.map(u64::from),
            tokens.output.map(u64::from),
        ];
        self.bytes.extend_from_slice(numbers.map(|number| number.unwrap_or(u64::MAX).to_le_bytes()).as_flattened());
        Fingerprint(xxh3_128(&self.bytes))
    }

    #[inline]
    fn unknown(&mut self, members: &Unknown<'_>, sum_of_others: Option<u128>) {
        if members.is_empty() && sum_of_others.is_none() {
            return self.bytes.push(Tag::Absent as u8);
        }
        let digests = members.iter().map(|(name, json)| pair(string(name), digest(json)));
        let sum = digests.chain(sum_of_others).fold(0, u128::wrapping_add);
        self.push(Tag::Digest, &sum.to_le_bytes());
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
        self.bytes.extend_from_slice(&((value.len() as u32) << 2 | tag as u32).to_le_bytes());
        self.bytes.extend_from_slice(value);
    }
}

/// Of the record's own members.
#[inline(always)]
pub fn has_own_place(field: Field) -> bool {
    use Field::*;
    matches!(
        field,
        SessionId
            | StepId
            | Timestamp
            | Agent
            | Capability
            | Tenant
            | Model
            | ConfigVersion
            | Task
            | FinalOutput
            | EvalScore
            | InputTokens
            | CacheReadTokens
            | CacheWriteTokens
            | OutputTokens
            | CostUsd
            | ToolCall
    )
}

/// Of a name, its colon and its value.
pub fn member(accepted_json: &str) -> u128 {
    let mut scanner = Scanner::new(accepted_json);
    let digest = scanner.name().and_then(|name| Ok(pair(string(name), value(&mut scanner)?)));
    digest.expect("the same scanner has accepted it")
}

fn digest(accepted_json: &str) -> u128 {
    value(&mut Scanner::new(accepted_json)).expect("the same scanner has accepted it")
}

/// Members are summed, so their order does not matter; items are chained, so theirs does.
fn value(scanner: &mut Scanner<'_>) -> Scanned<u128> {
    let first = scanner.peek().unwrap_or_default();
    let mut hash = u128::from(first);
    match first {
        b'{' => scanner
            .members(|scanner, name| value(scanner).map(|value| hash = hash.wrapping_add(pair(string(name), value))))?,
        b'[' => scanner.items(|scanner| value(scanner).map(|value| hash = pair(hash, value)))?,
        b'"' => hash = string(scanner.value()?),
        _ => hash = word(scanner.value()?),
    }
    Ok(hash)
}

fn string(quoted: &str) -> u128 {
    xxh3_128_with_seed(Scanner::unquote(quoted).as_bytes(), b'"'.into())
}

fn word(json: &str) -> u128 {
    match Decimal::parse(json).and_then(Decimal::normalized) {
        Some((mantissa, exponent)) => pair(mantissa as u128, exponent as u128),
        None => xxh3_128(json.as_bytes()),
    }
}

fn pair(first: u128, second: u128) -> u128 {
    xxh3_128([first.to_le_bytes(), second.to_le_bytes()].as_flattened())
}
