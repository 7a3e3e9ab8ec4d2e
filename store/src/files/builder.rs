//! One Parquet file, built in memory and then handed to the object store whole.

use std::collections::BTreeSet;

use object_store::PutPayload;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::statistics::Statistics;
use rrsi_model::history::FINGERPRINT_SLICE;
use rrsi_model::time::Time;

use super::table::{Effort, Rows, Table};
use super::{FileEntry, FileKind, Tier};
use crate::checksums::Checksums;
use crate::coverage::Coverage;
use crate::objects::new_path;
use crate::{Result, StoreError};

/// A file ends at this size, which bounds a worker's memory.
const FILE_BYTES: usize = 32 << 20;

/// What the catalog is to know of a file that is being written.
pub struct NewFile {
    pub entry: FileEntry,
    slices: BTreeSet<Time>,
}

impl NewFile {
    /// For the rows of these files, which are of one kind.
    pub fn merging(inputs: &[FileEntry], tier: Tier, location: &str) -> Self {
        let span =
            |(first, last): (i64, i64), input: &FileEntry| (first.min(input.first_commit), last.max(input.last_commit));
        let (first_commit, last_commit) = inputs.iter().fold((i64::MAX, 0), span);
        let level = inputs[0].level + i64::from(inputs.len() > 1);
        let file = Self::of_commit(inputs[0].kind, last_commit, location);
        Self { entry: FileEntry { tier, first_commit, level, ..file.entry }, ..file }
    }

    pub fn of_commit(kind: FileKind, commit: i64, location: &str) -> Self {
        let entry = FileEntry {
            path: new_path(location, kind, commit),
            kind,
            tier: Tier::Hot,
            rows: 0,
            bytes: 0,
            min_ts: Time::MAX,
            max_ts: Time::MIN,
            first_commit: commit,
            last_commit: commit,
            level: 0,
            summed: None,
            untimed: 0,
            coverage: Coverage::default(),
            checksums: Checksums::default(),
        };
        Self { entry, slices: BTreeSet::new() }
    }

    /// Notes the records' own timestamps, by which their fingerprints are looked up.
    pub fn cover(&mut self, stated_times: impl Iterator<Item = Option<Time>>) {
        let mut last = None;
        for slice in stated_times.map(|stated| stated.map(|time| time.floor(FINGERPRINT_SLICE))) {
            match slice {
                None => self.entry.untimed += 1,
                Some(start) if last.replace(start) != slice => drop(self.slices.insert(start)),
                Some(_) => {}
            }
        }
    }

    pub fn error(&self, cause: parquet::errors::ParquetError) -> StoreError {
        StoreError::in_file(&self.entry.path, cause)
    }

    pub fn finish(self, footer: &ParquetMetaData, content: &PutPayload) -> FileEntry {
        let rows = footer.file_metadata().num_rows();
        let bytes = content.content_length() as i64;
        let coverage = Coverage::of(&self.slices);
        let checksums = Checksums::of(content);
        let mut entry = FileEntry { rows, bytes, coverage, checksums, ..self.entry };
        for chunk in footer.row_groups().iter().flat_map(|group| group.columns()) {
            if let Some(Statistics::Int64(times)) = chunk.statistics()
                && let Some((least, most)) = times.min_opt().zip(times.max_opt())
                && chunk.column_descr().name() == entry.kind.time_column()
            {
                entry.min_ts = entry.min_ts.min(Time(*least));
                entry.max_ts = entry.max_ts.max(Time(*most));
            }
        }
        entry
    }
}

pub struct FileBuilder {
    pub file: NewFile,
    table: Table,
}

impl FileBuilder {
    pub fn new(file: NewFile) -> Result<Self> {
        // Compressing its record is the largest cost of a step.
        let effort = if file.entry.kind == FileKind::Records { Effort::Least } else { Effort::Usual };
        let table = Table::new(file.entry.kind.time_column(), effort).map_err(|cause| file.error(cause))?;
        Ok(Self { file, table })
    }

    pub fn write(&mut self, append: impl FnOnce(&mut Rows)) -> Result<()> {
        self.table.write(append).map_err(|cause| self.file.error(cause))
    }

    pub fn is_full(&self) -> bool {
        self.table.size() >= FILE_BYTES
    }

    pub fn finish(self) -> Result<(FileEntry, PutPayload)> {
        let (footer, content) = self.table.finish().map_err(|cause| self.file.error(cause))?;
        Ok((self.file.finish(&footer, &content), content))
    }
}
