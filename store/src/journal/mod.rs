//! The append-only record of decisions, rollouts, config versions and alerts.

mod alerts;
mod baselines;
mod blanks;
mod configs;
mod decisions;
mod learning;
mod rollouts;
mod tables;

use rrsi_model::named_enum;
use rrsi_model::time::Time;
use rusqlite::params;
use serde::Serialize;
use serde_json::Value;

pub use self::configs::Promotion;
pub use self::decisions::{PastDecision, Standing};
pub use self::tables::TABLES;
use crate::Result;
use crate::catalog::{Catalog, json};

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
pub struct Entry {
    pub entry: i64,
    pub written_at: Time,
    pub kind: EntryKind,
    pub subject: String,
    pub body: Value,
}

impl Catalog {
    /// Oldest first.
    pub fn entries_after(&self, entry: i64, limit: u32) -> Result<Vec<Entry>> {
        let query = "SELECT entry, written_at, json_quote(kind), subject, body FROM journal
                     WHERE entry > ? ORDER BY entry LIMIT ?";
        self.rows(query, params![entry, limit], |row| {
            let (entry, written_at) = (row.get(0)?, Time(row.get(1)?));
            Ok(Entry { entry, written_at, kind: json(row, 2)?, subject: row.get(3)?, body: json(row, 4)? })
        })
    }

    /// The last entry that was written before this time, or zero.
    pub fn last_entry_before(&self, time: Time) -> Result<i64> {
        let query = "SELECT entry FROM journal WHERE written_at < ? ORDER BY entry DESC LIMIT 1";
        Ok(self.one(query, [time.0], |row| Ok(row.get(0)?))?.unwrap_or(0))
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
        self.execute("INSERT INTO journal VALUES (NULL, ?, ?, ?, ?, ?, ?)", values)?;
        Ok(self.connection.last_insert_rowid())
    }

    fn latest<T: serde::de::DeserializeOwned>(&self, kind: EntryKind, subject: &str) -> Result<Option<Recorded<T>>> {
        let query = "SELECT entry, body FROM journal WHERE subject = ? AND kind = ? ORDER BY entry DESC LIMIT 1";
        self.one(query, [subject, kind.name()], recorded)
    }
}

/// From a row of `entry` and `body`.
pub(crate) fn recorded<T: serde::de::DeserializeOwned>(row: &rusqlite::Row<'_>) -> Result<Recorded<T>> {
    Ok(Recorded { entry: row.get(0)?, value: json(row, 1)? })
}
