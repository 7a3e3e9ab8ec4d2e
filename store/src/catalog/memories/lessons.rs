//! The state of each lesson, as JSON.

use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Memories;
use crate::Result;
use crate::catalog::json;

impl Memories<'_> {
    pub fn put_lesson(&self, id: &str, state: &impl Serialize) -> Result<()> {
        let values = params![id, self.lessons_revision()? + 1, serde_json::to_string(state)?];
        self.db.execute("INSERT OR REPLACE INTO lessons VALUES (?, ?, ?)", values)
    }

    pub fn lesson<State: DeserializeOwned>(&self, id: &str) -> Result<Option<State>> {
        self.db.one("SELECT state FROM lessons WHERE id = ?", [id], |row| json(row, 0))
    }

    /// Oldest first.
    pub fn lessons<State: DeserializeOwned>(&self) -> Result<Vec<State>> {
        self.db.rows("SELECT state FROM lessons ORDER BY length(id), id", [], |row| json(row, 0))
    }

    /// Grows whenever a lesson is written.
    pub fn lessons_revision(&self) -> Result<i64> {
        Ok(self.db.connection.query_row("SELECT coalesce(max(revision), 0) FROM lessons", [], |row| row.get(0))?)
    }
}
