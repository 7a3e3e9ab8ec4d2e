//! `findings`: the kinds of failure that make a batch or a streak, by the sessions they touch.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use rrsi_model::finding::Finding;
use rrsi_model::pane::window::Period;
use rrsi_model::record::FailureClass;
use rrsi_model::time::Time;
use rrsi_store::columns::Columns;
use serde::Deserialize;

use crate::engine::Scope;
use crate::statement::Literal;

#[derive(Deserialize)]
struct Suspect {
    #[serde(flatten)]
    finding: Finding,
    most_in_a_session: u32,
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Streak {
    agent: String,
    tool: Option<String>,
    failure_class: FailureClass,
    signature: Option<String>,
}

/// A long log is judged whole, and its last day apart, so that it cannot dilute a new failure.
pub async fn find_all(scope: &Scope<'_>) -> Result<Vec<Finding>> {
    let snapshot = scope.query.snapshot;
    let day_since = Period::Day.range(snapshot.now).since;
    let recent = find_since(scope, day_since).await?.into_iter().map(|finding| Finding { recent: true, ..finding });
    let mut by_kind: BTreeMap<_, _> = recent.map(|finding| (finding.kind(), finding)).collect();
    if snapshot.findings_since() < day_since {
        for finding in find_since(scope, snapshot.findings_since()).await? {
            let kind = finding.kind();
            let recent = by_kind.contains_key(&kind);
            by_kind.insert(kind, Finding { recent, ..finding });
        }
    }
    let advised = |finding: Finding| Finding { next_step: finding.advise(&scope.config.tasks), ..finding };
    let mut findings: Vec<_> = by_kind.into_values().map(advised).collect();
    findings.sort_by_key(|finding| Reverse((finding.sessions, finding.steps)));
    Ok(findings)
}

async fn find_since(scope: &Scope<'_>, since: Time) -> Result<Vec<Finding>> {
    let settings = &scope.config.harness.reflector;
    let literals = [
        ("since", Literal::Time(since)),
        ("batch_steps", Literal::Json(settings.batch_steps.into())),
        ("streak_steps", Literal::Json(settings.streak_steps.get().into())),
        ("transient_pattern", Literal::Json(settings.transient_pattern.0.as_str().into())),
        ("low_score", Literal::Json(scope.config.harness.classes.low_score.0.into())),
    ];
    let (mut suspects, low_scores): (Vec<Suspect>, _) = futures::try_join!(
        scope.rows(include_str!("../../findings/failures.sql"), &literals),
        scope.rows(include_str!("../../findings/low_scores.sql"), &literals),
    )?;
    suspects.extend(low_scores);

    let (batches, mut others): (Vec<_>, Vec<_>) =
        suspects.into_iter().partition(|suspect| suspect.finding.is_batch(settings));
    others.retain(|suspect| suspect.most_in_a_session >= settings.streak_steps.get());
    // Only this needs the order of a session's calls, so it is asked only when it can matter.
    if !others.is_empty() {
        let streaks =
            BTreeSet::from_iter(scope.rows::<Streak>(include_str!("../../findings/streaks.sql"), &literals).await?);
        others.retain(|suspect| {
            let Finding { agent, tool, failure_class, signature, .. } = suspect.finding.clone();
            streaks.contains(&Streak { agent, tool, failure_class, signature })
        });
    }
    Ok(batches.into_iter().chain(others).map(|suspect| suspect.finding).collect())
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
        .finish()
}

/// With when the reflector found them.
pub fn encode_last((found_at, findings): (Time, Vec<Finding>)) -> Result<RecordBatch> {
    let parts = [encode(&findings), Columns::of(&findings).time("found_at", |_| found_at).finish()];
    let columns = parts.iter().flat_map(|part| part.schema_ref().fields().iter().zip(part.columns()));
    Ok(RecordBatch::try_from_iter_with_nullable(columns.map(|(field, column)| (field.name(), column.clone(), true)))?)
}
