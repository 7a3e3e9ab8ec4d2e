//! What the arms of a rollout are compared by: the built-in measures, and the user's own metrics.

use std::fmt;

use arrayvec::ArrayString;
use rrsi_config::{Better, Config, MAX_NAME_BYTES};
use rrsi_config::{Metric, MetricSettings};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Measure {
    Score,
    FailureFree,
    /// Per successful session, because a crashed session is cheap.
    Cost,
    Latency,
    Violations,
    TimeoutRate,
    ErrorRate,
    EmptyRate,
    /// A file in `metrics`, by its name.
    Own(ArrayString<MAX_NAME_BYTES>),
}

const NAMES: [(Measure, &str); 8] = [
    (Measure::Score, "score"),
    (Measure::FailureFree, "failure_free"),
    (Measure::Cost, "cost"),
    (Measure::Latency, "latency"),
    (Measure::Violations, "violations"),
    (Measure::TimeoutRate, "timeout_rate"),
    (Measure::ErrorRate, "error_rate"),
    (Measure::EmptyRate, "empty_rate"),
];

impl Measure {
    pub const QUALITIES: [Self; 2] = [Self::Score, Self::FailureFree];
    pub const GUARDRAILS: [Self; 5] = [Self::Score, Self::FailureFree, Self::Cost, Self::Latency, Self::Violations];

    /// A name that is not built in is taken for a metric's. `None` for `no_worse`, which names no measure.
    pub fn from_name(name: &str) -> Option<Self> {
        let built_in = NAMES.iter().find(|(_, known)| *known == name).map(|(measure, _)| *measure);
        built_in.or_else(|| ArrayString::from(name).ok().filter(|_| name != Metric::NoWorse.name()).map(Self::Own))
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Own(name) => name,
            _ => NAMES.iter().find(|(measure, _)| measure == self).map_or("", |(_, name)| name),
        }
    }

    pub fn is_quality(self) -> bool {
        Self::QUALITIES.contains(&self)
    }

    /// The other built-in ones run from 0 to 1.
    pub fn is_expense(self) -> bool {
        matches!(self, Self::Cost | Self::Latency)
    }

    /// Of a session's calls. Each is only ever an aim, and never a guardrail.
    pub fn is_failure_rate(self) -> bool {
        matches!(self, Self::TimeoutRate | Self::ErrorRate | Self::EmptyRate)
    }
}

impl fmt::Display for Measure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl From<Measure> for String {
    fn from(measure: Measure) -> Self {
        measure.name().to_owned()
    }
}

impl TryFrom<String> for Measure {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Self::from_name(&name).ok_or_else(|| format!("`{name}` is no measure"))
    }
}

/// A metric of the user's, as a rollout is judged by it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OwnMetric {
    pub measure: Measure,
    /// What its sums are stored under.
    pub id: u32,
    pub better: Better,
    /// A share of the control arm's mean. `None` unless it is a guardrail.
    pub margin: Option<f64>,
}

impl OwnMetric {
    pub fn all(config: &Config) -> Vec<Self> {
        let metric = |(name, settings): (&String, &MetricSettings)| {
            let margin = settings.guardrail.then_some(settings.margin.0);
            Some(Self {
                measure: Measure::from_name(name)?,
                id: config.metric_id(name)?,
                better: settings.better,
                margin,
            })
        };
        config.regularization.metrics.iter().filter_map(metric).collect()
    }
}
