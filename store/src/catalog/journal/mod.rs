//! The append-only record of decisions, rollouts, config versions and alerts. Each row of its tables names its
//! entry, so any of them can be read as it stood when a decision was made.

mod alerts;
mod baselines;
mod blanks;
mod configs;
mod decisions;
mod learning;
mod rollouts;
mod settings;

use rrsi_model::named_enum;
use rrsi_model::time::Time;
use rusqlite::params;
use serde::Serialize;
use serde_json::Value;

use super::{Catalog, json};
use crate::Result;

pub use self::configs::Promotion;
pub use self::decisions::{PastDecision, Standing};

named_enum! {
    pub enum EntryKind {
        Decision = "decision",
        Rollout = "rollout",
        /// An agent's part of `task_config.yaml`.
        Declared = "declared",
        Promotion = "promotion",
        BaselineReset = "baseline_reset",
        Alert = "alert",
        Lesson = "lesson",
        Tuning = "tuning",
        Evaluator = "evaluator",
        RoutineBlanks = "routine_blanks",
    }
}

/// A value with the number of the entry that holds it.
#[derive(Clone, Debug, PartialEq)]
pub struct Recorded<T> {
    pub entry: i64,
    pub value: T,
}

#[derive(Clone, Debug)]
pub struct JournalEntry {
    pub entry: i64,
    pub written_at: Time,
    pub kind: EntryKind,
    pub subject: String,
    pub body: Value,
}

pub struct Journal<'c> {
    pub(super) db: &'c Catalog,
}

impl Journal<'_> {
    /// Oldest first.
    pub fn entries_after(&self, entry: i64, limit: u32) -> Result<Vec<JournalEntry>> {
        let query = "SELECT entry, written_at, json_quote(kind), subject, body FROM journal
                     WHERE entry > ? ORDER BY entry LIMIT ?";
        self.db.rows(query, params![entry, limit], |row| {
            let entry = row.get(0)?;
            let written_at = Time(row.get(1)?);
            Ok(JournalEntry { entry, written_at, kind: json(row, 2)?, subject: row.get(3)?, body: json(row, 4)? })
        })
    }

    /// The last entry that was written before this time, or zero.
    pub fn last_entry_before(&self, time: Time) -> Result<i64> {
        let query = "SELECT entry FROM journal WHERE written_at < ? ORDER BY entry DESC LIMIT 1";
        Ok(self.db.one(query, [time.0], |row| Ok(row.get(0)?))?.unwrap_or(0))
    }

    fn append(
        &self,
        kind: EntryKind,
        subject: &str,
        person: Option<&str>,
        config_id: Option<i64>,
        body: &impl Serialize,
    ) -> Result<i64> {
        let values = params![Time::now().0, kind.name(), subject, person, config_id, serde_json::to_string(body)?];
        self.db.execute("INSERT INTO journal VALUES (NULL, ?, ?, ?, ?, ?, ?)", values)?;
        Ok(self.db.connection.last_insert_rowid())
    }

    fn latest<T: serde::de::DeserializeOwned>(&self, kind: EntryKind, subject: &str) -> Result<Option<Recorded<T>>> {
        let query = "SELECT entry, body FROM journal WHERE subject = ? AND kind = ? ORDER BY entry DESC LIMIT 1";
        self.db.one(query, [subject, kind.name()], recorded)
    }
}

/// From a row of `entry` and `body`.
fn recorded<T: serde::de::DeserializeOwned>(row: &rusqlite::Row<'_>) -> Result<Recorded<T>> {
    Ok(Recorded { entry: row.get(0)?, value: json(row, 1)? })
}
