//! What `ingest` reports. The struct is the JSON; [`text`] is the screenful.

mod decision;
mod findings;
mod live_views;
mod text;

use anyhow::Result;
use rrsi_control::reflector::Reflection;
use rrsi_control::summary::DecisionSummary;
use rrsi_decisions::query::{Snapshot, Sql};
use rrsi_findings::{Finding, Variant};
use rrsi_model::intake::RejectionSummary;
use rrsi_model::pane::window::Period;
use rrsi_model::time::Time;
use rrsi_operators::live::Live;
use rrsi_server::AppContext;
use rrsi_sql::spend::{Dimension, spend_by};
use rrsi_store::catalog::Catalog;
use serde::{Deserialize, Serialize};

use self::live_views::LiveViews;
use crate::reading::IngestRun;

pub use self::decision::{print_decision, verdict_table};

#[derive(Serialize)]
pub struct Report {
    /// Of this run.
    accepted: u64,
    duplicates: u64,
    rejected: u64,
    /// Spans and log records that are no agent work.
    skipped: u64,
    future_timestamps: u64,
    seconds: f64,
    processes: usize,
    bytes_exchanged: u64,
    sources: Vec<SourceSummary>,
    rejections: Vec<RejectionSummary>,
    /// What follows covers the last 24 hours, and back to the oldest step that was read.
    since: Time,
    now: Time,
    steps: i64,
    sessions: i64,
    findings: Vec<Finding>,
    tools: Vec<CallSummary>,
    models: Vec<CallSummary>,
    comparisons: Vec<Variant>,
    cost: Vec<CostSummary>,
    suggestions: Vec<DecisionSummary>,
    /// Made earlier, and still open or too recent to make again.
    standing_suggestions: Vec<DecisionSummary>,
    /// Drafted in this run.
    lessons: Vec<DecisionSummary>,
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
    /// If most of its records were rejected.
    advice: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct CallSummary {
    agent: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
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

#[derive(Default, Deserialize)]
struct Totals {
    steps: i64,
    sessions: i64,
}

/// What the report needs from history. It does not depend on reflection, so it can be read meanwhile.
pub struct Overview {
    snapshot: Snapshot,
    totals: Totals,
    calls: Vec<CallSummary>,
    comparisons: Vec<Variant>,
    cost: Vec<CostSummary>,
    live: LiveViews,
}

impl Overview {
    pub fn read(context: &AppContext, live: &Live) -> Result<Self> {
        let mut sql = context.query_runner();
        let snapshot = Catalog::open_to_read(&context.folder)?.snapshot()?;
        let live = LiveViews::of(live);
        let calls = match snapshot.findings_since() == Period::Day.range(snapshot.now).since {
            true => live.calls_of_the_day(),
            false => sql.rows(include_str!("calls.sql"), snapshot)?,
        };
        let totals = sql.rows(include_str!("totals.sql"), snapshot)?.pop().unwrap_or_default();
        let spend = spend_by(&[Dimension::Agent, Dimension::Model], "start >= date_trunc('day', $findings_since)");
        let cost = format!(
            "SELECT * FROM ({spend}) WHERE priced_steps + unpriced_steps > 0 ORDER BY cost_usd DESC NULLS LAST, agent, model"
        );
        let comparisons = sql.rows("SELECT * FROM comparisons", snapshot)?;
        Ok(Self { snapshot, totals, calls, comparisons, cost: sql.rows(&cost, snapshot)?, live })
    }
}

impl Report {
    pub fn new(
        context: &AppContext,
        reading: &IngestRun,
        overview: Overview,
        reflection: Reflection,
        mut warnings: Vec<String>,
    ) -> Self {
        let Overview { snapshot, totals, calls, comparisons, cost, live } = overview;
        let total = reading.total();
        let (tools, models) = calls.into_iter().partition(|summary| summary.tool.is_some());
        let mut rejections: Vec<_> = total.rejections.into_values().collect();
        rejections.sort_by_key(|summary| std::cmp::Reverse(summary.count));
        let sources = reading.sources.iter().map(|source| SourceSummary {
            source: source.name.clone(),
            accepted: source.tally.accepted,
            duplicates: source.tally.duplicates,
            rejected: source.tally.rejected,
            error: source.error.clone(),
            advice: rrsi_formats::mapping::advice(&source.tally),
        });
        warnings.extend(reflection.template_errors.iter().map(ToString::to_string));
        warnings.extend(reflection.drafting_error.iter().map(|error| format!("no lesson was drafted: {error}")));
        Self {
            accepted: total.accepted,
            duplicates: total.duplicates,
            rejected: total.rejected,
            skipped: total.skipped,
            future_timestamps: total.future_timestamps,
            seconds: reading.seconds,
            processes: reading.processes,
            bytes_exchanged: reading.bytes_exchanged,
            sources: sources.collect(),
            rejections,
            since: snapshot.findings_since(),
            now: snapshot.now,
            steps: totals.steps,
            sessions: totals.sessions,
            findings: reflection.findings,
            tools,
            models,
            comparisons,
            cost,
            suggestions: reflection.decisions.iter().map(DecisionSummary::of).collect(),
            standing_suggestions: reflection.standing.iter().map(DecisionSummary::of).collect(),
            lessons: reflection.lessons.iter().map(DecisionSummary::of).collect(),
            live,
            warnings,
            declares_agents: !context.config.tasks.agents.is_empty(),
        }
    }
}
