//! Reads all of history as of one commit, for a view that must be filled from it.

use std::ops::ControlFlow;

use arrow_array::{BooleanArray, Int64Array, RecordBatch};
use arrow_select::filter::filter_record_batch;
use foldhash::HashMap;
use rrsi_model::time::Time;

use crate::columns::column;
use crate::files::sessions::HASH_COLUMN;
use crate::files::{FileEntry, FileKind};
use crate::folder::Lock;
use crate::objects::Objects;
use crate::{Result, StoreError, Writer};

/// More summaries than this are read in several passes, each for a share of the sessions, which bounds memory.
const SUMMARIES_PER_PASS: i64 = 8_000_000;

pub struct Scan<'w> {
    objects: &'w Objects,
    files: Vec<FileEntry>,
    commit: i64,
    _held: Option<Lock>,
}

impl<'w> Scan<'w> {
    /// Of the files of this kind. None of them is deleted while it lasts.
    pub fn new(writer: &'w Writer, kind: FileKind, commit: i64) -> Result<Self> {
        let _held = writer.folder.hold_files()?;
        let files =
            writer.history.files.read()[&kind].iter().filter(|file| file.first_commit <= commit).cloned().collect();
        Ok(Self { objects: &writer.history.objects, files, commit, _held })
    }

    /// Leaves out the files whose rows are all older.
    pub fn since(mut self, time: Time) -> Self {
        self.files.retain(|file| file.max_ts >= time);
        self
    }

    /// Every record, or the last summary of every session, until `visit` has had enough.
    pub fn run(&self, columns: &[String], mut visit: impl FnMut(&RecordBatch) -> ControlFlow<()>) -> Result<()> {
        let mut columns = Vec::from_iter(columns.iter().map(String::as_str).chain(["commit_id"]));
        if self.files.first().is_none_or(|file| file.kind != FileKind::SessionSummaries) {
            return self.pass(&columns, |_, _, _| true, &mut visit).map(drop);
        }
        columns.push(HASH_COLUMN);
        let passes = (self.files.iter().map(|file| file.rows).sum::<i64>() / SUMMARIES_PER_PASS + 1) as u64;
        for pass in 0..passes {
            let last_commits = self.last_commits(|hash| hash as u64 % passes == pass)?;
            let is_last = |batch: &RecordBatch, row, commit| {
                let hashes = column::<Int64Array>(batch, HASH_COLUMN);
                hashes.is_ok_and(|hashes| last_commits.get(&hashes.value(row)) == Some(&commit))
            };
            if self.pass(&columns, is_last, &mut visit)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// By the hash of each session of a share.
    fn last_commits(&self, is_in_share: impl Fn(i64) -> bool) -> Result<HashMap<i64, i64>> {
        let mut last_commits = HashMap::default();
        for file in &self.files {
            self.objects.read(file, Some(&[HASH_COLUMN, "commit_id"]), |batch| {
                let [hashes, commits] = [HASH_COLUMN, "commit_id"].map(|name| column::<Int64Array>(batch, name));
                for (hash, commit) in hashes?.values().iter().zip(commits?.values()) {
                    if *commit <= self.commit && is_in_share(*hash) {
                        last_commits
                            .entry(*hash)
                            .and_modify(|last: &mut i64| *last = (*last).max(*commit))
                            .or_insert(*commit);
                    }
                }
                Ok(())
            })?;
        }
        Ok(last_commits)
    }

    /// `is_wanted` is asked with a batch, one of its rows, and that row's commit.
    fn pass(
        &self,
        columns: &[&str],
        is_wanted: impl Fn(&RecordBatch, usize, i64) -> bool,
        visit: &mut impl FnMut(&RecordBatch) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        for file in &self.files {
            for batch in self.objects.batches(file, Some(columns))? {
                let batch = batch?;
                let commits = column::<Int64Array>(&batch, "commit_id")?.values().iter().enumerate();
                let wanted = commits.map(|(row, commit)| *commit <= self.commit && is_wanted(&batch, row, *commit));
                let wanted = filter_record_batch(&batch, &BooleanArray::from_iter(wanted));
                if visit(&wanted.map_err(|cause| StoreError::in_file(&file.path, cause))?).is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}
