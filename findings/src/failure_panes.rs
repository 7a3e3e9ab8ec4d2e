//! The failed calls of each kind and hour, summed.

use std::time::Duration;

use rrsi_model::Label;
use rrsi_model::batch::Batch;
use rrsi_model::pane::window::Period;
use rrsi_model::pane::{Additive, Pane, PaneSums};
use rrsi_model::record::{ErrorKind, FailureClass, LabelField, TextField};
use rrsi_model::session::FailureKind;
use rrsi_model::time::{HOUR, Time};
use serde::{Deserialize, Serialize};

/// A kind of failure may be a finding by this period alone.
pub(crate) const SURGE_PERIOD: Period = Period::FiveMinutes;
const NARROW: Duration = SURGE_PERIOD.stride();

pub type FailurePane = Pane<FailureKey, Failures>;

/// All types here are stored by the order of their fields.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FailureKey {
    agent: Label,
    pub(crate) environment: Option<Label>,
    non_production: bool,
    tool: Option<Label>,
    model: Option<Label>,
    class: FailureClass,
    signature: Option<Label>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Failures {
    pub(crate) steps: i64,
    pub(crate) transient: i64,
    pub(crate) newest: Option<Example>,
}

#[derive(Clone, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub(crate) struct Example {
    pub ts: Time,
    pub session_id: Label,
    pub error_line: Option<String>,
    pub duration_ms: Option<f64>,
    pub error_kind: Option<ErrorKind>,
}

impl FailureKey {
    pub(crate) fn kind(&self) -> FailureKind<'_> {
        FailureKind {
            agent: &self.agent,
            environment: self.environment.as_deref().filter(|_| self.non_production),
            tool: self.tool.as_deref(),
            model: self.model.as_deref(),
            class: self.class,
            signature: self.signature.as_deref(),
        }
    }
}

impl Additive for Failures {
    fn add(&mut self, other: &Self) {
        self.steps += other.steps;
        self.transient += other.transient;
        if other.newest > self.newest {
            self.newest.clone_from(&other.newest);
        }
    }

    fn negate(&mut self) {
        *self = Self { steps: -self.steps, transient: -self.transient, newest: None };
    }
}

/// A pane is narrow only for as long as it can be part of a surge.
pub fn failure_pane_start(ts: Time, clock: Time) -> Time {
    ts.floor(if ts >= clock - SURGE_PERIOD.length() { NARROW } else { HOUR })
}

pub(crate) fn add_failures(batch: &Batch, clock: Time, panes: &mut PaneSums<FailureKey, Failures>) {
    for (row, kind) in batch.rows().iter().filter_map(|row| Some((row, FailureKind::of(batch, row)?))) {
        let facts = &row.facts;
        let key = FailureKey {
            agent: kind.agent.into(),
            environment: batch.label(row, LabelField::Environment).map(Label::from),
            non_production: facts.non_production,
            tool: kind.tool.map(Label::from),
            model: kind.model.map(Label::from),
            class: kind.class,
            signature: kind.signature.map(Label::from),
        };
        let example = Example {
            ts: facts.ts,
            session_id: batch.label(row, LabelField::SessionId).unwrap_or_default().into(),
            error_line: batch.text(row, TextField::ErrorLine).map(str::to_owned),
            duration_ms: facts.duration_ms,
            error_kind: facts.error_kind,
        };
        let value = Failures { steps: 1, transient: facts.transient.into(), newest: Some(example) };
        panes.absorb(Pane { key, start: failure_pane_start(facts.ts, clock), value });
    }
}
