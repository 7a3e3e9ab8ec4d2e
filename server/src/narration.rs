//! A line for each journal entry that changes something.

use std::collections::HashMap;

use rrsi_control::summary::DecisionSummary;
use rrsi_decisions::alert::Alert;
use rrsi_decisions::decision::Decision;
use rrsi_decisions::suggestion::Stage;
use rrsi_judge::rollout::{Phase, Rollout};
use rrsi_store::catalog::journal::{EntryKind, JournalEntry, Promotion};
use rrsi_support::encoding::printable;
use serde::Deserialize;

pub struct Narrator {
    /// Of the open rollouts, so that mere progress is passed over.
    phases: HashMap<String, Phase>,
}

impl Narrator {
    pub fn new(open: impl Iterator<Item = Rollout>) -> Self {
        Self { phases: open.map(|rollout| (rollout.suggestion_id, rollout.phase)).collect() }
    }

    pub fn tell(&mut self, JournalEntry { kind, subject, body, .. }: &JournalEntry) -> Option<String> {
        match kind {
            EntryKind::Decision => {
                let decision = Decision::deserialize(body).ok()?;
                let is_news = decision.candidate.stage == Stage::Proposal || !decision.outcome.goes_ahead();
                is_news.then(|| format!("{}; {}", DecisionSummary::of(&decision).headline(), decision.reason()))
            }
            EntryKind::Rollout => {
                let Rollout { phase, reason, .. } = Rollout::deserialize(body).ok()?;
                let before = if phase.is_open() {
                    self.phases.insert(subject.clone(), phase)
                } else {
                    self.phases.remove(subject)
                };
                (before != Some(phase) && !matches!(phase, Phase::Waiting | Phase::Kept))
                    .then(|| format!("{subject} {}: {reason}", phase.status()))
            }
            EntryKind::Promotion => {
                Some(format!("{subject} is served {}", Promotion::deserialize(body).ok()?.config.version))
            }
            EntryKind::Alert => Some(format!("alert: {}", Alert::deserialize(body).ok()?.subject)),
            EntryKind::BaselineReset => Some(format!("a baseline of {subject} was reset")),
            EntryKind::Lesson | EntryKind::Tuning => {
                let status = body["status"].as_str()?;
                let reason = body["reason"].as_str()?;
                (!matches!(status, "waiting" | "rejected"))
                    .then(|| format!("{subject} {status}: {}", printable(reason)))
            }
            EntryKind::Evaluator => Some("there is a new evaluator".into()),
            EntryKind::RoutineBlanks => Some("the list of tools whose blank output is routine has changed".into()),
            EntryKind::Declared => None,
        }
    }
}
