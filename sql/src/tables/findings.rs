//! `findings` and `comparisons`. The panes are streamed to [`rrsi_findings`], which does the work.

use std::collections::BTreeMap;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use rrsi_findings::{Callee, Finding, Search, Variant};
use rrsi_model::pane::window::Period;
use rrsi_model::record::ErrorKind;
use rrsi_model::time::Time;
use rrsi_store::columns::Columns;
use rrsi_store::files::FileKind;
use rrsi_store::files::panes::decode_packed;

use super::QueryContext;
use super::running_sums::{PaneSum, sum_anew};
use crate::statement::Literal;

const CALLEES: &str = include_str!("../../findings/callees.sql");
const EARLIER_CALLS: &str = "UNION ALL SELECT agent, non_production, tool, model, steps, 0 FROM panes WHERE start >= $since AND start < $day_since";

impl PaneSum for Search {
    type Basis = Time;
    const KINDS: &[FileKind] = &[FileKind::FailurePanes, FileKind::CohortPanes];

    fn new(since: &Time) -> Self {
        Self::new(*since)
    }

    fn since(since: &Time) -> Option<Time> {
        Some(*since)
    }

    fn add(&mut self, kind: FileKind, panes: &RecordBatch, now: Time) -> rrsi_store::Result<()> {
        match kind {
            FileKind::FailurePanes => decode_packed(panes)?.0.into_iter().for_each(|pane| self.add_failures(pane, now)),
            _ => decode_packed(panes)?.0.into_iter().for_each(|pane| self.population.add(pane)),
        }
        Ok(())
    }
}

fn day_since(context: &QueryContext<'_>) -> Time {
    Period::Day.range(context.query.snapshot.now).since
}

/// Only the last day is asked about again and again.
async fn search_since<T>(context: &QueryContext<'_>, since: Time, read: impl FnOnce(&mut Search) -> T) -> Result<T> {
    match since == day_since(context) {
        true => context.sums.findings.read(context, since, read).await,
        false => Ok(read(&mut sum_anew(context, &since).await?)),
    }
}

pub async fn compare_all(context: &QueryContext<'_>) -> Result<Vec<Variant>> {
    let since = context.query.snapshot.findings_since();
    search_since(context, since, |search| search.population.variants(context.standards())).await
}

/// A long log is judged whole, and its last day apart, so that it cannot dilute a new failure.
pub async fn find_all(context: &QueryContext<'_>) -> Result<Vec<Finding>> {
    let snapshot = context.query.snapshot;
    let day_since = day_since(context);
    let mut by_kind = BTreeMap::new();
    for finding in find_since(context, day_since).await? {
        by_kind.insert(finding.kind(), Finding { recent: true, ..finding });
    }
    if snapshot.findings_since() < day_since {
        for finding in find_since(context, snapshot.findings_since()).await? {
            let recent = by_kind.contains_key(&finding.kind());
            by_kind.insert(finding.kind(), Finding { recent, ..finding });
        }
    }
    let advised = |finding: Finding| Finding { next_step: finding.advise(&context.config.tasks), ..finding };
    let mut findings = Vec::from_iter(by_kind.into_values().map(advised));
    findings.sort_by(Finding::rank);
    Ok(findings)
}

async fn find_since(context: &QueryContext<'_>, since: Time) -> Result<Vec<Finding>> {
    let now = context.query.snapshot.now;
    let sql = CALLEES.replace("{earlier}", if since < day_since(context) { EARLIER_CALLS } else { "" });
    let callees: Vec<Callee> = context.rows(&sql, &[("since", Literal::Time(since))]).await?;
    let settings = &context.config.harness.reflector;
    search_since(context, since, |search| search.conclude(&callees, now, settings, context.standards())).await
}

pub fn encode_variants(variants: &[Variant]) -> RecordBatch {
    Columns::of(variants)
        .text("agent", |variant| variant.agent.as_str())
        .text("dimension", |variant| variant.dimension.as_str())
        .text("name", |variant| variant.name.as_str())
        .integer("sessions", |variant| variant.sessions)
        .number("score", |variant| variant.score)
        .number("success_rate", |variant| variant.success_rate)
        .number("success_vs_others", |variant| variant.success_vs_others)
        .number("failure_free_rate", |variant| variant.failure_free_rate)
        .number("cost_per_success_usd", |variant| variant.cost_per_success_usd)
        .finish()
}

pub fn encode(findings: &[Finding]) -> RecordBatch {
    Columns::of(findings)
        .text("agent", |finding| finding.agent.as_str())
        .text("tool", |finding| finding.tool.as_deref())
        .text("capability", |finding| finding.capability.as_deref())
        .text("model", |finding| finding.model.as_deref())
        .text("failure_class", |finding| finding.failure_class.name())
        .text("signature", |finding| finding.signature.as_deref())
        .integer("steps", |finding| finding.steps)
        .integer("sessions", |finding| finding.sessions)
        .number("share", |finding| finding.share)
        .number("share_without_outages", |finding| finding.share_without_outages)
        .time("since", |finding| finding.since)
        .time("last_seen", |finding| finding.last_seen)
        .flag("recent", |finding| finding.recent)
        .flag("transient", |finding| finding.transient)
        .text("example", |finding| finding.example.as_str())
        .text("example_session", |finding| finding.example_session.as_str())
        .text("next_step", |finding| finding.next_step.as_str())
        .text("error_kind", |finding| finding.error_kind.map(ErrorKind::name))
        .text("environment", |finding| finding.environment.as_deref())
        .flag("non_production", |finding| finding.non_production)
        .number("harm", |finding| finding.harm)
        .number("failed_sessions", |finding| finding.failed_sessions)
        .number("wasted_usd", |finding| finding.wasted_usd)
        .number("score", |finding| finding.score)
        .number("score_without", |finding| finding.score_without)
        .text("concentrated_in", |finding| finding.concentrated_in.as_deref())
        .text("comparison", |finding| finding.comparison.as_deref())
        .finish()
}

/// With when the reflector found them.
pub fn encode_last((found_at, findings): (Time, Vec<Finding>)) -> Result<RecordBatch> {
    let parts = [encode(&findings), Columns::of(&findings).time("found_at", |_| found_at).finish()];
    let columns = parts.iter().flat_map(|part| part.schema_ref().fields().iter().zip(part.columns()));
    Ok(RecordBatch::try_from_iter_with_nullable(columns.map(|(field, column)| (field.name(), column.clone(), true)))?)
}
