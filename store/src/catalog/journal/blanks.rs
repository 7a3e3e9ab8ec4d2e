//! The tools whose blank output has been found to be routine. Each entry has them all.

use rrsi_model::session::RoutineBlanks;
use rusqlite::params;

use super::{EntryKind, Journal};
use crate::Result;
use crate::catalog::json;

impl Journal<'_> {
    /// As they stood at this entry.
    pub fn routine_blanks(&self, up_to_entry: i64) -> Result<RoutineBlanks> {
        let query = "SELECT body FROM journal WHERE kind = ? AND entry <= ? ORDER BY entry DESC LIMIT 1";
        Ok(self
            .db
            .one(query, params![EntryKind::RoutineBlanks.name(), up_to_entry], |row| json(row, 0))?
            .unwrap_or_default())
    }

    pub fn record_routine_blanks(&self, tools: &RoutineBlanks) -> Result<()> {
        self.append(EntryKind::RoutineBlanks, "tools", None, None, tools).map(drop)
    }
}
