//! Works out what anchors need to know about a suggestion, whoever proposed it.

use rrsi_config::{Config, ConfigVersion, Effort, TIMEOUT_MS};
use rrsi_decisions::suggestion::{Candidate, Change, Stage, Suggestion};
use rrsi_model::money::Nanos;
use serde::{Deserialize, Serialize};

use crate::day_figures::DayFigures;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Proposal {
    pub suggestion: Suggestion,
    /// Who proposes it.
    pub source: String,
    /// What its template says that verifying it takes.
    pub effort: Option<Effort>,
}

impl Proposal {
    pub fn from_outside(suggestion: Suggestion, source: &str) -> Self {
        Self { suggestion, source: source.to_owned(), effort: None }
    }
}

/// `base` is the config that the agent runs now. The candidate has no id yet.
pub fn prepare(
    Proposal { mut suggestion, source, effort }: Proposal,
    base: Option<&ConfigVersion>,
    config: &Config,
    day: &DayFigures,
) -> Candidate {
    let figures = day.of(&suggestion.agent, &suggestion.target_module);
    if let Some(figures) = figures.filter(|_| suggestion.justification.is_empty()) {
        suggestion.justification = figures.justification();
    }
    let changes = suggestion.changes(config, base);
    let raises_limit_above = |p95_ms: f64, change: &Change| {
        let new = change.new.as_f64();
        change.parameter.ends_with(TIMEOUT_MS) && new > change.old_number() && new > Some(p95_ms)
    };
    let p95_ms = figures.and_then(|figures| figures.p95_ms);
    let high_risk = p95_ms.is_some_and(|p95_ms| changes.iter().any(|change| raises_limit_above(p95_ms, change)));

    let refinement = &config.regularization.refinement;
    let effort = effort.unwrap_or(refinement.default_effort);
    let cost = refinement.cost(&effort).max(Nanos::from_dollars(suggestion.estimated_cost_usd).unwrap_or_default());
    let base_version = base.map(|base| base.version.clone());
    let id = String::new();
    let stage = Stage::Proposal;
    let approved_by = None;
    Candidate {
        id,
        source,
        suggestion,
        finding: None,
        base_version,
        changes,
        high_risk,
        effort,
        cost,
        stage,
        approved_by,
        plan: None,
    }
}
