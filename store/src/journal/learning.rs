//! Lessons, changes of rrsi's own settings, and evaluators.

use rrsi_model::evaluator::Evaluator;
use rrsi_model::lesson::LessonState;
use rrsi_model::tuning::Tuning;
use rusqlite::params;

use super::{EntryKind, Recorded};
use crate::Result;
use crate::catalog::{Catalog, json};

const EVALUATOR: &str = "evaluator";

impl Catalog {
    /// The journal gets an entry only for a new status or scope.
    pub fn record_lesson(&self, state: &LessonState, person: Option<&str>) -> Result<()> {
        self.atomically(|| {
            if self
                .lesson(&state.id)?
                .is_none_or(|old| (old.status, &old.widened_by) != (state.status, &state.widened_by))
            {
                self.append(EntryKind::Lesson, &state.id, person, None, state)?;
            }
            let values = params![state.id, self.lessons_revision()? + 1, serde_json::to_string(state)?];
            self.execute("INSERT OR REPLACE INTO lessons VALUES (?, ?, ?)", values)
        })
    }

    pub fn lesson(&self, id: &str) -> Result<Option<LessonState>> {
        self.one("SELECT state FROM lessons WHERE id = ?", [id], |row| json(row, 0))
    }

    /// Oldest first.
    pub fn lessons(&self) -> Result<Vec<LessonState>> {
        self.rows("SELECT state FROM lessons ORDER BY length(id), id", [], |row| json(row, 0))
    }

    /// Grows whenever a lesson is written.
    pub fn lessons_revision(&self) -> Result<i64> {
        Ok(self.connection.query_row("SELECT coalesce(max(revision), 0) FROM lessons", [], |row| row.get(0))?)
    }

    pub fn record_tuning(&self, tuning: &Tuning) -> Result<()> {
        self.append(EntryKind::Tuning, &tuning.suggestion_id, None, None, tuning).map(drop)
    }

    /// Each as it stands, oldest first.
    pub fn tunings(&self) -> Result<Vec<Tuning>> {
        let query = "SELECT body, max(entry) FROM journal WHERE kind = 'tuning' GROUP BY subject ORDER BY length(subject), subject";
        self.rows(query, [], |row| json(row, 0))
    }

    pub fn record_evaluator(&self, evaluator: &Evaluator, person: &str) -> Result<()> {
        self.append(EntryKind::Evaluator, EVALUATOR, Some(person), None, evaluator).map(drop)
    }

    /// The one that was fitted last.
    pub fn evaluator(&self) -> Result<Option<Recorded<Evaluator>>> {
        self.latest(EntryKind::Evaluator, EVALUATOR)
    }
}
