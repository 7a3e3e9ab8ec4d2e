//! A decision as commands, routes and events show it.

use anyhow::Result;
use rrsi_model::config::Scope;
use rrsi_model::decision::{Decision, Outcome, Verdict};
use rrsi_model::rollout::Plan;
use rrsi_model::suggestion::Stage;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::cli::Format;
use crate::output::{clip, columns, print, print_json, printable};

#[derive(Serialize, schemars::JsonSchema)]
#[schemars(rename = "Decision")]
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
    parameters: Map<String, Value>,
    old_values: Map<String, Value>,
    high_risk: bool,
    pub trigger: String,
    pub justification: String,
    cost_usd: f64,
    scope: Scope,
    /// Of its rollout, if quality stays as it is.
    expected_days: Option<f64>,
    plan: Option<Plan>,
    verdicts: Vec<Verdict>,
}

impl DecisionSummary {
    pub fn of(decision: &Decision) -> Self {
        let (candidate, suggestion) = (&decision.candidate, decision.candidate.suggestion.clone());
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

    pub fn print(&self, format: Format) -> Result<()> {
        let verdicts = verdict_table(&self.verdicts);
        let outlook = self.outlook().map(|outlook| outlook + "\n").unwrap_or_default();
        Ok(match format {
            Format::Json => print_json(self),
            Format::Text => print(&format!("{}\n{outlook}\n{verdicts}", self.headline())),
        }?)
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

pub fn verdict_table(verdicts: &[Verdict]) -> String {
    let row = |Verdict { anchor, outcome, reason, shadow, .. }: &Verdict| {
        vec![printable(anchor), format!("{outcome}{}", if *shadow { " (shadow)" } else { "" }), printable(reason)]
    };
    columns(&["anchor", "verdict", "reason"], verdicts.iter().map(row), usize::MAX)
}
