//! The findings of the last reflection, so that showing them does not cost what finding them did.

use rrsi_model::finding::Finding;
use rrsi_model::time::Time;
use rusqlite::params;

use crate::Result;
use crate::catalog::{Catalog, json};

const KEPT: usize = 500;

impl Catalog {
    /// They come by their harm, so those that are left out matter least.
    pub fn set_last_findings(&self, found_at: Time, findings: &[Finding]) -> Result<()> {
        let json = serde_json::to_string(&findings[..findings.len().min(KEPT)])?;
        self.execute("INSERT OR REPLACE INTO last_findings VALUES (1, ?, ?)", params![found_at.0, json])
    }

    pub fn last_findings(&self) -> Result<(Time, Vec<Finding>)> {
        let last =
            self.one("SELECT found_at, findings FROM last_findings", [], |row| Ok((Time(row.get(0)?), json(row, 1)?)));
        Ok(last?.unwrap_or_default())
    }
}
