//! `otlp` in `harness_config.yaml`: what the conventions leave open.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::section;

const ANY_NAME: &str = "*";

section! {
    OtlpSettings {
        /// How long a span waits for the rest of its trace.
        wait_seconds: u32 = 30,
        /// The evaluations that score a session, each with its worst and best value. `*` is any other.
        scores: BTreeMap<String, ScoreRange> = [(ANY_NAME.into(), ScoreRange([0.0, 1.0]))].into(),
        /// Exception types that are no failure, beside the built-in ones.
        control_flow: Vec<String> = Vec::new(),
        tenant_attribute: Option<String> = None,
        capability_attribute: Option<String> = None,
    }
}

impl OtlpSettings {
    pub fn range_of(&self, evaluation: Option<&str>) -> Option<ScoreRange> {
        evaluation.and_then(|name| self.scores.get(name)).or(self.scores.get(ANY_NAME)).copied()
    }
}

/// The worst value, then the best.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "[f64; 2]")]
pub struct ScoreRange(pub [f64; 2]);

impl TryFrom<[f64; 2]> for ScoreRange {
    type Error = &'static str;
    fn try_from([worst, best]: [f64; 2]) -> Result<Self, Self::Error> {
        (best - worst)
            .is_normal()
            .then_some(Self([worst, best]))
            .ok_or("a range is the worst and the best value, which must differ")
    }
}

impl ScoreRange {
    /// From 0 to 1. `None` outside the range.
    pub fn share(self, value: f64) -> Option<f64> {
        let [worst, best] = self.0;
        Some((value - worst) / (best - worst)).filter(|share| (0.0..=1.0).contains(share)).map(f64::abs)
    }
}
