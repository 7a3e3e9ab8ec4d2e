//! One Parquet file, built in memory and then handed to the object store whole.

use std::collections::BTreeSet;
use std::io::{self, Write};

use arrow_array::{RecordBatch, TimestampMicrosecondArray};
use object_store::{PutPayload, PutPayloadMut};
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use rrsi_model::history::FINGERPRINT_SLICE;
use rrsi_model::time::Time;

use super::{FileEntry, FileKind};
use crate::columns::column;
use crate::coverage::Coverage;
use crate::{Result, StoreError};

/// A file ends at this size, which bounds a worker's memory.
const FILE_BYTES: usize = 32 << 20;
const ROW_GROUP_BYTES: usize = 8 << 20;
const BLOCK_BYTES: usize = 1 << 20;

/// Stored as bit-packed differences, which need no codec on top.
#[rustfmt::skip]
const PACKED: [&str; 12] = [
    "commit_id", "step_id", "ts", "arrival", "ended_at", "score_ts", "score_arrival", "reported_nanos",
    "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens",
];
const RANDOM: [&str; 2] = ["fingerprint", "session_hash"];
/// Too varied for a dictionary to pay.
const VARIED: [&str; 7] = ["input", "output", "task", "final_output", "extra", "error_line", "raw"];

fn properties(kind: FileKind, level: i64) -> WriterProperties {
    // Compressing records is the largest cost of a step, so they get the quicker codec until they are merged.
    let codec = if kind == FileKind::Records && level == 0 {
        Compression::SNAPPY
    } else {
        Compression::ZSTD(ZstdLevel::default())
    };
    // Labels are mixed in every row group, so only time can rule one out.
    let mut properties = WriterProperties::builder()
        .set_compression(codec)
        .set_max_row_group_bytes(Some(ROW_GROUP_BYTES))
        .set_statistics_enabled(EnabledStatistics::None)
        .set_column_statistics_enabled(kind.time_column().into(), EnabledStatistics::Chunk);
    for name in [&PACKED[..], &RANDOM, &VARIED].concat() {
        properties = properties.set_column_dictionary_enabled(name.into(), false);
    }
    properties = properties
        .set_column_dictionary_enabled("session_id".into(), kind == FileKind::Records)
        .set_column_dictionary_enabled("duration_ms".into(), kind == FileKind::CallPanes);
    // The ledger's sums are decimals, which take no integer encoding.
    if kind != FileKind::LedgerPanes {
        for name in PACKED {
            properties = properties.set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED);
        }
        for name in [&PACKED[..], &RANDOM].concat() {
            properties = properties.set_column_compression(name.into(), Compression::UNCOMPRESSED);
        }
    }
    properties.build()
}

struct Blocks(PutPayloadMut);

impl Write for Blocks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct FileBuilder {
    entry: FileEntry,
    writer: ArrowWriter<Blocks>,
    slices: BTreeSet<Time>,
}

impl FileBuilder {
    pub fn new(kind: FileKind, commit: i64) -> Result<Self> {
        Self::for_commits(kind, commit, commit, 0)
    }

    /// For all rows of these files, which are of one kind and level.
    pub fn merging(inputs: &[FileEntry]) -> Result<Self> {
        let span =
            |(first, last): (i64, i64), input: &FileEntry| (first.min(input.first_commit), last.max(input.last_commit));
        let (first_commit, last_commit) = inputs.iter().fold((i64::MAX, 0), span);
        Self::for_commits(inputs[0].kind, first_commit, last_commit, inputs[0].level + i64::from(inputs.len() > 1))
    }

    fn for_commits(kind: FileKind, first_commit: i64, last_commit: i64, level: i64) -> Result<Self> {
        // Random, so that a new attempt at a commit never touches the files of a failed one.
        let path = format!("{kind}/{last_commit:010}-{:016x}.parquet", rand::random::<u64>());
        let blocks = Blocks(PutPayloadMut::new().with_block_size(BLOCK_BYTES));
        let writer = ArrowWriter::try_new(blocks, kind.schema(), Some(properties(kind, level)));
        let writer = writer.map_err(|cause| StoreError::in_file(&path, cause))?;
        let (min_ts, max_ts, coverage) = (Time(i64::MAX), Time(i64::MIN), Coverage::default());
        let entry = FileEntry {
            path,
            kind,
            rows: 0,
            bytes: 0,
            min_ts,
            max_ts,
            first_commit,
            last_commit,
            level,
            summed: None,
            untimed: 0,
            coverage,
        };
        Ok(Self { entry, writer, slices: BTreeSet::new() })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let entry = &mut self.entry;
        let times: &TimestampMicrosecondArray = column(batch, entry.kind.time_column())?;
        for time in times.iter().flatten().map(Time) {
            (entry.min_ts, entry.max_ts) = (entry.min_ts.min(time), entry.max_ts.max(time));
        }
        entry.rows += batch.num_rows() as i64;
        self.writer.write(batch).map_err(|cause| StoreError::in_file(&entry.path, cause))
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

    pub fn is_full(&self) -> bool {
        self.writer.bytes_written() + self.writer.in_progress_size() >= FILE_BYTES
    }

    pub fn finish(self) -> Result<(FileEntry, PutPayload)> {
        let blocks = self.writer.into_inner().map_err(|cause| StoreError::in_file(&self.entry.path, cause))?;
        let content = blocks.0.freeze();
        let (bytes, coverage) = (content.content_length() as i64, Coverage::of(&self.slices));
        Ok((FileEntry { bytes, coverage, ..self.entry }, content))
    }
}
