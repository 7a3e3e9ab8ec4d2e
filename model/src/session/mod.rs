//! What the dataflow keeps of a session: its labels, score, usage and time, and the calls that decide its [`SessionOutcome`].
//!
//! A summary is made of some of a session's records, and two that share no record can be merged in either order.

mod failure;
mod outcome;
mod signal;
mod trail;

use std::cmp::Ordering;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::Label;
use crate::batch::{Batch, Row};
use crate::dictionary::{ABSENT, Dictionary, Renumbering};
use crate::pane::Additive;
use crate::pane::arms::Observation;
use crate::pane::ledger::{Charge, Pricing, Usage};
use crate::pane::scores::{self, ScoreKey, Scores};
use crate::pane::views::Partials;
use crate::pane::{Pane, ScorePane};
use crate::record::FailureClass;
use crate::record::{Arrival, DEFAULT_LABEL, LabelField, TextField, TimeSource};
use crate::time::Time;

pub use self::failure::{FailureId, FailureKind};
pub use self::outcome::{Ending, RoutineBlanks, SessionOutcome, Standards};
pub use self::signal::Signal;
pub use self::trail::{Attempts, Loop, Trail};

/// The labels that a session takes from its steps.
pub const LABELS: [LabelField; 8] = {
    use LabelField::*;
    [Agent, Capability, Model, Tenant, ConfigVersion, Environment, Release, User]
};

/// Stable across builds, so it may be stored.
pub fn session_hash(session_id: &str) -> u64 {
    xxh3_64(session_id.as_bytes())
}

/// A label with the number of the step that gave it. The lowest-numbered step wins.
pub type FirstLabel = Option<(i64, Label)>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Session {
    /// In the order of [`LABELS`].
    pub labels: [FirstLabel; LABELS.len()],
    /// The time of the newest step. `None` while only a score has come.
    pub ended_at: Option<Time>,
    pub score: Option<Score>,
    pub state: State,
}

/// The rest of a summary. It is stored by the order of its fields, so that is part of the data format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// The time of the oldest step.
    pub started_at: Option<Time>,
    /// When rrsi read its first step and its last.
    pub seen: Option<(Time, Time)>,
    pub first_arrival: Option<Arrival>,
    pub has_mixed_versions: bool,
    pub non_production: bool,
    /// Some `final_output` is not blank.
    pub has_answer: bool,
    /// The evaluator's. Only a rollout takes it, and only for a session with no score of its own.
    pub model_score: Option<f64>,
    /// Thumbs up, less thumbs down, undos and retries.
    pub signals: Option<i64>,
    pub steps: i64,
    /// Steps of any class but `OK` and `SLOW`.
    pub failures: i64,
    pub boundary_violations: i64,
    /// It met a timeout or a transient error. A model can cause other errors, as by a wrong argument, but not these.
    pub met_outage: bool,
    pub input_tokens: i64,
    pub cache_read_tokens: i64,
    pub cache_write_tokens: i64,
    pub output_tokens: i64,
    /// As its provider named it, which the label of the session need not be.
    pub answering_model: FirstLabel,
    /// At the prices that were in force when each step was read.
    pub cost_nanos: Option<i64>,
    pub unpriced_steps: i64,
    busy_micros: Option<i64>,
    /// From the start of the first step that has its own timestamp to the end of the last.
    span: Option<(Time, Time)>,
    pub trail: Trail,
    /// What it has added to the arms of rollouts, so that just this can be taken back.
    pub observations: Vec<Observation>,
    /// By the fingerprint of each of the user's metrics that was being judged when a step was read.
    pub metrics: Vec<(i64, Partials)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Score {
    pub value: f64,
    /// `None` for a score record, which outranks any step.
    pub step_id: Option<i64>,
    pub ts: Time,
    pub arrival: Arrival,
}

impl Score {
    fn rank(&self, other: &Self) -> Ordering {
        let rank = |score: &Self| (score.step_id.is_none(), score.step_id, score.ts, score.arrival);
        rank(self).cmp(&rank(other))
    }
}

/// One summary for each session that these batches have a record of.
pub fn summarize(batches: &[Batch], prices: &impl Pricing) -> Vec<(Label, Arc<Session>)> {
    let mut ids = Dictionary::default();
    let mut sessions = Vec::new();
    for batch in batches {
        let mut numbers = Renumbering::new(batch.dictionary(), &mut ids);
        for row in batch.rows() {
            let number = numbers.of(row.number(LabelField::SessionId)) as usize;
            if number > sessions.len() {
                sessions.push(Session::default());
            }
            sessions[number - 1].observe(batch, row, prices);
        }
    }
    ids.labels().zip(sessions).map(|(id, session)| (id.into(), Arc::new(session))).collect()
}

impl Session {
    /// To be merged into the session that the evaluator scored.
    pub fn of_model_score(score: f64) -> Self {
        Self { state: State { model_score: Some(score), ..State::default() }, ..Self::default() }
    }

    /// One of [`LABELS`].
    #[inline]
    pub fn label(&self, field: LabelField) -> Option<&str> {
        let place = LABELS.iter().position(|known| *known == field)?;
        self.labels[place].as_ref().map(|(_, label)| label.as_str())
    }

    pub fn agent(&self) -> &str {
        self.label(LabelField::Agent).unwrap_or(DEFAULT_LABEL)
    }

    pub fn capability(&self) -> &str {
        self.label(LabelField::Capability).unwrap_or(DEFAULT_LABEL)
    }

    #[inline]
    fn observe(&mut self, batch: &Batch, row: &Row, prices: &impl Pricing) {
        let facts = &row.facts;
        if let Some(step_id) = facts.step_id {
            self.observe_labels(batch, row, step_id);
            self.ended_at = self.ended_at.max(Some(facts.ts));
            self.state.observe_step(batch, row, prices);
        }
        let signal = batch.text(row, TextField::Extra).and_then(Signal::in_extra).and_then(Signal::vote);
        self.state.signals = sum(self.state.signals, signal);
        self.offer(facts.eval_score.map(|value| Score {
            value,
            step_id: facts.step_id,
            ts: facts.ts,
            arrival: facts.arrival,
        }));
    }

    #[inline]
    fn observe_labels(&mut self, batch: &Batch, row: &Row, step_id: i64) {
        if let Some(known) = self.label(LabelField::ConfigVersion) {
            let is_other = batch.label(row, LabelField::ConfigVersion).is_some_and(|version| version != known);
            self.state.has_mixed_versions |= is_other;
        }
        for (first, field) in self.labels.iter_mut().zip(LABELS) {
            let field = if field == LabelField::Model { row.model_as_called() } else { field };
            if row.number(field) != ABSENT && first.as_ref().is_none_or(|(known_step, _)| step_id <= *known_step) {
                let has_default = matches!(field, LabelField::Agent | LabelField::Capability);
                keep_first(
                    first,
                    step_id,
                    batch.label(row, field).filter(|label| !has_default || *label != DEFAULT_LABEL),
                );
            }
        }
    }

    /// `later` was read after this one.
    pub fn merge(&mut self, later: &Self) {
        let versions = self.label(LabelField::ConfigVersion).zip(later.label(LabelField::ConfigVersion));
        self.state.has_mixed_versions |= versions.is_some_and(|(ours, theirs)| ours != theirs);
        for (ours, theirs) in self.labels.iter_mut().zip(&later.labels) {
            if let Some((step_id, label)) = theirs {
                keep_first(ours, *step_id, Some(label));
            }
        }
        self.ended_at = self.ended_at.max(later.ended_at);
        self.offer(later.score);
        self.state.merge(&later.state);
    }

    #[inline]
    fn offer(&mut self, score: Option<Score>) {
        if score.is_some_and(|score| self.score.is_none_or(|known| known.rank(&score).is_le())) {
            self.score = score;
        }
    }

    /// `attempts` are those of its trail.
    pub fn outcome<'a>(&'a self, attempts: &'a Attempts) -> SessionOutcome<'a> {
        SessionOutcome {
            agent: self.agent(),
            score: self.score.map(|score| score.value),
            signals: self.state.signals,
            unrecovered: attempts.unrecovered,
            looped: attempts.longest_loop.is_some(),
            ending: attempts.ending,
            blank_tools: &attempts.blank_tools,
        }
    }

    /// What the session adds to the score panes, once it has both a step and a score.
    pub fn pane(&self) -> Option<ScorePane> {
        let score = self.score.filter(|_| !self.state.non_production)?;
        let ended_at = self.ended_at?;
        Some(Pane {
            key: ScoreKey { agent: self.agent().into(), capability: self.capability().into() },
            start: ended_at.floor(scores::WIDTH),
            value: Scores::of(score.value),
        })
    }
}

impl State {
    #[inline]
    fn observe_step(&mut self, batch: &Batch, row: &Row, prices: &impl Pricing) {
        let facts = &row.facts;
        self.started_at = least(self.started_at, Some(facts.ts));
        self.seen = widest(self.seen, Some((batch.arrived, batch.arrived)));
        self.first_arrival = least(self.first_arrival, Some(facts.arrival));
        self.non_production |= facts.non_production;
        self.has_answer |= row.digest.has_answer;
        self.met_outage |= facts.transient || facts.failure_class == FailureClass::Timeout;
        self.steps += 1;
        self.boundary_violations += i64::from(row.number(LabelField::BoundaryRule) != ABSENT);

        let (billing, usage) = Usage::of_step(facts);
        let model = batch.label(row, LabelField::Model);
        let tool = batch.label(row, LabelField::Tool);
        let charge = prices.charge(billing, &usage, facts.ts, model, tool);
        self.input_tokens += usage.input_tokens;
        self.cache_read_tokens += usage.cache_read_tokens;
        self.cache_write_tokens += usage.cache_write_tokens;
        self.output_tokens += usage.output_tokens;
        self.failures += i64::from(facts.failure_class < FailureClass::Slow);
        keep_first(&mut self.answering_model, facts.step_id.unwrap_or_default(), model);
        self.cost_nanos = sum(self.cost_nanos, charge.cost().map(|cost| i64::try_from(cost.0).unwrap_or(i64::MAX)));
        self.unpriced_steps += i64::from(charge == Charge::Unpriced);

        let busy_micros = facts.duration_ms.map(|ms| (ms * 1000.0) as i64);
        self.busy_micros = sum(self.busy_micros, busy_micros);
        if facts.ts_source == TimeSource::Record {
            self.span = widest(self.span, Some((Time(facts.ts.0 - busy_micros.unwrap_or(0)), facts.ts)));
        }
        self.trail.observe(batch, row);
    }

    fn merge(&mut self, later: &Self) {
        self.started_at = least(self.started_at, later.started_at);
        self.seen = widest(self.seen, later.seen);
        self.first_arrival = least(self.first_arrival, later.first_arrival);
        self.has_mixed_versions |= later.has_mixed_versions;
        self.non_production |= later.non_production;
        self.has_answer |= later.has_answer;
        self.met_outage |= later.met_outage;
        self.model_score = later.model_score.or(self.model_score);
        self.signals = sum(self.signals, later.signals);
        self.steps += later.steps;
        self.boundary_violations += later.boundary_violations;
        self.input_tokens += later.input_tokens;
        self.cache_read_tokens += later.cache_read_tokens;
        self.cache_write_tokens += later.cache_write_tokens;
        self.output_tokens += later.output_tokens;
        self.failures += later.failures;
        if let Some((step_id, model)) = &later.answering_model {
            keep_first(&mut self.answering_model, *step_id, Some(model));
        }
        later.metrics.iter().for_each(|(metric, more)| self.add_to_metric(*metric, more));
        self.cost_nanos = sum(self.cost_nanos, later.cost_nanos);
        self.unpriced_steps += later.unpriced_steps;
        self.busy_micros = sum(self.busy_micros, later.busy_micros);
        self.span = widest(self.span, later.span);
        self.trail.merge(&later.trail);
    }

    pub fn add_to_metric(&mut self, metric: i64, more: &Partials) {
        match self.metrics.iter_mut().find(|(known, _)| *known == metric) {
            Some((_, sums)) => sums.add(more),
            None => self.metrics.push((metric, more.clone())),
        }
    }

    /// Its calls' durations, or the span of its own timestamps if that is longer.
    pub fn duration_micros(&self) -> Option<i64> {
        self.busy_micros.max(self.span.map(|(start, end)| end.0 - start.0))
    }
}

#[inline]
fn sum(a: Option<i64>, b: Option<i64>) -> Option<i64> {
    a.zip(b).map(|(a, b)| a.saturating_add(b)).or(a).or(b)
}

#[inline]
fn least<T: Ord + Copy>(a: Option<T>, b: Option<T>) -> Option<T> {
    a.zip(b).map(|(a, b)| a.min(b)).or(a).or(b)
}

#[inline]
fn widest(a: Option<(Time, Time)>, b: Option<(Time, Time)>) -> Option<(Time, Time)> {
    a.zip(b).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1))).or(a).or(b)
}

#[inline]
fn keep_first(first: &mut FirstLabel, step_id: i64, label: Option<&str>) {
    if let Some(label) = label
        && first.as_ref().is_none_or(|(known_step, known)| (step_id, label) < (*known_step, known.as_str()))
    {
        *first = Some((step_id, label.into()));
    }
}
