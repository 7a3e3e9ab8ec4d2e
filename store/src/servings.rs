//! What sessions recalled, until it is known how they went.

use rrsi_model::memory::Serving;
use rrsi_model::time::{DAY, Time};
use rrsi_model::tuning::Judged;
use rusqlite::params;

use crate::Result;
use crate::catalog::Catalog;

/// The replay set of recall's settings.
const JUDGED_KEPT: u32 = 5000;

impl Catalog {
    /// A session that recalls the same again still counts once.
    pub fn record_servings(&self, servings: &[Serving], due_at: Time) -> Result<()> {
        let insert = |one: &Serving| {
            let Serving { session_id, memory, is_lesson, was_withheld, similarity, context, age_days, served_at } = one;
            self.execute(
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
        self.atomically(|| servings.iter().try_for_each(insert))
    }

    pub fn due_servings(&self, now: Time, limit: u32) -> Result<Vec<Serving>> {
        self.rows("SELECT * FROM servings WHERE due_at <= ? ORDER BY due_at LIMIT ?", [now.0, limit.into()], |row| {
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
    pub fn update_serving(&self, serving: &Serving, due_at: Option<Time>, was_useful: Option<bool>) -> Result<()> {
        self.execute(
            "UPDATE servings SET due_at = ?, was_useful = ? WHERE session_id = ? AND is_lesson = ? AND memory = ?",
            params![due_at.map(|time| time.0), was_useful, serving.session_id, serving.is_lesson, serving.memory],
        )
    }

    /// Of episodes.
    pub fn judged_servings(&self, since: Time) -> Result<Vec<Judged>> {
        let query = "SELECT similarity, context, age_days, was_useful FROM servings
                     WHERE due_at ISNULL AND served_at >= ? AND was_useful NOTNULL ORDER BY served_at DESC LIMIT ?";
        self.rows(query, [since.0, JUDGED_KEPT.into()], |row| {
            Ok(Judged { similarity: row.get(0)?, context: row.get(1)?, age_days: row.get(2)?, was_useful: row.get(3)? })
        })
    }

    pub fn prune_servings(&self, now: Time) -> Result<()> {
        self.execute(
            "DELETE FROM servings WHERE due_at ISNULL AND served_at < ? AND rowid NOT IN (
                 SELECT rowid FROM servings WHERE due_at ISNULL AND was_useful NOTNULL ORDER BY served_at DESC LIMIT ?
             )",
            [(now - DAY).0, JUDGED_KEPT.into()],
        )
    }
}
