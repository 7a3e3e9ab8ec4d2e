//! What the judged sessions of each arm add up to. Evidence of two stretches can be added.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::named_enum;
use crate::suggestion::Metric;

/// A label with a new value in every session must not fill the journal.
const MAX_CAPABILITIES: usize = 100;

named_enum! {
    /// One number for each session.
    pub enum Measure {
        Score = "score",
        FailureFree = "failure_free",
        Cost = "cost",
        Latency = "latency",
        TimeoutRate = "timeout_rate",
        ErrorRate = "error_rate",
        EmptyRate = "empty_rate",
    }
}

impl Measure {
    pub const GUARDRAILS: [Self; 4] = [Self::Score, Self::FailureFree, Self::Cost, Self::Latency];

    pub fn is_quality(self) -> bool {
        matches!(self, Self::Score | Self::FailureFree)
    }

    /// The others run from 0 to 1.
    pub fn is_expense(self) -> bool {
        matches!(self, Self::Cost | Self::Latency)
    }
}

impl From<Metric> for Measure {
    fn from(metric: Metric) -> Self {
        match metric {
            Metric::TimeoutRate => Self::TimeoutRate,
            Metric::ErrorRate => Self::ErrorRate,
            Metric::EmptyRate => Self::EmptyRate,
            Metric::Score => Self::Score,
            Metric::Cost => Self::Cost,
            Metric::Latency => Self::Latency,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Moments {
    pub count: f64,
    pub sum: f64,
    pub sum_of_squares: f64,
}

impl Moments {
    pub fn of(value: f64) -> Self {
        Self { count: 1.0, sum: value, sum_of_squares: value * value }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            sum: self.sum + other.sum,
            sum_of_squares: self.sum_of_squares + other.sum_of_squares,
        }
    }

    pub(crate) fn times(self, factor: f64) -> Self {
        Self { count: self.count * factor, sum: self.sum * factor, sum_of_squares: self.sum_of_squares * factor }
    }

    pub fn mean(self) -> f64 {
        self.sum / self.count
    }

    pub fn variance(self) -> f64 {
        (self.sum_of_squares - self.sum * self.mean()).max(0.0) / (self.count - 1.0).max(1.0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Arm {
    pub sessions: u64,
    /// Their ids belong here, but their `config_version` is absent, mixed or another.
    pub left_out: u64,
    pub measures: BTreeMap<Measure, Moments>,
}

impl Arm {
    pub fn of(&self, measure: Measure) -> Moments {
        self.measures.get(&measure).copied().unwrap_or_default()
    }

    pub(super) fn observe(&mut self, measure: Measure, moments: Moments) {
        let known = self.measures.entry(measure).or_default();
        *known = known.plus(moments);
    }

    fn add(&mut self, other: &Self) {
        self.sessions += other.sessions;
        self.left_out += other.left_out;
        other.measures.iter().for_each(|(measure, moments)| self.observe(*measure, *moments));
    }

    fn times(&self, factor: f64) -> Self {
        Self {
            sessions: (self.sessions as f64 * factor) as u64,
            left_out: 0,
            measures: self.measures.iter().map(|(measure, moments)| (*measure, moments.times(factor))).collect(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Arms {
    pub control: Arm,
    pub trial: Arm,
}

impl Arms {
    pub fn sessions(&self) -> u64 {
        self.control.sessions + self.trial.sessions
    }

    pub fn left_out(&self) -> u64 {
        self.control.left_out + self.trial.left_out
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.control.add(&other.control);
        self.trial.add(&other.trial);
    }

    /// As if more sessions like these had come.
    pub(super) fn times(&self, factor: f64) -> Self {
        Self { control: self.control.times(factor), trial: self.trial.times(factor) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub overall: Arms,
    /// The busiest ones.
    pub capabilities: BTreeMap<String, Arms>,
    /// How many of the scores are the evaluator's.
    pub model_labelled: u64,
}

impl Evidence {
    pub fn add(&mut self, other: &Self) {
        self.overall.add(&other.overall);
        self.model_labelled += other.model_labelled;
        for (capability, arms) in &other.capabilities {
            self.capabilities.entry(capability.clone()).or_default().add(arms);
        }
        self.trim();
    }

    pub(super) fn trim(&mut self) {
        if self.capabilities.len() > MAX_CAPABILITIES {
            let mut by_size = Vec::from_iter(std::mem::take(&mut self.capabilities));
            by_size.sort_by_key(|(_, arms)| std::cmp::Reverse(arms.sessions()));
            self.capabilities = by_size.into_iter().take(MAX_CAPABILITIES).collect();
        }
    }

    pub(super) fn control_only(&self) -> Self {
        let control = |arms: &Arms| Arms { control: arms.control.clone(), trial: Arm::default() };
        let capabilities = self.capabilities.iter().map(|(name, arms)| (name.clone(), control(arms)));
        Self { overall: control(&self.overall), capabilities: capabilities.collect(), model_labelled: 0 }
    }
}
