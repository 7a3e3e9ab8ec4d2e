//! A decoded record: a step, or a score for a session.

use serde::{Deserialize, Serialize};

use crate::named_enum;
use crate::time::Time;

/// The agent and capability of a record that names none.
pub const DEFAULT_LABEL: &str = "default";

named_enum! {
    pub enum FailureClass {
        Timeout = "TIMEOUT",
        ToolError = "TOOL_ERROR",
        EmptyOutput = "EMPTY_OUTPUT",
        ScoreLow = "SCORE_LOW",
        /// A bottleneck, but not a failure.
        Slow = "SLOW",
        Ok = "OK",
    }
}

named_enum! {
    /// Where a record's `ts` came from.
    pub enum TimeSource {
        Record = "record",
        Kafka = "kafka",
        Arrival = "arrival",
    }
}

/// Equal for two records exactly when one is a resend of the other. It is stored, so the
/// way it is computed is part of the data format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Fingerprint(pub [u8; 16]);

impl Fingerprint {
    /// Evenly spread bits, to choose a worker by.
    pub fn route(self) -> u64 {
        u128::from_le_bytes(self.0) as u64
    }
}

/// A record's place in the order of reading. It grows across runs, with gaps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Arrival(pub i64);

/// `input` includes both kinds of cache tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tokens {
    pub input: Option<u32>,
    pub cache_read: Option<u32>,
    pub cache_write: Option<u32>,
    pub output: Option<u32>,
}

/// `T` is how text is held: borrowed from a line, or as a span of a [`crate::batch::Batch`].
#[derive(Clone, Debug, PartialEq)]
pub struct Record<T> {
    pub text: Texts<T>,
    pub facts: Facts,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Texts<T> {
    pub session_id: T,
    pub agent: T,
    pub capability: T,
    pub tenant: Option<T>,
    pub model: Option<T>,
    pub config_version: Option<T>,
    pub tool: Option<T>,
    pub input: Option<T>,
    pub output: Option<T>,
    pub task: Option<T>,
    pub final_output: Option<T>,
    /// Unknown fields, as a JSON object.
    pub extra: Option<T>,
    /// The line of the output that says what went wrong.
    pub error_line: Option<T>,
    pub error_signature: Option<T>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Facts {
    /// Absent on a score.
    pub step_id: Option<i64>,
    pub ts: Time,
    pub ts_source: TimeSource,
    /// The record's own timestamp. It differs from `ts` only if it lay in the future.
    pub stated_ts: Option<Time>,
    pub duration_ms: Option<f64>,
    pub is_error: Option<bool>,
    pub eval_score: Option<f64>,
    pub tokens: Tokens,
    pub reported_nanos: Option<i64>,
    pub errored: bool,
    pub failure_class: FailureClass,
    pub fingerprint: Fingerprint,
    pub arrival: Arrival,
}

impl Facts {
    pub fn is_step(&self) -> bool {
        self.step_id.is_some()
    }

    /// The record's own timestamp, if it lay too far ahead to be used.
    pub fn future_ts(&self) -> Option<Time> {
        self.stated_ts.filter(|_| self.ts_source != TimeSource::Record)
    }
}

impl<T> Texts<T> {
    #[inline]
    pub fn map<'a, U>(&'a self, mut convert: impl FnMut(&'a T) -> U) -> Texts<U> {
        Texts {
            session_id: convert(&self.session_id),
            agent: convert(&self.agent),
            capability: convert(&self.capability),
            tenant: self.tenant.as_ref().map(&mut convert),
            model: self.model.as_ref().map(&mut convert),
            config_version: self.config_version.as_ref().map(&mut convert),
            tool: self.tool.as_ref().map(&mut convert),
            input: self.input.as_ref().map(&mut convert),
            output: self.output.as_ref().map(&mut convert),
            task: self.task.as_ref().map(&mut convert),
            final_output: self.final_output.as_ref().map(&mut convert),
            extra: self.extra.as_ref().map(&mut convert),
            error_line: self.error_line.as_ref().map(&mut convert),
            error_signature: self.error_signature.as_ref().map(&mut convert),
        }
    }
}
