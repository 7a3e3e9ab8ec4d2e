//! `templates/*.yaml`: how a finding becomes a suggestion.

use std::collections::BTreeMap;

use rrsi_model::named_enum;
use rrsi_model::record::FailureClass;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Effort;

/// The file's name is the suggestion's `action`. A finding about a tool changes that tool;
/// one about low scores changes the agent.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Template {
    pub failure_class: FailureClass,
    /// An expression; the template applies only if it is true.
    pub when: Option<String>,
    /// An expression for each new value. The template applies only if all are declared.
    pub parameters: BTreeMap<String, String>,
    pub trigger: String,
    pub expected_gain: String,
    pub risk: String,
    pub verification: Metric,
    #[serde(default)]
    pub budget: Budget,
    pub effort: Option<Effort>,
}

named_enum! {
    /// What a rollout must show to have improved.
    pub enum Metric {
        TimeoutRate = "timeout_rate",
        ErrorRate = "error_rate",
        EmptyRate = "empty_rate",
        Score = "score",
        Cost = "cost",
        Latency = "latency",
        /// Nothing has to improve. Every guardrail must still be proven within its margin.
        NoWorse = "no_worse",
    }
}

named_enum! {
    #[derive(Default)]
    pub enum Budget {
        #[default]
        Optimization = "optimization",
        Defense = "defense",
    }
}
