//! What has changed since a subscriber last looked. One that is slow gets only the newest state
//! of a view's row, and every journal entry.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use anyhow::Result;
use rrsi_config::Stream;
use rrsi_control::summary::DecisionSummary;
use rrsi_decisions::alert::Alert;
use rrsi_judge::drift::Drift;
use rrsi_judge::rollout::Rollout;
use rrsi_model::money::Nanos;
use rrsi_model::pane::calls::{CallKey, Health};
use rrsi_model::pane::ledger::{LedgerKey, Spend};
use rrsi_model::pane::scores::ScoreKey;
use rrsi_model::pane::window::Period;
use rrsi_model::record::StepKind;
use rrsi_model::time::Time;
use rrsi_operators::SharedKey;
use rrsi_operators::live::{Live, Rows};
use rrsi_store::catalog::Catalog;
use rrsi_store::catalog::journal::{EntryKind, JournalEntry};
use serde_json::{Value, json};

const ENTRIES_AT_ONCE: u32 = 500;

pub struct StreamUpdate {
    pub stream: Stream,
    /// The columns that name a view's row, or the subject of a journal entry.
    pub key: Value,
    /// `None` for a row that is gone.
    pub value: Option<Value>,
    pub entry: Option<i64>,
}

fn merged(mut first: Value, second: Value) -> Value {
    if let (Some(fields), Value::Object(more)) = (first.as_object_mut(), second) {
        fields.extend(more);
    }
    first
}

/// A view as the subscriber knows it.
#[derive(Clone)]
struct Known<K, Row>(HashMap<K, Row>);

impl<K, Row> Default for Known<K, Row> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Clone + Hash + Eq, Row: Copy + PartialEq> Known<K, Row> {
    fn update(
        &mut self,
        stream: Stream,
        rows: &Rows<K, Row>,
        is_wanted: impl Fn(&K) -> bool,
        order: fn(&K, &K) -> std::cmp::Ordering,
        name: fn(&K) -> Value,
        figures: fn(&K, &Row) -> Value,
    ) -> Vec<StreamUpdate> {
        let mut changed: Vec<(K, Option<Row>)> = {
            let rows = rows.lock();
            let gone = self.0.keys().filter(|key| !rows.contains_key(key)).map(|key| (key.clone(), None));
            let new = rows
                .iter()
                .filter(|(key, row)| is_wanted(key) && self.0.get(key) != Some(row))
                .map(|(key, row)| (key.clone(), Some(*row)));
            gone.chain(new).collect()
        };
        changed.sort_by(|a, b| order(&a.0, &b.0));
        let mut apply = |(key, row): (K, Option<Row>)| {
            let change = StreamUpdate {
                stream,
                key: name(&key),
                value: row.map(|row| merged(name(&key), figures(&key, &row))),
                entry: None,
            };
            match row {
                Some(row) => self.0.insert(key, row),
                None => self.0.remove(&key),
            };
            change
        };
        changed.into_iter().map(&mut apply).collect()
    }
}

/// Starts out knowing no row.
#[derive(Clone, Default)]
pub struct ViewSubscription {
    seen: Option<(Weak<Live>, u64)>,
    tools: Known<(CallKey, Period), Health>,
    models: Known<(CallKey, Period), Health>,
    cost: Known<(Time, SharedKey<LedgerKey>), Spend>,
    drift: Known<ScoreKey, Drift>,
}

impl ViewSubscription {
    pub fn changes(&mut self, live: &Arc<Live>, streams: &BTreeSet<Stream>) -> Vec<StreamUpdate> {
        let revision = live.revision.load(Ordering::Acquire);
        let before = self.seen.replace((Arc::downgrade(live), revision));
        if before.is_some_and(|(views, seen)| seen == revision && views.as_ptr() == Arc::as_ptr(live)) {
            return Vec::new();
        }
        let of_stream = |stream: &Stream| match *stream {
            Stream::ToolHealth | Stream::ModelHealth => {
                let (known, kind) = match stream {
                    Stream::ToolHealth => (&mut self.tools, StepKind::Tool),
                    _ => (&mut self.models, StepKind::Model),
                };
                let name = |(key, period): &(CallKey, Period)| key.in_period(*period);
                let figures = |(key, period): &(CallKey, Period), health: &Health| health.row(key, *period);
                known.update(*stream, &live.health, |(key, _)| key.kind() == kind, Ord::cmp, name, figures)
            }
            Stream::CostLedger => self.cost.update(
                *stream,
                &live.cost_ledger,
                |_| true,
                |a, b| (a.0, &*a.1).cmp(&(b.0, &*b.1)),
                ledger_key,
                |_, spend| spend_figures(spend),
            ),
            Stream::Drift => {
                self.drift.update(*stream, &live.drift, |_| true, Ord::cmp, |key| json!(key), |_, drift| json!(drift))
            }
            _ => Vec::new(),
        };
        streams.iter().flat_map(of_stream).collect()
    }
}

fn ledger_key((day, key): &(Time, SharedKey<LedgerKey>)) -> Value {
    merged(json!({"day": day.utc().date_naive()}), json!(**key))
}

fn spend_figures(Spend { usage, cost, unpriced_steps }: &Spend) -> Value {
    json!({
        "steps": usage.steps, "input_tokens": usage.input_tokens, "cache_read_tokens": usage.cache_read_tokens,
        "cache_write_tokens": usage.cache_write_tokens, "output_tokens": usage.output_tokens,
        "cost_usd": cost.map(Nanos::dollars), "unpriced_steps": unpriced_steps,
    })
}

/// The next journal entries of these streams. Moves `after` past all that were looked at.
pub fn journal_changes(catalog: &Catalog, after: &mut i64, streams: &BTreeSet<Stream>) -> Result<Vec<StreamUpdate>> {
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
            changes.push(StreamUpdate { stream, key: subject.into(), value: Some(value), entry: Some(entry) });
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
fn alert_summary(Alert { kind, agent, subject, body, .. }: Alert) -> Value {
    json!({"kind": kind, "agent": agent, "subject": subject, "body": body})
}
