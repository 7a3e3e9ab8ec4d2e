//! `findings` and `comparisons`. The rows are streamed to [`rrsi_findings`], which does the work.

use std::collections::{BTreeMap, BTreeSet};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use rrsi_findings::{Callee, Finding, Population, Search, SessionRow, Variant};
use rrsi_model::pane::window::Period;
use rrsi_model::record::{ErrorKind, FailureClass};
use rrsi_model::time::Time;
use rrsi_store::columns::Columns;
use rrsi_store::files::{records, sessions};
use serde::Deserialize;

use super::QueryContext;
use crate::statement::Literal;

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Streak {
    agent: String,
    tool: Option<String>,
    failure_class: FailureClass,
    signature: Option<String>,
    non_production: bool,
}

async fn scan_sessions(context: &QueryContext<'_>, mut visit: impl FnMut(&SessionRow<'_>)) -> Result<()> {
    let sql = format!(
        "SELECT \"{}\" FROM session_summaries WHERE ended_at >= $findings_since",
        sessions::row_columns().join("\", \"")
    );
    context.scan(&sql, &[], |batch| sessions::decode_rows(batch, &mut visit)).await
}

pub async fn compare_all(context: &QueryContext<'_>) -> Result<Vec<Variant>> {
    let mut population = Population::default();
    scan_sessions(context, |row| population.add(row, context.standards())).await?;
    Ok(population.variants())
}

/// A long log is judged whole, and its last day apart, so that it cannot dilute a new failure.
pub async fn find_all(context: &QueryContext<'_>) -> Result<Vec<Finding>> {
    let snapshot = context.query.snapshot;
    let standards = context.standards();
    let day_since = Period::Day.range(snapshot.now).since;
    let starts = BTreeSet::from([day_since, snapshot.findings_since()]).into_iter().rev();
    let mut searches =
        Vec::from_iter(starts.map(|since| Search::new(since, &context.config.harness.reflector, standards)));
    scan_sessions(context, |row| {
        searches
            .iter_mut()
            .filter(|search| row.ended_at >= search.since())
            .for_each(|search| search.population.add(row, standards));
    })
    .await?;
    context
        .scan("SELECT * FROM failed_calls WHERE ts >= $findings_since", &[], |batch| {
            records::decode_failures(batch, |call| {
                searches.iter_mut().filter(|search| call.ts >= search.since()).for_each(|search| search.add(call));
            })
        })
        .await?;

    let mut by_kind = BTreeMap::new();
    for search in searches {
        let is_of_day = search.since() == day_since;
        for finding in conclude(context, search).await? {
            let kind = finding.kind();
            let next_step = finding.advise(&context.config.tasks);
            let recent = is_of_day || by_kind.contains_key(&kind);
            by_kind.insert(kind, Finding { recent, next_step, ..finding });
        }
    }
    let mut findings = Vec::from_iter(by_kind.into_values());
    findings.sort_by(Finding::rank);
    Ok(findings)
}

async fn conclude(context: &QueryContext<'_>, search: Search<'_>) -> Result<Vec<Finding>> {
    let streak_steps = context.config.harness.reflector.streak_steps.get();
    let literals = [("since", Literal::Time(search.since())), ("streak_steps", Literal::Json(streak_steps.into()))];
    let callees: Vec<Callee> = context.rows(include_str!("../../findings/callees.sql"), &literals).await?;
    let mut suspects = search.finish(&callees);
    // Only this needs the order of a session's calls, so it is asked only when it can matter.
    if suspects.iter().any(|suspect| !suspect.is_batch) {
        let streaks =
            BTreeSet::from_iter(context.rows::<Streak>(include_str!("../../findings/streaks.sql"), &literals).await?);
        suspects.retain(|suspect| {
            let Finding { agent, tool, failure_class, signature, non_production, .. } = suspect.finding.clone();
            suspect.is_batch || streaks.contains(&Streak { agent, tool, failure_class, signature, non_production })
        });
    }
    Ok(suspects.into_iter().map(|suspect| suspect.finding).collect())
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
