//! The catalog's list of the files that count, and of those that wait to be deleted.

use rrsi_model::time::Time;
use rusqlite::params;

use super::Manifest;
use crate::catalog::json;
use crate::checksums::Checksums;
use crate::files::{FileEntry, FileKind};
use crate::{Result, StoreError};

impl Manifest<'_> {
    /// The files of one kind that have rows up to a commit, oldest first. A merged one may have later rows too.
    pub fn files(&self, kind: FileKind, up_to_commit: i64) -> Result<Vec<FileEntry>> {
        self.files_after(kind, -1, up_to_commit)
    }

    /// The commits from this one on hold at least so many rows of the kind, or all.
    pub fn first_commit_of_newest(&self, kind: FileKind, rows: usize) -> Result<i64> {
        let files = self.files(kind, i64::MAX)?;
        let newest = FileEntry::newest_holding(&files, rows, |file| file.rows);
        Ok(newest.iter().map(|file| file.first_commit).min().unwrap_or_default())
    }

    /// Only those that have rows after a commit.
    pub(crate) fn files_after(&self, kind: FileKind, after_commit: i64, up_to_commit: i64) -> Result<Vec<FileEntry>> {
        let query =
            "SELECT path, row_count, bytes, min_ts, max_ts, untimed, coverage, first_commit, last_commit, level,
                            summed, json_quote(tier), checksums
                     FROM files WHERE kind = ? AND last_commit > ? AND first_commit <= ?
                     ORDER BY last_commit, first_commit, level DESC, rowid";
        let files = self.db.rows(query, params![kind.name(), after_commit, up_to_commit], |row| {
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
                tier: json(row, 11)?,
                checksums: Checksums(row.get::<_, Vec<u8>>(12)?.into()),
            })
        })?;
        if files.iter().all(|file| file.can_be_read_at(up_to_commit)) {
            Ok(files)
        } else {
            Err(StoreError::Summed(up_to_commit))
        }
    }

    pub fn all_files(&self) -> Result<Vec<FileEntry>> {
        Ok(FileKind::ALL.iter().map(|kind| self.files(*kind, i64::MAX)).collect::<Result<Vec<_>>>()?.concat())
    }

    pub(crate) fn add_file(&self, file: &FileEntry) -> Result<()> {
        let coverage = serde_json::to_string(&file.coverage)?;
        let summed = serde_json::to_string(&file.summed)?;
        let FileEntry { path, first_commit, last_commit, level, rows, bytes, untimed, .. } = file;
        let kind = file.kind.name();
        let tier = file.tier.name();
        let checksums = &file.checksums.0[..];
        let min_ts = file.min_ts.0;
        let max_ts = file.max_ts.0;
        self.db.execute(
            "INSERT INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                path,
                kind,
                tier,
                first_commit,
                last_commit,
                level,
                summed,
                rows,
                bytes,
                min_ts,
                max_ts,
                untimed,
                coverage,
                checksums
            ],
        )
    }

    /// Rows that `by` lacks are counted, so that the totals can still be checked.
    pub(crate) fn replace_files(&self, inputs: &[FileEntry], by: Option<&FileEntry>) -> Result<()> {
        self.db.atomically(|| {
            self.strike_off(inputs)?;
            let removed = inputs.iter().map(|input| input.rows).sum::<i64>() - by.map_or(0, |by| by.rows);
            if by.is_none() || !inputs[0].kind.is_pane() {
                self.count_removed(inputs[0].kind, removed)?;
            }
            by.into_iter().try_for_each(|by| {
                // A file that only changes its tier keeps its path.
                self.db.execute("DELETE FROM discarded_files WHERE path = ?", [&by.path])?;
                self.add_file(by)
            })
        })
    }

    /// They no longer count, and are deleted once no query can be reading them. The caller is in a transaction.
    pub(crate) fn strike_off(&self, files: &[FileEntry]) -> Result<()> {
        files.iter().try_for_each(|file| self.db.execute("DELETE FROM files WHERE path = ?", [&file.path]))?;
        self.discard(files.iter().map(|file| &file.path), Time::now())
    }

    pub(crate) fn discard<'p>(&self, mut paths: impl Iterator<Item = &'p String>, at: Time) -> Result<()> {
        let insert = "INSERT OR REPLACE INTO discarded_files VALUES (?, ?)";
        self.db.atomically(|| paths.try_for_each(|path| self.db.execute(insert, params![path, at.0])))
    }

    pub(crate) fn discarded_before(&self, time: Time) -> Result<Vec<String>> {
        self.db.rows("SELECT path FROM discarded_files WHERE discarded_at < ?", [time.0], |row| Ok(row.get(0)?))
    }

    pub(crate) fn forget_discarded(&self, paths: &[String]) -> Result<()> {
        self.db.atomically(|| {
            paths.iter().try_for_each(|path| self.db.execute("DELETE FROM discarded_files WHERE path = ?", [path]))
        })
    }

    /// Each commit from this one on that a decision has seen, with the earliest `now()` that one had.
    pub(crate) fn pins_from(&self, commit: i64) -> Result<Vec<(i64, Time)>> {
        self.db.rows("SELECT * FROM pins WHERE commit_id >= ? ORDER BY commit_id", [commit], |row| {
            Ok((row.get(0)?, Time(row.get(1)?)))
        })
    }

    /// The rows that retention or a repair has removed.
    pub(crate) fn removed(&self, kind: FileKind) -> Result<i64> {
        self.db.note(&format!("removed:{kind}"))
    }

    pub(crate) fn count_removed(&self, kind: FileKind, rows: i64) -> Result<()> {
        if rows == 0 { Ok(()) } else { self.db.set_note(&format!("removed:{kind}"), self.removed(kind)? + rows) }
    }

    pub(crate) fn move_file(&self, from: &str, to: &str) -> Result<()> {
        self.db.execute("UPDATE files SET path = ? WHERE path = ?", [to, from])
    }
}
