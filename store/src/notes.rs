//! Single numbers that one process leaves for another, or for its own next run.

use rusqlite::params;

use crate::Result;
use crate::catalog::Catalog;

const CATCHING_UP: &str = "catching_up";

impl Catalog {
    pub fn is_catching_up(&self) -> Result<bool> {
        Ok(self.note(CATCHING_UP)? != 0)
    }

    pub fn set_catching_up(&self, is_catching_up: bool) -> Result<()> {
        self.set_note(CATCHING_UP, is_catching_up.into())
    }

    /// The last journal entry that has been published there.
    pub fn published(&self, destination: &str) -> Result<i64> {
        self.note(&format!("published:{destination}"))
    }

    pub fn set_published(&self, destination: &str, entry: i64) -> Result<()> {
        self.set_note(&format!("published:{destination}"), entry)
    }

    fn note(&self, key: &str) -> Result<i64> {
        Ok(self.one("SELECT value FROM notes WHERE key = ?", [key], |row| Ok(row.get(0)?))?.unwrap_or(0))
    }

    fn set_note(&self, key: &str, value: i64) -> Result<()> {
        self.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", params![key, value])
    }
}
