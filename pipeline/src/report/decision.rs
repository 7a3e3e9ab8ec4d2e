//! A decision as `propose` and `ingest` show it.

use rrsi_model::decision::{Decision, Outcome, Verdict};
use rrsi_model::suggestion::value_text;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::output::clip;

#[derive(Serialize)]
pub struct DecisionSummary {
    id: String,
    decision: Outcome,
    pub reason: String,
    agent: String,
    target_module: String,
    action: String,
    parameters: Map<String, Value>,
    old_values: Map<String, Value>,
    high_risk: bool,
    pub trigger: String,
    pub justification: String,
    cost_usd: f64,
    verdicts: Vec<Verdict>,
}

impl DecisionSummary {
    pub fn of(decision: &Decision) -> Self {
        let (candidate, suggestion) = (&decision.candidate, decision.candidate.suggestion.clone());
        let objections: Vec<_> =
            decision.objections().map(|verdict| format!("{}: {}", verdict.anchor, verdict.reason)).collect();
        Self {
            id: candidate.id.clone(),
            decision: decision.outcome,
            reason: if objections.is_empty() { "no anchor objects".into() } else { objections.join("; ") },
            agent: suggestion.agent,
            target_module: suggestion.target_module,
            action: suggestion.action,
            parameters: suggestion.parameters,
            old_values: candidate.old_values(),
            high_risk: candidate.high_risk,
            trigger: suggestion.trigger,
            justification: suggestion.justification,
            cost_usd: candidate.cost.dollars(),
            verdicts: decision.verdicts.clone(),
        }
    }

    pub fn headline(&self) -> String {
        let change = |(name, new): (&String, &Value)| match self.old_values.get(name).filter(|old| !old.is_null()) {
            Some(old) => format!("{name} {} → {}", value_text(old), value_text(new)),
            None => format!("{name} → {}", value_text(new)),
        };
        let changes: Vec<_> = self.parameters.iter().map(change).collect();
        let what = clip(&format!("{}/{}: {}", self.agent, self.target_module, changes.join(", ")), 100);
        format!(
            "{} {}  {what}{}",
            self.id,
            self.decision.name().to_uppercase(),
            if self.high_risk { "  (high risk)" } else { "" }
        )
    }
}
