//! The settings of rrsi that it may change itself. They are the parameters of an agent of their own,
//! so they have versions, meet the anchors and can be rolled back as any other. No anchor's threshold is among them.

use std::fmt;

use rrsi_config::{AgentConfig, Config, ConfigVersion, Harness, OWN_AGENT, Parameter, ParameterType};
use rrsi_model::named_enum;
use rrsi_model::time::Time;
use serde::{Deserialize, Serialize};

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
        let min = Some(default * min);
        let max = Some(default * max);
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
        self.status = status;
        self.reason = reason;
        self.ended_at = Some(now);
    }
}

/// A recalled episode that a session used with success, or called useless.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Judged {
    pub similarity: f64,
    pub context: f64,
    pub age_days: f64,
    pub was_useful: bool,
}

/// Lower is better in each.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Results {
    Repairs { cases: usize, rollouts_per_repair: f64, rolled_back_share: f64 },
    Recalls { cases: usize, useless_share: f64 },
}

impl Results {
    pub fn is_worse_than(self, before: Self) -> bool {
        let costs = |results| match results {
            Self::Repairs { rollouts_per_repair, rolled_back_share, .. } => [rollouts_per_repair, rolled_back_share],
            Self::Recalls { useless_share, .. } => [useless_share; 2],
        };
        costs(self).into_iter().zip(costs(before)).any(|(after, before)| after > before)
    }
}

impl fmt::Display for Results {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Repairs { cases, rollouts_per_repair, rolled_back_share } => {
                write!(
                    formatter,
                    "{rollouts_per_repair:.1} rollouts a repair in {cases} cases, {:.0}% of them with a rollback",
                    100.0 * rolled_back_share
                )
            }
            Self::Recalls { cases, useless_share } => {
                write!(formatter, "{:.0}% of {cases} recalled episodes useless", 100.0 * useless_share)
            }
        }
    }
}

/// The settings as the config has them, before any tuning.
pub fn configured_own(config: &Config) -> ConfigVersion {
    ConfigVersion::declared(OWN_AGENT, &declaration(&config.harness))
}
