//! One JSON object to a [`Record`], or to the reason why it cannot be used.
//!
//! The object is first split into the JSON of its fields. Each field is then read from its own
//! text, so an error names the field and a number is never rounded through a float.

mod fields;
pub(crate) mod timestamp;
pub(crate) mod value;

use std::time::Duration;

use rrsi_model::record::{
    Arrival, DEFAULT_LABEL, Durations, Facts, Field, Record, StepKind, Texts, TimeSource, Tokens,
};
use rrsi_model::session::Signal;
use rrsi_model::time::Time;

use self::fields::fingerprint::Canonical;
use self::fields::{Fields, Order};
use self::value::{Kind, RawValue};
use crate::json::MAX_NESTING;

/// A timestamp further ahead of arrival than this is taken for a wrong clock.
pub const MAX_CLOCK_LEAD: Duration = Duration::from_mins(5);

pub(crate) const MAX_TOKENS: i64 = 1_000_000_000;
pub(crate) const TOKENS_EXPECTED: &str = "a whole number from 0 to 1e9";
/// The cause for which a whole OTLP request is rejected.
pub const NOT_OTLP: &str = "not OTLP";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the record is larger than the limit of 16 MiB")]
    TooLarge,
    #[error("`{field}` is nested deeper than the limit of {MAX_NESTING} levels")]
    TooDeep { field: String },
    #[error("the record is not UTF-8 text: byte {0} is invalid")]
    NotText(usize),
    #[error("the record is not a JSON object; write one object per line or message")]
    NotAnObject,
    #[error("the record is not valid JSON{place}: {detail}")]
    Syntax { place: String, detail: String },
    #[error(
        "another record follows at byte {0}; end each with a line feed (LF or CRLF), or send it as its own message"
    )]
    Several(usize),
    #[error("`timestamp` is before {0}, up to which retention has deleted history, so this could be a resend")]
    Expired(Time),
    #[error("the OTLP request cannot be read: {0}")]
    NotOtlp(String),
    #[error("the span or log record cannot be read: {0}")]
    BadSpan(String),
    #[error("`{0}` is missing")]
    Missing(&'static str),
    #[error("`{field}` must be {expected}, but is {found}")]
    Invalid { field: &'static str, expected: &'static str, found: String },
}

impl DecodeError {
    /// One of a small, fixed set of texts, whatever the input.
    pub fn cause(&self) -> String {
        match self {
            Self::TooLarge => "too large".into(),
            Self::TooDeep { .. } => "nested too deeply".into(),
            Self::NotText(_) => "not UTF-8".into(),
            Self::NotAnObject => "not a JSON object".into(),
            Self::Syntax { .. } => "not valid JSON".into(),
            Self::Several(_) => "several records in one".into(),
            Self::Expired(_) => "older than retention".into(),
            Self::NotOtlp(_) => NOT_OTLP.into(),
            Self::BadSpan(_) => "unreadable span".into(),
            Self::Missing(field) => format!("no {field}"),
            Self::Invalid { field, .. } => format!("bad {field}"),
        }
    }
}

/// What is known about a record apart from its text.
#[derive(Clone, Copy, Debug)]
pub struct Context {
    pub arrived: Time,
    pub kafka_time: Option<Time>,
    pub arrival: Arrival,
}

#[derive(Default)]
pub struct Decoder {
    canonical: Canonical,
    order: Order,
    unescaped: Vec<u8>,
}

impl Decoder {
    /// The record comes back unclassified.
    #[inline]
    pub fn decode<'a>(&'a mut self, raw: &'a [u8], context: Context) -> Result<Record<'a>, DecodeError> {
        let json = simdutf8::compat::from_utf8(raw).map_err(|error| DecodeError::NotText(error.valid_up_to() + 1))?;
        let mut fields = Fields::new();
        fields.split(json, &mut self.order, &mut self.unescaped)?;

        let session_id = fields.get(Field::SessionId).label()?.ok_or(DecodeError::Missing("session_id"))?;
        let step_id = fields.get(Field::StepId).whole(i64::MAX, "a whole number, zero or more")?;
        let eval_score = fields.get(Field::EvalScore).number(1.0, "a number from 0 to 1")?;
        if step_id.is_none() && eval_score.is_none() {
            expect_signal(fields.extra())?;
        }
        let mut text = Texts::read(
            #[inline(always)]
            |field, _| fields.get(field).label(),
            #[inline(always)]
            |field, _| fields.get(field).text(),
        )?;
        if text.tool.is_none() && fields.has_members(Field::ToolCall) {
            return Err(DecodeError::Missing("tool_call.name"));
        }
        text.session_id = session_id;
        text.agent = fields.get(Field::Agent).label()?.unwrap_or(DEFAULT_LABEL);
        text.capability = fields.get(Field::Capability).label()?.unwrap_or(DEFAULT_LABEL);
        text.extra = fields.extra().map(Into::into);

        let stated_nanos = fields.get(Field::Timestamp).timestamp()?;
        let stated_ts = stated_nanos.map(|nanos| Time((nanos / 1000) as i64));
        let (ts, ts_source) = choose_time(stated_ts, context);
        let mut facts = Facts {
            step_id,
            ts,
            ts_source,
            stated_ts,
            duration_ms: fields.get(Field::DurationMs).milliseconds()?,
            durations: Durations::read(|field| fields.get(field).milliseconds())?,
            is_error: fields.get(Field::IsError).flag()?,
            eval_score,
            tokens: Tokens {
                input: tokens(fields.get(Field::InputTokens))?,
                cache_read: tokens(fields.get(Field::CacheReadTokens))?,
                cache_write: tokens(fields.get(Field::CacheWriteTokens))?,
                output: tokens(fields.get(Field::OutputTokens))?,
            },
            reported_nanos: fields.get(Field::CostUsd).nanos()?,
            arrival: context.arrival,
            ..Facts::default()
        };
        facts.fingerprint = self.canonical.fingerprint(&fields, &text, &facts, stated_nanos);
        include_cached(&mut facts.tokens);
        facts.kind = match text.tool {
            Some(_) => StepKind::Tool,
            None if facts.tokens.is_some() => StepKind::Model,
            None => StepKind::Agent,
        };
        let mut record = Record { text, facts, model_step: None };
        if fields.get(Field::ModelCall).kind == Kind::Call && step_id.is_some() {
            read_model_call(&fields, &mut record)?;
        } else if fields.get(Field::AgentError).kind != Kind::Absent && record.facts.kind == StepKind::Agent {
            record.text.output = error_in(&fields, Field::AgentError);
            record.facts.is_error = record.text.output.is_some().then_some(true);
        }
        Ok(record)
    }
}

/// Loggers have several ways to say that there is none.
fn error_in<'a>(fields: &Fields<'a>, field: Field) -> Option<std::borrow::Cow<'a, str>> {
    fields.get(field).text().filter(|error| !matches!(error.trim(), "" | "false" | "{}"))
}

fn read_model_call<'a>(fields: &Fields<'a>, record: &mut Record<'a>) -> Result<(), DecodeError> {
    let step = match record.facts.kind {
        StepKind::Tool => {
            let model_step = split_off_model_step(record);
            &mut **record.model_step.insert(Box::new(model_step))
        }
        _ => record,
    };
    step.facts.kind = StepKind::Model;
    step.facts.duration_ms = fields.get(Field::ModelDurationMs).milliseconds()?;
    step.facts.is_error = fields.get(Field::ModelIsError).flag()?;
    step.text.output = error_in(fields, Field::ModelError);
    Ok(())
}

/// The usage is the model's. A reported cost covers both calls, so the tool's is then none.
fn split_off_model_step<'a>(Record { text, facts, .. }: &mut Record<'a>) -> Record<'a> {
    let of_model = Facts { eval_score: None, shares_record: true, ..*facts };
    facts.tokens = Tokens::default();
    facts.durations = Durations::default();
    facts.reported_nanos = facts.reported_nanos.map(|_| 0);
    Record { text: text.take_model_call(), facts: of_model, model_step: None }
}

/// A record that is neither a step nor a score can be a signal, which stays in `extra`.
#[cold]
fn expect_signal(extra: Option<String>) -> Result<(), DecodeError> {
    let mut fields: serde_json::Value = extra.and_then(|extra| serde_json::from_str(&extra).ok()).unwrap_or_default();
    match fields["signal"].take() {
        serde_json::Value::Null => Err(DecodeError::Missing("step_id")),
        signal if signal.as_str().and_then(Signal::from_name).is_some() => Ok(()),
        other => {
            let expected = "retry, undo, thumbs_up, thumbs_down, used or useless";
            let found = format!("{:.60}", other.to_string());
            Err(DecodeError::Invalid { field: "signal", expected, found })
        }
    }
}

#[inline(always)]
fn tokens(field: RawValue<'_>) -> Result<Option<u32>, DecodeError> {
    Ok(field.whole(MAX_TOKENS, TOKENS_EXPECTED)?.map(|count| count as u32))
}

/// If the cached tokens exceed the input, the sender counted them apart.
pub(crate) fn include_cached(tokens: &mut Tokens) {
    let cached = tokens.cache_read.unwrap_or(0) + tokens.cache_write.unwrap_or(0);
    let input = tokens.input.unwrap_or(0);
    if cached > input {
        tokens.input = Some(input + cached);
    }
}

pub(crate) fn choose_time(stated: Option<Time>, context: Context) -> (Time, TimeSource) {
    let stated = stated.map(|time| (time, TimeSource::Record));
    stated
        .or(context.kafka_time.map(|time| (time, TimeSource::Kafka)))
        .filter(|(time, _)| *time <= context.arrived + MAX_CLOCK_LEAD)
        .unwrap_or((context.arrived, TimeSource::Arrival))
}

#[cfg(test)]
mod tests;
