//! The catalog's list of the files that count, and of those that merging has replaced.

use rrsi_model::time::Time;
use rusqlite::params;

use crate::catalog::{Catalog, json};
use crate::files::{FileEntry, FileKind};
use crate::{Result, StoreError};

impl Catalog {
    /// The files of one kind that have rows up to a commit, oldest first. A merged one may have later rows too.
    pub fn files(&self, kind: FileKind, up_to_commit: i64) -> Result<Vec<FileEntry>> {
        let query =
            "SELECT path, row_count, bytes, min_ts, max_ts, untimed, coverage, first_commit, last_commit, level, summed
                     FROM files WHERE kind = ? AND first_commit <= ? ORDER BY last_commit, level DESC, rowid";
        let files = self.rows(query, params![kind.name(), up_to_commit], |row| {
            Ok(FileEntry {
                kind,
                path: row.get(0)?,
                rows: row.get(1)?,
                bytes: row.get(2)?,
                min_ts: Time(row.get(3)?),
                max_ts: Time(row.get(4)?),
                untimed: row.get(5)?,
                coverage: json(row, 6)?,
                first_commit: row.get(7)?,
                last_commit: row.get(8)?,
                level: row.get(9)?,
                summed: json(row, 10)?,
            })
        })?;
        if files.iter().all(|file| file.can_be_read_at(up_to_commit)) {
            Ok(files)
        } else {
            Err(StoreError::Summed(up_to_commit))
        }
    }

    pub(crate) fn add_file(&self, file: &FileEntry) -> Result<()> {
        let (coverage, summed) = (serde_json::to_string(&file.coverage)?, serde_json::to_string(&file.summed)?);
        let FileEntry { path, kind, first_commit, last_commit, level, rows, bytes, min_ts, max_ts, untimed, .. } = file;
        self.execute(
            "INSERT INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                path,
                kind.name(),
                first_commit,
                last_commit,
                level,
                summed,
                rows,
                bytes,
                min_ts.0,
                max_ts.0,
                untimed,
                coverage
            ],
        )
    }

    pub(crate) fn replace_files(&self, inputs: &[FileEntry], merged: &FileEntry) -> Result<()> {
        self.atomically(|| {
            for input in inputs {
                self.execute("DELETE FROM files WHERE path = ?", [&input.path])?;
                self.execute("INSERT INTO replaced_files VALUES (?, ?)", params![input.path, Time::now().0])?;
            }
            self.add_file(merged)
        })
    }

    pub(crate) fn replaced_before(&self, time: Time) -> Result<Vec<String>> {
        self.rows("SELECT path FROM replaced_files WHERE replaced_at < ?", [time.0], |row| Ok(row.get(0)?))
    }

    pub(crate) fn forget_replaced(&self, paths: &[String]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        self.atomically(|| {
            paths.iter().try_for_each(|path| self.execute("DELETE FROM replaced_files WHERE path = ?", [path]))
        })
    }

    /// Each commit from this one on that a decision has seen, with the earliest `now()` that one had.
    pub(crate) fn pins_from(&self, commit: i64) -> Result<Vec<(i64, Time)>> {
        self.rows("SELECT * FROM pins WHERE commit_id >= ? ORDER BY commit_id", [commit], |row| {
            Ok((row.get(0)?, Time(row.get(1)?)))
        })
    }
}
