//! Works out what anchors need to know about a suggestion, whoever proposed it.

use rrsi_model::config::{AgentConfig, Config, ConfigVersion, Effort, TIMEOUT_MS};
use rrsi_model::money::Nanos;
use rrsi_model::suggestion::{Candidate, Change, Suggestion};

use crate::day_figures::DayFigures;

#[derive(Clone, Debug)]
pub struct Proposal {
    pub suggestion: Suggestion,
    /// Who proposes it.
    pub source: String,
    /// What its template says that verifying it takes.
    pub effort: Option<Effort>,
}

/// The config that the agent runs now; `None` if it is not declared.
pub fn current_version(agent: &str, config: &Config) -> Option<ConfigVersion> {
    config.tasks.agents.get(agent).map(|declared| ConfigVersion::declared(agent, declared))
}

pub fn version_after(suggestion: &Suggestion, config: &Config) -> ConfigVersion {
    let undeclared = || ConfigVersion::declared(&suggestion.agent, &AgentConfig::default());
    let base = current_version(&suggestion.agent, config).unwrap_or_else(undeclared);
    base.with_changes(&suggestion.target_module, &suggestion.parameters)
}

/// The candidate has no id yet.
pub fn prepare(Proposal { mut suggestion, source, effort }: Proposal, config: &Config, day: &DayFigures) -> Candidate {
    let figures = day.of(&suggestion.agent, &suggestion.target_module);
    if let Some(figures) = figures.filter(|_| suggestion.justification.is_empty()) {
        suggestion.justification = figures.justification();
    }
    let base = current_version(&suggestion.agent, config);
    let changes = suggestion.changes(config, base.as_ref());
    let raises_limit_above = |p95_ms: f64, change: &Change| {
        let new = change.new.as_f64();
        change.parameter.ends_with(TIMEOUT_MS) && new > change.old_number() && new > Some(p95_ms)
    };
    let p95_ms = figures.and_then(|figures| figures.p95_ms);
    let high_risk = p95_ms.is_some_and(|p95_ms| changes.iter().any(|change| raises_limit_above(p95_ms, change)));

    let refinement = &config.regularization.refinement;
    let effort = effort.unwrap_or(refinement.default_effort);
    let cost = refinement.cost(&effort).max(Nanos::from_dollars(suggestion.estimated_cost_usd).unwrap_or_default());
    let base_version = base.map(|base| base.version);
    Candidate { id: String::new(), source, suggestion, base_version, changes, high_risk, effort, cost }
}
