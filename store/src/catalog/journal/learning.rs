//! Lessons, changes of rrsi's own settings, and evaluators.

use rrsi_decisions::tuning::Tuning;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{EntryKind, Journal, Recorded};
use crate::Result;
use crate::catalog::json;

const EVALUATOR: &str = "evaluator";

impl Journal<'_> {
    pub fn record_lesson(&self, id: &str, state: &impl Serialize, person: Option<&str>) -> Result<()> {
        self.append(EntryKind::Lesson, id, person, None, state).map(drop)
    }

    pub fn record_tuning(&self, tuning: &Tuning) -> Result<()> {
        self.append(EntryKind::Tuning, &tuning.suggestion_id, None, None, tuning).map(drop)
    }

    /// Each as it stands, oldest first.
    pub fn tunings(&self) -> Result<Vec<Tuning>> {
        let query = "SELECT body, max(entry) FROM journal WHERE kind = 'tuning' GROUP BY subject ORDER BY length(subject), subject";
        self.db.rows(query, [], |row| json(row, 0))
    }

    pub fn record_evaluator(&self, evaluator: &impl Serialize, person: &str) -> Result<()> {
        self.append(EntryKind::Evaluator, EVALUATOR, Some(person), None, evaluator).map(drop)
    }

    /// The one that was fitted last.
    pub fn evaluator<Evaluator: DeserializeOwned>(&self) -> Result<Option<Recorded<Evaluator>>> {
        self.latest(EntryKind::Evaluator, EVALUATOR)
    }
}
