//! The journal as streams: decisions, rollouts, configs and alerts.

use std::collections::BTreeSet;

use anyhow::Result;
use rrsi_config::Stream;
use rrsi_control::summary::DecisionSummary;
use rrsi_decisions::alert::Alert;
use rrsi_judge::rollout::Rollout;
use rrsi_store::catalog::Catalog;
use rrsi_store::catalog::journal::{EntryKind, JournalEntry};
use serde_json::{Value, json};

const ENTRIES_AT_ONCE: u32 = 500;

pub struct JournalUpdate {
    pub stream: Stream,
    pub subject: String,
    pub value: Value,
    pub entry: i64,
}

pub fn merged(mut first: Value, second: Value) -> Value {
    if let (Some(fields), Value::Object(more)) = (first.as_object_mut(), second) {
        fields.extend(more);
    }
    first
}

/// The next journal entries of these streams. Moves `after` past all that were looked at.
pub fn journal_changes(catalog: &Catalog, after: &mut i64, streams: &BTreeSet<Stream>) -> Result<Vec<JournalUpdate>> {
    let mut changes = Vec::new();
    for JournalEntry { entry, written_at, kind, subject, body } in
        catalog.journal().entries_after(*after, ENTRIES_AT_ONCE)?
    {
        *after = entry;
        let (stream, body) = match kind {
            EntryKind::Decision => (Stream::Decisions, json!(DecisionSummary::of(&serde_json::from_value(body)?))),
            EntryKind::Rollout => (Stream::Rollouts, rollout_summary(serde_json::from_value(body)?)),
            EntryKind::Promotion => (Stream::Configs, body),
            EntryKind::Alert => (Stream::Alerts, alert_summary(serde_json::from_value(body)?)),
            EntryKind::Declared
            | EntryKind::BaselineReset
            | EntryKind::Lesson
            | EntryKind::Tuning
            | EntryKind::RoutineBlanks
            | EntryKind::Evaluator => continue,
        };
        if streams.contains(&stream) {
            let value = merged(json!({"entry": entry, "written_at": written_at}), body);
            changes.push(JournalUpdate { stream, subject, value, entry });
        }
    }
    Ok(changes)
}

fn rollout_summary(rollout: Rollout) -> Value {
    let arms = &rollout.evidence.overall;
    json!({
        "suggestion_id": rollout.suggestion_id, "agent": rollout.agent, "version": rollout.version,
        "status": rollout.phase.status(), "phase": rollout.phase, "share": rollout.share, "reason": rollout.reason,
        "by": rollout.by, "control_sessions": arms.control.sessions, "trial_sessions": arms.trial.sessions,
        "left_out_sessions": arms.left_out(), "sessions_needed": rollout.sessions_needed, "metrics": rollout.comparisons,
    })
}

/// Without the samples of an escalation.
fn alert_summary(Alert { kind, agent, subject, body, severity, resolves, .. }: Alert) -> Value {
    json!({"kind": kind, "agent": agent, "subject": subject, "body": body, "severity": severity, "resolves": resolves})
}
