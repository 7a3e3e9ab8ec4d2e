//! How far remembering and scoring have come.

use super::Memories;
use crate::Result;

impl Memories<'_> {
    /// Whether anyone has asked to recall something.
    pub fn is_recall_used(&self) -> Result<bool> {
        Ok(self.db.note("recall_used")? != 0)
    }

    pub fn set_recall_used(&self) -> Result<()> {
        self.db.set_note("recall_used", 1)
    }

    /// The last commit whose sessions this work has looked at.
    pub fn studied(&self, work: &str) -> Result<i64> {
        self.db.note(&format!("studied:{work}"))
    }

    pub fn set_studied(&self, work: &str, commit: i64) -> Result<()> {
        self.db.set_note(&format!("studied:{work}"), commit)
    }
}
