//! What one process reports of its state to the others, or to its own next run.

use rrsi_findings::Finding;
use rrsi_model::time::Time;
use rusqlite::params;

use super::Mailbox;
use crate::Result;
use crate::catalog::json;

const CATCHING_UP: &str = "catching_up";
const SERVED_ENTRY: &str = "served_entry";
pub const FINDINGS_KEPT: usize = 500;

impl Mailbox<'_> {
    pub fn is_catching_up(&self) -> Result<bool> {
        Ok(self.db.note(CATCHING_UP)? != 0)
    }

    pub fn set_catching_up(&self, is_catching_up: bool) -> Result<()> {
        self.db.set_note(CATCHING_UP, is_catching_up.into())
    }

    /// The last journal entry that has been published there.
    pub fn published(&self, destination: &str) -> Result<i64> {
        self.db.note(&format!("published:{destination}"))
    }

    pub fn set_published(&self, destination: &str, entry: i64) -> Result<()> {
        self.db.set_note(&format!("published:{destination}"), entry)
    }

    /// The last journal entry that `serve` has taken into the config that it serves.
    pub fn served_entry(&self) -> Result<i64> {
        self.db.note(SERVED_ENTRY)
    }

    pub fn set_served_entry(&self, entry: i64) -> Result<()> {
        self.db.set_note(SERVED_ENTRY, entry)
    }

    /// They come by their harm, so those that are left out matter least.
    pub fn set_last_findings(&self, found_at: Time, findings: &[Finding]) -> Result<()> {
        let json = serde_json::to_string(&findings[..findings.len().min(FINDINGS_KEPT)])?;
        self.db.execute("INSERT OR REPLACE INTO last_findings VALUES (1, ?, ?)", params![found_at.0, json])
    }

    pub fn last_findings(&self) -> Result<(Time, Vec<Finding>)> {
        let last = self
            .db
            .one("SELECT found_at, findings FROM last_findings", [], |row| Ok((Time(row.get(0)?), json(row, 1)?)));
        Ok(last?.unwrap_or_default())
    }
}
