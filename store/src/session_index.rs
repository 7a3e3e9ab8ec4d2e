//! Which files hold a session, at eight bytes per stored summary.
//!
//! Every session that is not in memory must be looked for in history, and nearly all are new.
//! The index says so without reading a file.

use std::collections::BTreeMap;
use std::sync::Arc;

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
    /// By number: the last commit of the file as it was indexed, and the file that has its rows now.
    holders: Vec<(i64, Arc<FileEntry>)>,
    /// Sorted runs, each under half the size of the one before.
    runs: Vec<Vec<u64>>,
}

impl SessionIndex {
    pub fn new(budget: usize) -> Self {
        Self { budget, holders: Vec::new(), runs: Vec::new() }
    }

    /// The files that may hold any of these sessions.
    pub fn find(&self, hashes: &[u64]) -> Vec<Arc<FileEntry>> {
        let mut found = BTreeMap::new();
        for run in &self.runs {
            for prefix in hashes.iter().map(|hash| hash & !FILE_MASK) {
                let from_prefix = run[run.partition_point(|entry| *entry < prefix)..].iter();
                let matches = from_prefix.take_while(|entry| *entry & !FILE_MASK == prefix);
                found.extend(
                    matches.map(|entry| &self.holders[(entry & FILE_MASK) as usize].1).map(|file| (&file.path, file)),
                );
            }
        }
        found.into_values().cloned().collect()
    }

    /// Takes in the files of the commits since it last looked. `files` are all there are, oldest first.
    pub fn catch_up(&mut self, files: &[FileEntry], objects: &Objects) -> Result<()> {
        let indexed_to = self.holders.last().map_or(0, |(commit, _)| *commit);
        let mut new = &files[files.partition_point(|file| file.last_commit <= indexed_to)..];
        if new.is_empty() {
            return Ok(());
        }
        let rows =
            self.runs.iter().map(Vec::len).sum::<usize>() + new.iter().map(|file| file.rows as usize).sum::<usize>();
        if rows > self.budget.saturating_add(self.budget / 4) || self.holders.len() + new.len() > FILE_MASK as usize {
            let kept =
                FileEntry::newest_holding(files, self.budget, |file| file.rows).len().min(FILE_MASK as usize / 2);
            (*self, new) = (Self::new(self.budget), &files[files.len() - kept..]);
        }
        let mut run = Vec::new();
        for (number, file) in (self.holders.len() as u64..).zip(new) {
            objects.read(file, Some(&[HASH_COLUMN]), |batch| {
                let hashes = column::<Int64Array>(batch, HASH_COLUMN)?.values().iter();
                run.extend(hashes.map(|hash| *hash as u64 & !FILE_MASK | number));
                Ok(())
            })?;
        }
        self.holders.extend(new.iter().map(|file| (file.last_commit, Arc::new(file.clone()))));
        run.sort_unstable();
        while let Some(mut merged) = self.runs.pop_if(|last| last.len() <= 2 * run.len()) {
            merged.append(&mut run);
            // The stable sort merges the two sorted halves in one pass.
            merged.sort();
            run = merged;
        }
        self.runs.push(run);
        Ok(())
    }

    /// It must have caught up with `inputs`.
    pub fn redirect(&mut self, inputs: &[FileEntry], merged: &FileEntry) {
        let (first, merged) =
            (self.holders.partition_point(|(commit, _)| *commit < merged.first_commit), Arc::new(merged.clone()));
        for (_, holder) in self.holders[first..].iter_mut().take_while(|(commit, _)| *commit <= merged.last_commit) {
            if inputs.iter().any(|input| input.path == holder.path) {
                *holder = Arc::clone(&merged);
            }
        }
    }
}
