//! The last 24 hours of each tool and agent, from which suggestions are filled and justified.

use std::collections::BTreeSet;

use rrsi_config::AGENT_MODULE;
use rrsi_decisions::query::{Query, QueryError, Snapshot, Sql};
use rrsi_findings::Finding;
use serde::{Deserialize, Serialize};

const QUERY: &str = include_str!("day_figures.sql");
const STORED_CALLS: &str = "panes WHERE start >= $day_since AND NOT non_production AND ($agent = '' OR agent = $agent)";
const KEPT_CALLS: &str =
    "day_calls WHERE NOT non_production AND (array_has($agents, agent) OR array_has($tools, tool))";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CallFigures {
    pub agent: String,
    pub tool: Option<String>,
    /// Its `tool` is then empty.
    pub is_model: bool,
    pub calls: i64,
    pub failed_calls: i64,
    pub timeouts: i64,
    pub tool_errors: i64,
    pub empty_outputs: i64,
    pub model_errors: i64,
    pub truncated: i64,
    pub low_scores: i64,
    pub mean_ms: Option<f64>,
    pub p95_ms: Option<f64>,
    pub timed_out_median_ms: Option<f64>,
}

pub struct DayFigures(pub Vec<CallFigures>);

impl DayFigures {
    pub fn read(sql: &mut impl Sql, snapshot: Snapshot) -> Result<Self, QueryError> {
        Self::read_for("", sql, snapshot)
    }

    /// Quicker, where one agent's are enough.
    pub fn read_for(agent: &str, sql: &mut impl Sql, snapshot: Snapshot) -> Result<Self, QueryError> {
        sql.ask(&Query::new(QUERY.replace("{calls}", STORED_CALLS), snapshot).with("agent", agent))?
            .into_rows()
            .map(Self)
    }

    /// Only the figures [behind](Self::behind) these findings are whole. It is quick for a caller that asks again and again.
    pub fn read_behind(findings: &[&Finding], sql: &mut impl Sql, snapshot: Snapshot) -> Result<Self, QueryError> {
        let agents = findings.iter().filter(|finding| finding.tool.is_none()).map(|finding| &finding.agent);
        let query = Query::new(QUERY.replace("{calls}", KEPT_CALLS), snapshot)
            .with("agents", BTreeSet::from_iter(agents))
            .with("tools", BTreeSet::from_iter(findings.iter().filter_map(|finding| finding.tool.as_ref())));
        sql.ask(&query)?.into_rows().map(Self)
    }

    /// Those of the calls that the finding is about.
    pub fn behind(&self, finding: &Finding) -> Option<&CallFigures> {
        match finding.is_of_model_calls() {
            true => self.0.iter().find(|figures| figures.agent == finding.agent && figures.is_model),
            false => self.of(&finding.agent, finding.module()),
        }
    }

    pub fn of(&self, agent: &str, module: &str) -> Option<&CallFigures> {
        self.0
            .iter()
            .find(|figures| figures.agent == agent && figures.tool.as_deref().unwrap_or(AGENT_MODULE) == module)
    }
}

impl CallFigures {
    pub fn justification(&self) -> String {
        let subject =
            self.tool.as_ref().map_or_else(|| format!("steps of {}", self.agent), |tool| format!("calls of {tool}"));
        let times = self.mean_ms.zip(self.p95_ms).map_or_else(
            || "no durations are logged".to_owned(),
            |(mean, p95)| format!("mean {} ms, P95 {} ms", significant(mean, 3), significant(p95, 3)),
        );
        let rate = percent(self.failed_calls as f64 / self.calls as f64);
        format!("in 24 hours, {rate} of {} {subject} failed; {times}", self.calls)
    }
}

pub fn significant(number: f64, digits: usize) -> f64 {
    format!("{number:.*e}", digits.clamp(1, 17) - 1).parse().unwrap_or(number)
}

pub fn percent(share: f64) -> String {
    format!("{}%", significant(100.0 * share, 2))
}
