//! A decoded record: a step, or a score for a session.

mod fields;

use serde::{Deserialize, Serialize};

use crate::named_enum;
use crate::time::Time;

pub use self::fields::{Durations, Field, LabelField, Otlp, TextField, Texts};

/// The agent and capability of a record that names none.
pub const DEFAULT_LABEL: &str = "default";

/// The model of a call that names none.
pub const UNKNOWN_MODEL: &str = "unknown";

named_enum! {
    #[derive(Default)]
    pub enum FailureClass {
        Timeout = "TIMEOUT",
        ToolError = "TOOL_ERROR",
        EmptyOutput = "EMPTY_OUTPUT",
        ModelError = "MODEL_ERROR",
        /// The model stopped at its token limit.
        Truncated = "TRUNCATED",
        ScoreLow = "SCORE_LOW",
        /// Of a session, never of a step.
        Loop = "LOOP",
        /// A bottleneck, but not a failure.
        Slow = "SLOW",
        #[default]
        Ok = "OK",
    }
}

impl FailureClass {
    /// A low score and a loop are failures too, but of the session and not of the call.
    #[inline]
    pub fn is_failed_call(self) -> bool {
        self <= Self::Truncated
    }

    /// A failed call that gave no result at all. One that is blank or cut short gave some.
    pub fn is_error(self) -> bool {
        matches!(self, Self::Timeout | Self::ToolError | Self::ModelError)
    }

    /// Whether a call of this kind can have it.
    pub fn occurs_in(self, kind: StepKind) -> bool {
        match self {
            Self::ToolError | Self::EmptyOutput => kind != StepKind::Model,
            Self::ModelError | Self::Truncated => kind == StepKind::Model,
            Self::Loop => false,
            _ => true,
        }
    }
}

named_enum! {
    #[derive(Default)]
    pub enum StepKind {
        Tool = "tool",
        Model = "model",
        /// It calls nothing, as one that only gives the answer.
        #[default]
        Agent = "agent",
    }
}

named_enum! {
    /// How a model call failed.
    pub enum ErrorKind {
        RateLimit = "rate_limit",
        Overloaded = "overloaded",
        ContextLength = "context_length",
        Auth = "auth",
        ContentFilter = "content_filter",
        BadRequest = "bad_request",
        Server = "server",
        Other = "other",
    }
}

impl ErrorKind {
    /// Whether the same request may succeed a little later.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::RateLimit | Self::Overloaded | Self::Server)
    }
}

named_enum! {
    /// Where a record's `ts` came from.
    #[derive(Default)]
    pub enum TimeSource {
        #[default]
        Record = "record",
        Kafka = "kafka",
        Arrival = "arrival",
    }
}

/// Equal for two records exactly when one is a resend of the other. It is stored, so the
/// way it is computed is part of the data format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Fingerprint(pub u128);

impl Fingerprint {
    /// Evenly spread bits, to choose a worker by.
    #[inline]
    pub fn route(self) -> u64 {
        self.0 as u64
    }
}

/// A record's place in the order of reading. It grows across runs, with gaps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Arrival(pub i64);

/// `input` includes both kinds of cache tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tokens {
    pub input: Option<u32>,
    pub cache_read: Option<u32>,
    pub cache_write: Option<u32>,
    pub output: Option<u32>,
}

impl Tokens {
    #[inline]
    pub fn is_some(&self) -> bool {
        self.input.max(self.output) > Some(0)
    }
}

/// Borrows from the line that it was decoded from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record<'a> {
    pub text: Texts<'a>,
    pub facts: Facts,
    /// A record with both calls is two steps. This is the model's, which came first.
    pub model_step: Option<Box<Self>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Facts {
    /// Absent on a score, and on a span that only repeats another.
    pub step_id: Option<i64>,
    pub kind: StepKind,
    pub ts: Time,
    pub ts_source: TimeSource,
    /// The record's own timestamp. It differs from `ts` only if it lay in the future.
    pub stated_ts: Option<Time>,
    pub duration_ms: Option<f64>,
    pub durations: Durations,
    pub is_error: Option<bool>,
    pub eval_score: Option<f64>,
    pub tokens: Tokens,
    pub reported_nanos: Option<i64>,
    pub errored: bool,
    pub failure_class: FailureClass,
    pub error_kind: Option<ErrorKind>,
    /// Its error looks as if trying again could help.
    pub transient: bool,
    /// It is shown, and decides nothing.
    pub non_production: bool,
    pub fingerprint: Fingerprint,
    /// It is from the same record as the next row, and is a resend if that is.
    pub shares_record: bool,
    pub arrival: Arrival,
}

impl Facts {
    #[inline]
    pub fn is_step(&self) -> bool {
        self.step_id.is_some()
    }

    /// The record's own timestamp, if it lay too far ahead to be used.
    #[inline]
    pub fn future_ts(&self) -> Option<Time> {
        self.stated_ts.filter(|_| self.ts_source != TimeSource::Record)
    }
}
