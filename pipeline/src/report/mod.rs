//! What `ingest` reports. The struct is the JSON; [`text`] is the screenful.

mod decision;
mod live_views;
mod text;

use anyhow::Result;
use rrsi_control::Reflection;
use rrsi_model::finding::Finding;
use rrsi_model::intake::RejectionSummary;
use rrsi_model::query::Sql;
use rrsi_model::time::Time;
use rrsi_store::catalog::Catalog;
use serde::{Deserialize, Serialize};

pub use self::decision::DecisionSummary;
use self::live_views::LiveViews;
use crate::reading::Reading;
use crate::site::Site;

#[derive(Serialize)]
pub struct Report {
    /// Of this run.
    accepted: u64,
    duplicates: u64,
    rejected: u64,
    future_timestamps: u64,
    seconds: f64,
    sources: Vec<SourceSummary>,
    rejections: Vec<RejectionSummary>,
    /// What follows covers the last 24 hours, and back to the oldest step that was read.
    since: Time,
    now: Time,
    steps: i64,
    sessions: i64,
    findings: Vec<Finding>,
    tools: Vec<ToolSummary>,
    cost: Vec<CostSummary>,
    suggestions: Vec<DecisionSummary>,
    /// Made earlier, and still open or too recent to make again.
    standing_suggestions: Vec<DecisionSummary>,
    live: LiveViews,
    warnings: Vec<String>,
    #[serde(skip)]
    declares_agents: bool,
}

#[derive(Serialize)]
struct SourceSummary {
    source: String,
    accepted: u64,
    duplicates: u64,
    rejected: u64,
    error: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct ToolSummary {
    agent: String,
    tool: Option<String>,
    steps: i64,
    failures: i64,
    p50_ms: Option<f64>,
    p95_ms: Option<f64>,
    p99_ms: Option<f64>,
}

#[derive(Serialize, Deserialize)]
struct CostSummary {
    agent: String,
    model: Option<String>,
    cost_usd: Option<f64>,
    unpriced_steps: i64,
}

#[derive(Deserialize)]
struct SessionCount {
    sessions: i64,
}

impl Report {
    pub fn gather(
        site: &Site,
        reading: &Reading,
        reflection: Reflection,
        mut warnings: Vec<String>,
        sql: &mut impl Sql,
    ) -> Result<Self> {
        let snapshot = Catalog::open_to_read(&site.folder)?.snapshot()?;
        let total = reading.total();
        let mut rejections: Vec<_> = total.rejections.into_values().collect();
        rejections.sort_by_key(|summary| std::cmp::Reverse(summary.count));
        let sources = reading.sources.iter().map(|source| SourceSummary {
            source: source.name.clone(),
            accepted: source.tally.accepted,
            duplicates: source.tally.duplicates,
            rejected: source.tally.rejected,
            error: source.error.clone(),
        });
        let mut tools: Vec<ToolSummary> = sql.rows(include_str!("tools.sql"), snapshot)?;
        let steps = tools.iter().map(|tool| tool.steps).sum();
        tools.retain(|tool| tool.tool.is_some());
        let sessions: Vec<SessionCount> = sql.rows(include_str!("sessions.sql"), snapshot)?;
        warnings.extend(reflection.template_errors.iter().map(ToString::to_string));
        Ok(Self {
            accepted: total.accepted,
            duplicates: total.duplicates,
            rejected: total.rejected,
            future_timestamps: total.future_timestamps,
            seconds: reading.seconds,
            sources: sources.collect(),
            rejections,
            since: snapshot.findings_since(),
            now: snapshot.now,
            steps,
            sessions: sessions.iter().map(|count| count.sessions).sum(),
            findings: reflection.findings,
            tools,
            cost: sql.rows(include_str!("cost.sql"), snapshot)?,
            suggestions: reflection.decisions.iter().map(DecisionSummary::of).collect(),
            standing_suggestions: reflection.standing.iter().map(DecisionSummary::of).collect(),
            live: LiveViews::of(&reading.live),
            warnings,
            declares_agents: !site.config.tasks.agents.is_empty(),
        })
    }
}
