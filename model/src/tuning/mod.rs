//! The settings of rrsi that it may change itself. They are the parameters of an agent of their own,
//! so they have versions, meet the anchors and can be rolled back as any other. No anchor's threshold is among them.

mod replay;

use serde::{Deserialize, Serialize};

pub use self::replay::{Judged, Repair, ReplaySet, Results};
use crate::config::{AgentConfig, ConfigVersion, Harness, Parameter, ParameterType};
use crate::named_enum;
use crate::time::Time;

pub const OWN_AGENT: &str = "@rrsi";

named_enum! {
    pub enum Setting {
        TimeoutMultiplier = "timeout_multiplier",
        BackoffMultiplier = "backoff_multiplier",
        MinSimilarity = "min_similarity",
        HalfLifeDays = "half_life_days",
    }
}

impl Setting {
    pub fn module(self) -> &'static str {
        if self.template().is_some() { "reflector" } else { "recall" }
    }

    /// The one that uses it, and the parameter that this multiplies.
    pub fn template(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::TimeoutMultiplier => Some(("adjust_timeout", "timeout_ms")),
            Self::BackoffMultiplier => Some(("back_off", "retry_delay_ms")),
            Self::MinSimilarity | Self::HalfLifeDays => None,
        }
    }

    /// Its configured value, and how far from that it may be tuned. Similarity is never lowered.
    pub fn declared(self, settings: &Harness) -> Parameter {
        let (default, min, max) = match self {
            Self::TimeoutMultiplier => (settings.reflector.timeout_multiplier.0, 1.0, 2.0),
            Self::BackoffMultiplier => (settings.reflector.backoff_multiplier.0, 1.0, 4.0),
            Self::MinSimilarity => (settings.recall.min_similarity.0, 1.0, 1.5),
            Self::HalfLifeDays => (settings.recall.half_life_days.0, 0.25, 4.0),
        };
        let (min, max) = (Some(default * min), Some(default * max));
        Parameter { kind: ParameterType::Number, default: default.into(), min, max, choices: Vec::new() }
    }

    pub fn value_in(self, version: &ConfigVersion) -> f64 {
        version.value(self.module(), self.name()).and_then(serde_json::Value::as_f64).unwrap_or_default()
    }
}

pub fn declaration(settings: &Harness) -> AgentConfig {
    let mut own = AgentConfig::default();
    for setting in Setting::ALL {
        own.tools
            .entry(setting.module().into())
            .or_default()
            .parameters
            .insert(setting.to_string(), setting.declared(settings));
    }
    own
}

named_enum! {
    pub enum TuningStatus {
        Trial = "trial",
        Kept = "kept",
        Reverted = "reverted",
    }
}

/// A change of one setting, which is in force while it is on trial.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tuning {
    pub suggestion_id: String,
    pub setting: Setting,
    pub old: f64,
    pub new: f64,
    pub started_at: Time,
    pub ended_at: Option<Time>,
    pub before: Option<Results>,
    pub status: TuningStatus,
    pub reason: String,
}

impl Tuning {
    pub fn end(&mut self, status: TuningStatus, reason: String, now: Time) {
        (self.status, self.reason, self.ended_at) = (status, reason, Some(now));
    }
}
