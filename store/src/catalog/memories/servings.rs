//! What sessions recalled, until it is known how they went.

use rrsi_decisions::tuning::Judged;
use rrsi_model::time::{DAY, Time};
use rusqlite::params;

use super::Memories;
use crate::Result;

/// The replay set of recall's settings.
const JUDGED_KEPT: u32 = 5000;

/// That a session recalled something, or would have but for its arm.
#[derive(Clone, Debug, PartialEq)]
pub struct Serving {
    pub session_id: String,
    /// A lesson's id, or an episode's session.
    pub memory: String,
    pub is_lesson: bool,
    pub was_withheld: bool,
    pub similarity: f64,
    pub context: f64,
    pub age_days: f64,
    pub served_at: Time,
}

impl Memories<'_> {
    /// A session that recalls the same again still counts once.
    pub fn record_servings(&self, servings: &[Serving], due_at: Time) -> Result<()> {
        let insert = |one: &Serving| {
            let Serving { session_id, memory, is_lesson, was_withheld, similarity, context, age_days, served_at } = one;
            self.db.execute(
                "INSERT OR IGNORE INTO servings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)",
                params![
                    session_id,
                    memory,
                    is_lesson,
                    was_withheld,
                    similarity,
                    context,
                    age_days,
                    served_at.0,
                    due_at.0
                ],
            )
        };
        self.db.atomically(|| servings.iter().try_for_each(insert))
    }

    pub fn due_servings(&self, now: Time, limit: u32) -> Result<Vec<Serving>> {
        self.db.rows("SELECT * FROM servings WHERE due_at <= ? ORDER BY due_at LIMIT ?", [now.0, limit.into()], |row| {
            Ok(Serving {
                session_id: row.get(0)?,
                memory: row.get(1)?,
                is_lesson: row.get(2)?,
                was_withheld: row.get(3)?,
                similarity: row.get(4)?,
                context: row.get(5)?,
                age_days: row.get(6)?,
                served_at: Time(row.get(7)?),
            })
        })
    }

    /// With no `due_at`, it is judged.
    pub fn set_serving_due(&self, serving: &Serving, due_at: Option<Time>) -> Result<()> {
        self.db.execute(
            "UPDATE servings SET due_at = ? WHERE session_id = ? AND is_lesson = ? AND memory = ?",
            params![due_at.map(|time| time.0), serving.session_id, serving.is_lesson, serving.memory],
        )
    }

    /// False if that was known.
    pub fn set_was_useful(&self, serving: &Serving, was_useful: bool) -> Result<bool> {
        let update = "UPDATE servings SET was_useful = ?1
                      WHERE session_id = ?2 AND is_lesson = ?3 AND memory = ?4 AND was_useful IS NOT ?1";
        let values = params![was_useful, serving.session_id, serving.is_lesson, serving.memory];
        Ok(self.db.connection.prepare_cached(update)?.execute(values)? > 0)
    }

    /// Of episodes only: a lesson's trial counts each session once.
    pub fn reopen_servings(&self, session_id: &str, now: Time) -> Result<()> {
        let update = "UPDATE servings SET due_at = ? WHERE session_id = ? AND is_lesson = 0 AND +due_at ISNULL";
        self.db.execute(update, params![now.0, session_id])
    }

    /// Of episodes.
    pub fn judged_servings(&self, since: Time) -> Result<Vec<Judged>> {
        let query = "SELECT similarity, context, age_days, was_useful FROM servings
                     WHERE due_at ISNULL AND served_at >= ? AND was_useful NOTNULL ORDER BY served_at DESC LIMIT ?";
        self.db.rows(query, [since.0, JUDGED_KEPT.into()], |row| {
            Ok(Judged { similarity: row.get(0)?, context: row.get(1)?, age_days: row.get(2)?, was_useful: row.get(3)? })
        })
    }

    pub fn prune_servings(&self, now: Time) -> Result<()> {
        self.db.execute(
            "DELETE FROM servings WHERE due_at ISNULL AND served_at < ? AND rowid NOT IN (
                 SELECT rowid FROM servings WHERE due_at ISNULL AND was_useful NOTNULL ORDER BY served_at DESC LIMIT ?
             )",
            [(now - DAY).0, JUDGED_KEPT.into()],
        )
    }
}
