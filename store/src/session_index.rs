//! Which files hold a session, at eight bytes per stored summary.
//!
//! Every session that is not in memory must be looked for in history, and nearly all are new.
//! The index says so without reading a file.

use std::collections::BTreeSet;

use arrow_array::Int64Array;

use crate::Result;
use crate::columns::column;
use crate::files::FileEntry;
use crate::files::sessions::HASH_COLUMN;
use crate::objects::Objects;

/// An entry is the top of a session's hash over the number of a file.
const FILE_MASK: u64 = (1 << 24) - 1;

pub struct SessionIndex {
    budget: usize,
    /// The number of the oldest file in the index, and of the first that is not yet in it.
    first_file: usize,
    next_file: usize,
    /// Sorted runs, each under half the size of the one before.
    runs: Vec<Vec<u64>>,
}

impl SessionIndex {
    pub fn new(budget: usize) -> Self {
        Self { budget, first_file: 0, next_file: 0, runs: Vec::new() }
    }

    /// The files that may hold any of these sessions. `files` only ever grows.
    pub fn find<'f>(
        &mut self,
        hashes: &[u64],
        files: &'f [FileEntry],
        objects: &Objects,
    ) -> Result<Vec<&'f FileEntry>> {
        self.catch_up(files, objects)?;
        let mut numbers = BTreeSet::new();
        for run in &self.runs {
            for prefix in hashes.iter().map(|hash| hash & !FILE_MASK) {
                let matches = run[run.partition_point(|entry| *entry < prefix)..].iter();
                numbers
                    .extend(matches.take_while(|entry| *entry & !FILE_MASK == prefix).map(|entry| entry & FILE_MASK));
            }
        }
        Ok(numbers.into_iter().map(|number| &files[self.first_file + number as usize]).collect())
    }

    fn catch_up(&mut self, files: &[FileEntry], objects: &Objects) -> Result<()> {
        if self.next_file == files.len() {
            return Ok(());
        }
        let new_rows: usize = files[self.next_file..].iter().map(|file| file.rows as usize).sum();
        let rows = self.runs.iter().map(Vec::len).sum::<usize>() + new_rows;
        if rows > self.budget.saturating_add(self.budget / 4) || files.len() - self.first_file > FILE_MASK as usize {
            self.start_over(files);
        }
        let mut run = Vec::new();
        for (number, file) in files.iter().enumerate().skip(self.next_file) {
            objects.read(file, Some(&[HASH_COLUMN]), |batch| {
                let hashes = column::<Int64Array>(batch, HASH_COLUMN)?.values().iter();
                run.extend(hashes.map(|hash| *hash as u64 & !FILE_MASK | (number - self.first_file) as u64));
                Ok(())
            })?;
        }
        run.sort_unstable();
        while let Some(mut merged) = self.runs.pop_if(|last| last.len() <= 2 * run.len()) {
            merged.append(&mut run);
            // The stable sort merges the two sorted halves in one pass.
            merged.sort();
            run = merged;
        }
        self.runs.push(run);
        self.next_file = files.len();
        Ok(())
    }

    /// Keeps the newest files that fill the budget.
    fn start_over(&mut self, files: &[FileEntry]) {
        let kept = FileEntry::newest_holding(files, self.budget, |file| file.rows).len().min(FILE_MASK as usize / 2);
        let first_file = files.len() - kept;
        *self = Self { first_file, next_file: first_file, ..Self::new(self.budget) };
    }
}
