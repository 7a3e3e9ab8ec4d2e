//! What `verify` checks the files against.

use std::collections::BTreeMap;

use rrsi_model::time::Time;

use super::Manifest;
use crate::files::{FileEntry, FileKind};
use crate::{Result, StoreError};

/// What the catalog says, at one moment.
pub(crate) struct Claims {
    pub problems: Vec<String>,
    pub commit: i64,
    pub files: Vec<FileEntry>,
    pub discarded: Vec<String>,
    pub accepted: i64,
    pub kept_rejections: i64,
    pub removed: BTreeMap<FileKind, i64>,
}

impl Manifest<'_> {
    pub(crate) fn claims(&self) -> Result<Claims> {
        let _one_moment = self.db.connection.unchecked_transaction()?;
        let faults = "SELECT * FROM pragma_integrity_check WHERE integrity_check <> 'ok'
                      UNION ALL SELECT 'a row of ' || \"table\" || ' lacks its row of ' || parent FROM pragma_foreign_key_check
                      UNION ALL SELECT 'journal entry ' || entry || ' is not JSON' FROM journal WHERE NOT json_valid(body)";
        let sum = |query| Ok::<i64, StoreError>(self.db.connection.query_row(query, [], |row| row.get(0))?);
        Ok(Claims {
            problems: self
                .db
                .rows(faults, [], |row| Ok(format!("catalog.sqlite is damaged: {}", row.get::<_, String>(0)?)))?,
            commit: self.checkpoint()?.commit,
            files: self.all_files()?,
            discarded: self.discarded_before(Time::MAX)?,
            accepted: sum("SELECT coalesce(sum(accepted), 0) FROM commits")?,
            kept_rejections: sum("SELECT coalesce(sum(kept), 0) FROM rejection_counts")?,
            removed: FileKind::ALL.iter().map(|kind| Ok((*kind, self.removed(*kind)?))).collect::<Result<_>>()?,
        })
    }
}
