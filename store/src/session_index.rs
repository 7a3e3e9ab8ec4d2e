//! Which files hold a session, at eight bytes per stored summary.
//!
//! Every session that is not in memory must be looked for in history, and nearly all are new.
//! The index says so without reading a file.

use std::collections::{BTreeMap, BTreeSet};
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
    /// By number: the last commit of the file as it was indexed, and the file that has its rows now, if any.
    holders: Vec<(i64, Option<Arc<FileEntry>>)>,
    /// Sorted runs, each under half the size of the one before.
    runs: Vec<Run>,
}

struct Run {
    entries: Vec<u64>,
    /// Hashes are spread evenly, so a table of where each range starts saves the cache misses of a search.
    starts: Vec<usize>,
}

impl Run {
    const ENTRIES_PER_RANGE: usize = 16;

    fn new(entries: Vec<u64>) -> Self {
        let ranges = entries.len() / Self::ENTRIES_PER_RANGE + 1;
        let mut starts = Vec::with_capacity(ranges);
        for (at, entry) in entries.iter().enumerate() {
            starts.resize(Self::range(*entry, ranges) + 1, at);
        }
        starts.resize(ranges, entries.len());
        Self { entries, starts }
    }

    fn range(entry: u64, ranges: usize) -> usize {
        ((u128::from(entry) * ranges as u128) >> u64::BITS) as usize
    }

    /// The numbers of the files that may hold it.
    fn holders(&self, hash: u64) -> impl Iterator<Item = usize> {
        let prefix = hash & !FILE_MASK;
        let nearby = self.entries[self.starts[Self::range(prefix, self.starts.len())]..].iter();
        let matches = nearby.skip_while(move |entry| **entry < prefix);
        matches.take_while(move |entry| *entry & !FILE_MASK == prefix).map(|entry| (entry & FILE_MASK) as usize)
    }
}

/// Files on their way into the index.
pub struct Addition {
    /// Zero if they take the place of all that it has.
    first_number: usize,
    files: Vec<FileEntry>,
    entries: Vec<u64>,
}

impl Addition {
    pub fn read(mut self, objects: &Objects) -> Result<Self> {
        for (number, file) in (self.first_number as u64..).zip(&self.files) {
            objects.read(file, Some(&[HASH_COLUMN]), |batch| {
                let hashes = column::<Int64Array>(batch, HASH_COLUMN)?.values().iter();
                self.entries.extend(hashes.map(|hash| *hash as u64 & !FILE_MASK | number));
                Ok(())
            })?;
        }
        self.entries.sort_unstable();
        Ok(self)
    }

    /// Whether all its files are still among these, which are oldest first.
    pub fn is_among(&self, files: &[FileEntry]) -> bool {
        let newer = &files[files.partition_point(|file| file.last_commit < self.files[0].last_commit)..];
        let paths = BTreeSet::from_iter(newer.iter().map(|file| &file.path));
        self.files.iter().all(|file| paths.contains(&file.path))
    }
}

impl SessionIndex {
    pub fn new(budget: usize) -> Self {
        Self { budget, holders: Vec::new(), runs: Vec::new() }
    }

    /// The files that may hold any of these sessions.
    pub fn find(&self, hashes: &[u64]) -> Vec<Arc<FileEntry>> {
        let mut found = BTreeMap::new();
        for run in &self.runs {
            let holders = hashes.iter().flat_map(|hash| run.holders(*hash)).flat_map(|number| &self.holders[number].1);
            found.extend(holders.map(|file| (&file.path, file)));
        }
        found.into_values().cloned().collect()
    }

    /// The files of the commits since it last looked, if there are any. `files` are all there are, oldest first.
    pub fn next_addition(&self, files: &[FileEntry]) -> Option<Addition> {
        let indexed_to = self.holders.last().map_or(0, |(commit, _)| *commit);
        let mut new = &files[files.partition_point(|file| file.last_commit <= indexed_to)..];
        new.first()?;
        let rows = self.runs.iter().map(|run| run.entries.len()).sum::<usize>()
            + new.iter().map(|file| file.rows as usize).sum::<usize>();
        let mut first_number = self.holders.len();
        if rows > self.budget.saturating_add(self.budget / 4) || self.holders.len() + new.len() > FILE_MASK as usize {
            let kept =
                FileEntry::newest_holding(files, self.budget, |file| file.rows).len().min(FILE_MASK as usize / 2);
            new = &files[files.len() - kept..];
            first_number = 0;
        }
        Some(Addition { first_number, files: new.to_vec(), entries: Vec::new() })
    }

    /// It has been read, and no other has been added since it was asked for.
    pub fn add(&mut self, Addition { first_number, files, entries: mut run }: Addition) {
        if first_number == 0 {
            *self = Self::new(self.budget);
        }
        self.holders.extend(files.into_iter().map(|file| (file.last_commit, Some(Arc::new(file)))));
        while let Some(Run { entries: mut merged, .. }) = self.runs.pop_if(|last| last.entries.len() <= 2 * run.len()) {
            merged.append(&mut run);
            // The stable sort merges the two sorted halves in one pass.
            merged.sort();
            run = merged;
        }
        self.runs.push(Run::new(run));
    }

    /// Whether it has looked at any file.
    pub fn is_started(&self) -> bool {
        !self.holders.is_empty()
    }

    /// If it is started, it must have caught up with `inputs`.
    pub fn redirect(&mut self, inputs: &[FileEntry], by: Option<&FileEntry>) {
        let first_commit = inputs.iter().map(|input| input.first_commit).min();
        let by = by.cloned().map(Arc::new);
        let first = self.holders.partition_point(|(commit, _)| Some(*commit) < first_commit);
        let paths = BTreeSet::from_iter(inputs.iter().map(|input| &input.path));
        let last_commit = inputs.iter().map(|input| input.last_commit).max();
        for (_, holder) in self.holders[first..].iter_mut().take_while(|(commit, _)| Some(*commit) <= last_commit) {
            if holder.as_ref().is_some_and(|holder| paths.contains(&holder.path)) {
                holder.clone_from(&by);
            }
        }
    }
}
