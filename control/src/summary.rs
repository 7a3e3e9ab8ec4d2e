//! A decision as commands, routes and events show it.

use rrsi_config::Scope;
use rrsi_decisions::decision::{Decision, Outcome, Verdict};
use rrsi_decisions::suggestion::Stage;
use rrsi_judge::rollout::Plan;
use rrsi_support::encoding::clip;
use serde::Serialize;
use serde_json::{Map, Value};

#[derive(Serialize, utoipa::ToSchema)]
#[schema(as = Decision)]
pub struct DecisionSummary {
    id: String,
    decision: Outcome,
    pub reason: String,
    stage: Stage,
    source: String,
    approved_by: Option<String>,
    #[serde(skip)]
    changes: String,
    agent: String,
    target_module: String,
    action: String,
    #[schema(value_type = Object)]
    parameters: Map<String, Value>,
    #[schema(value_type = Object)]
    old_values: Map<String, Value>,
    high_risk: bool,
    pub trigger: String,
    pub justification: String,
    cost_usd: f64,
    scope: Scope,
    /// Of its rollout, if quality stays as it is.
    expected_days: Option<f64>,
    plan: Option<Plan>,
    pub verdicts: Vec<Verdict>,
}

impl DecisionSummary {
    pub fn of(decision: &Decision) -> Self {
        let candidate = &decision.candidate;
        let suggestion = decision.candidate.suggestion.clone();
        Self {
            id: candidate.id.clone(),
            decision: decision.outcome,
            reason: decision.reason(),
            stage: candidate.stage,
            source: candidate.source.clone(),
            approved_by: candidate.approved_by.clone(),
            changes: candidate.changes_text(),
            agent: suggestion.agent,
            target_module: suggestion.target_module,
            action: suggestion.action,
            parameters: suggestion.parameters,
            old_values: candidate.old_values(),
            high_risk: candidate.high_risk,
            trigger: suggestion.trigger,
            justification: suggestion.justification,
            cost_usd: candidate.cost.dollars(),
            scope: suggestion.scope,
            expected_days: candidate.plan.and_then(|plan| plan.expected_days),
            plan: candidate.plan,
            verdicts: decision.verdicts.clone(),
        }
    }

    /// How long its rollout will take, if it may have one.
    pub fn outlook(&self) -> Option<String> {
        self.plan.filter(|_| self.decision != Outcome::Reject && self.stage == Stage::Proposal)?.describe()
    }

    pub fn headline(&self) -> String {
        let what = clip(&format!("{}/{}: {}", self.agent, self.target_module, self.changes), 100);
        format!(
            "{} {}  {what}{}",
            self.id,
            self.decision.name().to_uppercase(),
            if self.high_risk { "  (high risk)" } else { "" }
        )
    }
}
