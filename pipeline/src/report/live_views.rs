//! The dataflow's own views as the run left them.

use std::collections::BTreeMap;

use rrsi_judge::drift::Drift;
use rrsi_model::money::Nanos;
use rrsi_model::pane::calls::{CallKey, Health};
use rrsi_model::pane::scores::ScoreKey;
use rrsi_model::pane::window::Period;
use rrsi_model::record::StepKind;
use rrsi_operators::live::Live;
use serde::Serialize;
use serde_json::Value;

use super::CallSummary;

#[derive(Serialize)]
pub struct LiveViews {
    tool_health: Vec<Value>,
    model_health: Vec<Value>,
    #[serde(skip)]
    of_the_day: Vec<(CallKey, Health)>,
    pub drift: Vec<DriftRow>,
    /// In the UTC month of the newest step. `None` if no step of it is priced.
    pub month_cost_usd: Option<f64>,
}

#[derive(Serialize)]
pub struct DriftRow {
    #[serde(flatten)]
    pub key: ScoreKey,
    #[serde(flatten)]
    pub drift: Drift,
}

impl LiveViews {
    pub fn of(live: &Live) -> Self {
        let health = BTreeMap::from_iter(live.health());
        let rows = |kind| {
            health
                .iter()
                .filter(|((key, _), _)| key.kind() == kind)
                .map(|((key, period), health)| health.row(key, *period))
                .collect()
        };
        let of_the_day = health.iter().filter(|((_, period), _)| *period == Period::Day);
        let drift = BTreeMap::from_iter(live.drift.read().clone());
        let month_cost = live.cost_ledger.read().values().filter_map(|spend| spend.cost).reduce(|sum, cost| sum + cost);
        Self {
            tool_health: rows(StepKind::Tool),
            model_health: rows(StepKind::Model),
            of_the_day: of_the_day.map(|((key, _), health)| (key.clone(), *health)).collect(),
            drift: drift.into_iter().map(|(key, drift)| DriftRow { key, drift }).collect(),
            month_cost_usd: month_cost.map(Nanos::dollars),
        }
    }

    /// The slowest first.
    pub(super) fn calls_of_the_day(&self) -> Vec<CallSummary> {
        let summary = |(key, health): &(CallKey, Health)| CallSummary {
            agent: key.agent.to_string(),
            tool: key.tool.as_deref().map(str::to_owned),
            model: key.model.as_deref().map(str::to_owned),
            steps: health.steps,
            failures: health.failed_calls,
            p50_ms: health.p50_ms,
            p95_ms: health.p95_ms,
            p99_ms: health.p99_ms,
        };
        let mut tools: Vec<_> = self.of_the_day.iter().map(summary).collect();
        tools.sort_by(|a, b| b.p95_ms.unwrap_or(-1.0).total_cmp(&a.p95_ms.unwrap_or(-1.0)));
        tools
    }
}
