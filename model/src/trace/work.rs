//! A step or a score that still lacks what its trace will give it.

use std::borrow::Cow;
use std::convert::Infallible;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};

use super::{FieldValues, Labels, PackedTexts, Role, SpanId, TraceId};
use crate::Label;
use crate::pane::calls::MAX_DURATION_MS;
use crate::record::{
    Arrival, DEFAULT_LABEL, Durations, Facts, Fingerprint, Record, StepKind, Texts, TimeSource, Tokens,
};
use crate::time::Time;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Work {
    pub trace: TraceId,
    /// None for a score.
    pub span: SpanId,
    /// For a score, the span that it is about.
    pub parent: SpanId,
    pub role: Role,
    pub labels: Option<Arc<Labels>>,
    /// What the sending program says of all its spans.
    pub resource: Option<Arc<Labels>>,
    pub service: Option<Label>,
    /// Which of the run's sources it came from.
    pub origin: usize,
    pub arrival: Arrival,
    /// Of its ids, so a resend has the same whatever its trace gives it.
    pub fingerprint: Fingerprint,
    pub ts: Time,
    pub ts_source: TimeSource,
    pub stated_ts: Time,
    pub usage: SpanUsage,
    pub content: Content,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct SpanUsage {
    pub tokens: Tokens,
    pub reported_nanos: Option<i64>,
}

impl SpanUsage {
    pub fn is_some(&self) -> bool {
        self.tokens.is_some() || self.reported_nanos > Some(0)
    }
}

/// The fields of the record that need no trace.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Content {
    pub step_id: Option<i64>,
    pub eval_score: Option<f64>,
    pub duration_ms: Option<f64>,
    pub is_error: Option<bool>,
    pub model: Option<Label>,
    pub tool: Option<Label>,
    pub texts: PackedTexts,
    #[serde(default)]
    pub fields: FieldValues,
}

impl Work {
    /// About how many bytes it takes.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.content.texts.bytes()
    }

    pub fn is_score(&self) -> bool {
        self.content.step_id.is_none()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Whole,
    /// Another span is billed for its tokens.
    Unbilled,
    /// Another span is the same call. Only the fingerprint is kept, so that a resend is not billed either.
    Repeat,
}

/// Work with all that its trace gives it.
#[derive(Debug)]
pub struct Settled {
    pub work: Arc<Work>,
    pub session: Label,
    pub agent: Option<Label>,
    pub tenant: Option<Label>,
    pub capability: Option<Label>,
    pub config_version: Option<Label>,
    pub fields: FieldValues,
    pub fate: Fate,
    /// Its error is that of a step below it, and counts there.
    pub repeats_error: bool,
}

impl Settled {
    /// It comes back unclassified.
    pub fn record(&self) -> Record<'_> {
        static NOTHING: LazyLock<Content> = LazyLock::new(Content::default);
        let Work { role, arrival, fingerprint, ts, ts_source, stated_ts, .. } = *self.work;
        let content = if self.fate == Fate::Repeat { &NOTHING } else { &self.work.content };
        let usage = if self.fate == Fate::Whole { self.work.usage } else { SpanUsage::default() };
        let [input, output, task, final_output, extra] = content.texts.unpack().map(|text| text.map(Cow::from));
        let value = |field| content.fields.get(field).or_else(|| self.fields.get(field));
        let seconds = |field| {
            value(field)?.parse::<f64>().ok().filter(|seconds| (0.0..=MAX_DURATION_MS / 1000.0).contains(seconds))
        };
        let Ok(from_table) =
            Texts::read::<Infallible>(|field, _| Ok(value(field)), |field, _| value(field).map(Cow::from));
        let Ok(durations) = Durations::read::<Infallible>(|field| Ok(seconds(field).map(|seconds| 1000.0 * seconds)));
        let text = Texts {
            session_id: &self.session,
            agent: self.agent.as_deref().unwrap_or(DEFAULT_LABEL),
            capability: self.capability.as_deref().unwrap_or(DEFAULT_LABEL),
            tenant: self.tenant.as_deref(),
            model: content.model.as_deref().filter(|_| role == Role::Model || usage.is_some()),
            config_version: self.config_version.as_deref(),
            tool: content.tool.as_deref(),
            input,
            output,
            task,
            final_output,
            extra,
            ..from_table
        };
        let facts = Facts {
            step_id: content.step_id,
            kind: match role {
                Role::Tool => StepKind::Tool,
                Role::Model => StepKind::Model,
                Role::Agent | Role::Other => StepKind::Agent,
            },
            ts,
            ts_source,
            stated_ts: Some(stated_ts),
            duration_ms: content.duration_ms,
            durations,
            is_error: if self.repeats_error { Some(false) } else { content.is_error },
            eval_score: content.eval_score,
            tokens: usage.tokens,
            reported_nanos: usage.reported_nanos,
            fingerprint,
            arrival,
            ..Facts::default()
        };
        Record { text, facts, model_step: None }
    }
}
