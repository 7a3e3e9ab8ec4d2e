//! What must be remembered of a session to know its score and where that score counts.
//!
//! Merging only takes minima and maxima. So records may come in any order, and a summary may
//! be merged with an older copy of itself from history.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::Label;
use crate::batch::{Batch, Row};
use crate::pane::scores::{self, ScoreKey, Scores};
use crate::pane::{Pane, ScorePane};
use crate::record::{Arrival, DEFAULT_LABEL, LabelField};
use crate::time::Time;

/// Stable across builds, so it may be stored.
pub fn session_hash(session_id: &str) -> u64 {
    xxh3_64(session_id.as_bytes())
}

/// A label with the number of the step that gave it. The lowest-numbered step wins.
pub type FirstLabel = Option<(i64, Label)>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub agent: FirstLabel,
    pub capability: FirstLabel,
    pub model: FirstLabel,
    /// The time of the newest step. `None` while only a score has come.
    pub ended_at: Option<Time>,
    pub score: Option<Score>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Score {
    pub value: f64,
    /// `None` for a score record, which outranks any step.
    pub step_id: Option<i64>,
    pub ts: Time,
    pub arrival: Arrival,
}

impl Score {
    pub fn rank(&self, other: &Self) -> Ordering {
        let rank = |score: &Self| (score.step_id.is_none(), score.step_id, score.ts, score.arrival);
        rank(self).cmp(&rank(other))
    }
}

impl Session {
    #[inline]
    pub fn observe(&mut self, batch: &Batch, row: &Row) {
        let facts = &row.facts;
        if let Some(step_id) = facts.step_id {
            for (first, field) in [
                (&mut self.agent, LabelField::Agent),
                (&mut self.capability, LabelField::Capability),
                (&mut self.model, LabelField::Model),
            ] {
                if first.as_ref().is_none_or(|(known_step, _)| step_id <= *known_step) {
                    let is_named = |label: &&str| field == LabelField::Model || *label != DEFAULT_LABEL;
                    keep_first(first, step_id, batch.label(row, field).filter(is_named));
                }
            }
            self.ended_at = self.ended_at.max(Some(facts.ts));
        }
        self.offer(facts.eval_score.map(|value| Score {
            value,
            step_id: facts.step_id,
            ts: facts.ts,
            arrival: facts.arrival,
        }));
    }

    #[inline]
    pub fn merge(&mut self, other: &Self) {
        for (ours, theirs) in [
            (&mut self.agent, &other.agent),
            (&mut self.capability, &other.capability),
            (&mut self.model, &other.model),
        ] {
            if let Some((step_id, label)) = theirs {
                keep_first(ours, *step_id, Some(label));
            }
        }
        self.ended_at = self.ended_at.max(other.ended_at);
        self.offer(other.score);
    }

    #[inline]
    fn offer(&mut self, score: Option<Score>) {
        if score.is_some_and(|score| self.score.is_none_or(|known| known.rank(&score).is_le())) {
            self.score = score;
        }
    }

    /// What the session adds to the score panes, once it has both a step and a score.
    pub fn pane(&self) -> Option<ScorePane> {
        let (score, ended_at) = (self.score?, self.ended_at?);
        let label = |first: &FirstLabel| first.as_ref().map_or(DEFAULT_LABEL.into(), |(_, label)| label.clone());
        Some(Pane {
            key: ScoreKey { agent: label(&self.agent), capability: label(&self.capability) },
            start: ended_at.floor(scores::WIDTH),
            value: Scores::of(score.value),
        })
    }
}

#[inline]
pub(crate) fn keep_first(first: &mut FirstLabel, step_id: i64, label: Option<&str>) {
    if let Some(label) = label
        && first.as_ref().is_none_or(|(known_step, known)| (step_id, label) < (*known_step, known.as_str()))
    {
        *first = Some((step_id, label.into()));
    }
}
