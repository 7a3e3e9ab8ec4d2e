//! Single numbers that one process leaves for another, or for its own next run.

use rrsi_model::time::Time;
use rusqlite::params;

use crate::Result;
use crate::catalog::Catalog;
use crate::files::FileKind;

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

    /// Whether anyone has asked to recall something.
    pub fn is_recall_used(&self) -> Result<bool> {
        Ok(self.note("recall_used")? != 0)
    }

    pub fn set_recall_used(&self) -> Result<()> {
        self.set_note("recall_used", 1)
    }

    /// The last commit whose sessions this work has looked at.
    pub fn studied(&self, work: &str) -> Result<i64> {
        self.note(&format!("studied:{work}"))
    }

    pub fn set_studied(&self, work: &str, commit: i64) -> Result<()> {
        self.set_note(&format!("studied:{work}"), commit)
    }

    /// Random. A restored folder has a new one.
    pub(crate) fn folder_id(&self) -> Result<i64> {
        self.note("folder_id")
    }

    pub(crate) fn set_folder_id(&self, id: i64) -> Result<()> {
        self.set_note("folder_id", id)
    }

    /// The inode of the catalog that the locations belong to.
    pub(crate) fn owner(&self) -> Result<i64> {
        self.note("owner")
    }

    pub(crate) fn set_owner(&self, inode: i64) -> Result<()> {
        self.set_note("owner", inode)
    }

    /// A writer that was killed may have left a transaction that can be read and is not yet on disk.
    /// Writing another syncs it, before anything is deleted on its word.
    pub(crate) fn note_opening(&self) -> Result<()> {
        self.set_note("openings", self.note("openings")? + 1)
    }

    /// No record is older than 1970, so zero means that nothing has expired.
    pub(crate) fn expired_before(&self) -> Result<Time> {
        self.note("expired_before").map(Time)
    }

    pub(crate) fn set_expired_before(&self, time: Time) -> Result<()> {
        self.forget_before(time)?;
        self.set_note("expired_before", time.0)
    }

    /// The rows that retention or a repair has removed.
    pub(crate) fn removed(&self, kind: FileKind) -> Result<i64> {
        self.note(&format!("removed:{kind}"))
    }

    pub(crate) fn count_removed(&self, kind: FileKind, rows: i64) -> Result<()> {
        if rows == 0 { Ok(()) } else { self.set_note(&format!("removed:{kind}"), self.removed(kind)? + rows) }
    }

    pub(crate) fn folded_to(&self) -> Result<i64> {
        self.note("folded_to")
    }

    pub(crate) fn set_folded_to(&self, commit: i64) -> Result<()> {
        self.set_note("folded_to", commit)
    }

    fn note(&self, key: &str) -> Result<i64> {
        Ok(self.one("SELECT value FROM notes WHERE key = ?", [key], |row| Ok(row.get(0)?))?.unwrap_or(0))
    }

    fn set_note(&self, key: &str, value: i64) -> Result<()> {
        self.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", params![key, value])
    }
}
