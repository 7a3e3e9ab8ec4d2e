//! What changed in a stretch of time, from the journal, for a person to audit. It has no logged text, so it can be mailed.

use std::collections::BTreeMap;
use std::fmt;

use rrsi_config::OWN_AGENT;
use rrsi_decisions::alert::{Alert, AlertKind};
use rrsi_decisions::decision::{Decision, Outcome};
use rrsi_decisions::query::Snapshot;
use rrsi_decisions::tuning::Tuning;
use rrsi_judge::rollout::Rollout;
use rrsi_memory::evaluator::Evaluator;
use rrsi_memory::lesson::{LessonState, LessonStatus};
use rrsi_model::text::one_line;
use rrsi_model::time::{DAY, Time};
use rrsi_store::Workspace;
use rrsi_store::catalog::Catalog;
use rrsi_store::catalog::journal::{EntryKind, JournalEntry, Promotion};
use serde::{Deserialize, Serialize};

use crate::Result;

const ENTRIES_AT_ONCE: u32 = 1000;
/// A mail lists this many of each part.
const LISTED: usize = 50;

#[derive(Serialize)]
pub struct Digest {
    pub since: Time,
    pub until: Time,
    /// How many suggestions were last decided so.
    pub decisions: BTreeMap<Outcome, usize>,
    pub changes: Vec<DigestItem>,
}

#[derive(Serialize)]
pub struct DigestItem {
    pub at: Time,
    pub part: &'static str,
    /// What `rrsi explain` takes, if anything.
    pub id: Option<String>,
    pub what: String,
}

pub fn digest(catalog: &Catalog, since: Time, until: Time) -> Result<Digest> {
    let mut after = catalog.journal().last_entry_before(since)?;
    let mut changes = Vec::new();
    let mut decided = BTreeMap::new();
    while let entries = catalog.journal().entries_after(after, ENTRIES_AT_ONCE)?
        && let Some(last) = entries.last().filter(|_| entries[0].written_at < until)
    {
        after = last.entry;
        for entry in entries.iter().filter(|entry| entry.written_at < until) {
            if entry.kind == EntryKind::Decision {
                decided.extend(
                    Decision::deserialize(&entry.body).map(|decision| (entry.subject.clone(), decision.outcome)),
                );
            }
            changes.extend(describe(catalog, entry).map(|(part, id, what)| DigestItem {
                at: entry.written_at,
                part,
                id,
                what,
            }));
        }
    }
    changes.sort_by_key(|change| change.part);
    let mut decisions = BTreeMap::new();
    decided.into_values().for_each(|outcome| *decisions.entry(outcome).or_default() += 1);
    Ok(Digest { since, until, decisions, changes })
}

fn describe(
    catalog: &Catalog,
    JournalEntry { kind, subject, body, .. }: &JournalEntry,
) -> Option<(&'static str, Option<String>, String)> {
    let changes_of = |id: &str| Some(catalog.journal().last_decision(id).ok()??.candidate.changes_text());
    let id = Some(subject.clone());
    match kind {
        EntryKind::Promotion => {
            let Promotion { config, suggestion_id, previous, reason, .. } = Promotion::deserialize(body).ok()?;
            let made_by = suggestion_id
                .as_deref()
                .and_then(changes_of)
                .map_or(String::new(), |changes| format!(", with {changes}"));
            let is_news = subject != OWN_AGENT && (previous.is_some() || reason != "declared");
            is_news.then(|| {
                (
                    "Configs that agents were given",
                    suggestion_id,
                    format!("{subject} got {}{made_by}: {reason}", config.version),
                )
            })
        }
        EntryKind::Rollout => {
            let Rollout { agent, phase, reason, .. } =
                Rollout::deserialize(body).ok().filter(|rollout| rollout.phase.has_failed())?;
            Some((
                "Changes that were tried and not kept",
                id,
                format!("{agent}, {}, is {}: {reason}", changes_of(subject)?, phase.status()),
            ))
        }
        EntryKind::Lesson => {
            let state = LessonState::deserialize(body).ok().filter(|state| state.status >= LessonStatus::Trial)?;
            let widened = state.widened_by.map_or(String::new(), |person| format!(", widened by {person}"));
            Some(("Lessons", id, format!("of {}{widened}: {}; {}", state.lesson.agent, state.status, state.reason)))
        }
        EntryKind::Tuning => {
            let Tuning { setting, old, new, status, reason, .. } = Tuning::deserialize(body).ok()?;
            Some(("Settings of rrsi itself", id, format!("{setting} {old} → {new}: {status}; {reason}")))
        }
        EntryKind::RoutineBlanks => None,
        EntryKind::Evaluator => {
            let quality = Evaluator::deserialize(body).ok()?.quality;
            Some((
                "Yardsticks",
                None,
                format!("a new evaluator has an AUC of {:.2} on {} sessions", quality.auc, quality.sessions),
            ))
        }
        EntryKind::BaselineReset => Some(("Yardsticks", None, format!("a baseline of {subject} was reset"))),
        EntryKind::Decision | EntryKind::Declared | EntryKind::Alert => None,
    }
}

impl Digest {
    pub fn text(&self, listed: usize) -> impl fmt::Display {
        let minute = |time: Time| time.utc().format("%F %H:%M");
        fmt::from_fn(move |out| {
            let decided =
                Vec::from_iter(self.decisions.iter().map(|(outcome, count)| format!("{count} {outcome}"))).join(", ");
            writeln!(
                out,
                "From {} to {} UTC. Decisions: {}.",
                minute(self.since),
                minute(self.until),
                if decided.is_empty() { "none" } else { &decided }
            )?;
            for part in self.changes.chunk_by(|a, b| a.part == b.part) {
                writeln!(out, "\n{}: {}", part[0].part, part.len())?;
                for DigestItem { at, id, what, .. } in part.iter().take(listed) {
                    writeln!(out, "  {}  {:<4} {}", minute(*at), id.as_deref().unwrap_or(""), one_line(what, 400))?;
                }
            }
            writeln!(
                out,
                "\n{}",
                if self.changes.is_empty() { "Nothing changed." } else { "`rrsi explain ID` tells why." }
            )
        })
    }
}

/// Once for each week from Monday to Monday, UTC, in which anything changed.
pub(crate) fn send_digest(workspace: &Workspace, snapshot: Snapshot) -> Result<()> {
    // Time starts on a Thursday.
    let monday = (snapshot.wall_now + 3 * DAY).floor(7 * DAY) - 3 * DAY;
    let kind = AlertKind::Digest;
    let week = (monday - 7 * DAY).utc().date_naive().to_string();
    if !workspace.config.harness.alerts.digest || workspace.catalog.journal().is_told(kind.name(), &week)? {
        return Ok(());
    }
    let digest = digest(&workspace.catalog, monday - 7 * DAY, monday)?;
    if digest.changes.is_empty() {
        return Ok(());
    }
    let alert = Alert::new(kind, None, &format!("what changed in the week of {week}"), digest.text(LISTED).to_string());
    Ok(workspace.catalog.journal().tell(kind.name(), &[week], &alert, snapshot.wall_now)?)
}
