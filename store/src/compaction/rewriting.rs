//! Writes the rows of several files into one, sorted by time and compressed harder.

use arrow_array::{Array, RecordBatch, TimestampMicrosecondArray};
use arrow_select::interleave::interleave_record_batch;
use object_store::PutPayload;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use rrsi_model::time::Time;

use crate::Result;
use crate::columns::column;
use crate::files::builder::NewFile;
use crate::files::table::{Blocks, ROW_GROUP_BYTES};
use crate::files::{FileEntry, FileKind, Tier, records};
use crate::objects::Objects;

/// So much is sorted at once, which bounds memory. A larger file is several sorted runs.
const RUN_BYTES: usize = 128 << 20;
const BATCH_ROWS: usize = 4096;
/// Hot files are rewritten several times, the others once or twice.
const HOT_LEVEL: i32 = 1;
const LASTING_LEVEL: i32 = 3;

/// Stored as bit-packed differences, which need no codec on top.
#[rustfmt::skip]
const PACKED: [&str; 15] = [
    "commit_id", "step_id", "ts", "arrival", "ended_at", "score_ts", "score_arrival", "reported_nanos",
    "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "started_at", "cost_nanos", "duration_micros",
];
const RANDOM: [&str; 2] = ["fingerprint", "session_hash"];
/// Too varied for a dictionary to pay.
const VARIED: [&str; 11] = [
    "state",
    "response_id",
    "first_token_ms",
    "input",
    "output",
    "task",
    "final_output",
    "extra",
    "error_line",
    "raw",
    "duration_ms",
];

fn properties(FileEntry { kind, tier, .. }: &FileEntry) -> WriterProperties {
    let level = ZstdLevel::try_new(if *tier == Tier::Hot { HOT_LEVEL } else { LASTING_LEVEL }).expect("zstd has both");
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(level))
        .set_max_row_group_bytes(Some(ROW_GROUP_BYTES))
        .set_statistics_enabled(EnabledStatistics::None)
        .set_column_statistics_enabled(kind.time_column().into(), EnabledStatistics::Chunk)
        .set_column_dictionary_enabled("session_id".into(), *kind == FileKind::Records);
    for name in [&PACKED[..], &RANDOM, &VARIED].concat() {
        properties = properties.set_column_dictionary_enabled(name.into(), false);
    }
    for name in PACKED {
        properties = properties.set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED);
    }
    for name in [&PACKED[..], &RANDOM].concat() {
        properties = properties.set_column_compression(name.into(), Compression::UNCOMPRESSED);
    }
    properties.build()
}

/// Rows from before `kept_from` are left out.
pub fn rewrite(
    inputs: &[FileEntry],
    mut file: NewFile,
    kept_from: Time,
    objects: &Objects,
) -> Result<(FileEntry, PutPayload)> {
    let mut blocks = Blocks::new();
    let writer = ArrowWriter::try_new(&mut blocks, file.entry.kind.schema(), Some(properties(&file.entry)));
    let mut writer = writer.map_err(|cause| file.error(cause))?;
    let mut run = Vec::new();
    let mut run_bytes = 0;
    for input in inputs {
        for batch in objects.batches(input, None)? {
            let batch = batch?;
            run_bytes += batch.get_array_memory_size();
            run.push(batch);
            if run_bytes >= RUN_BYTES {
                write_sorted(&std::mem::take(&mut run), kept_from, &mut file, &mut writer)?;
                run_bytes = 0;
            }
        }
    }
    write_sorted(&run, kept_from, &mut file, &mut writer)?;
    let footer = writer.close().map_err(|cause| file.error(cause))?;
    let content = blocks.freeze();
    Ok((file.finish(&footer, &content), content))
}

fn write_sorted(
    run: &[RecordBatch],
    kept_from: Time,
    file: &mut NewFile,
    writer: &mut ArrowWriter<&mut Blocks>,
) -> Result<()> {
    let kind = file.entry.kind;
    let mut rows = Vec::new();
    for (number, batch) in run.iter().enumerate() {
        let times: &TimestampMicrosecondArray = column(batch, kind.time_column())?;
        // A session of which only the score has come has no end.
        let otherwise = if kind == FileKind::SessionSummaries { column(batch, "score_ts")? } else { times };
        let time = |row| Time(if times.is_valid(row) { times } else { otherwise }.value(row));
        rows.extend((0..batch.num_rows()).map(|row| (time(row), (number, row))).filter(|(time, _)| *time >= kept_from));
    }
    rows.sort_unstable();
    let batches = Vec::from_iter(run);
    for some in rows.chunks(BATCH_ROWS) {
        let places = Vec::from_iter(some.iter().map(|(_, place)| *place));
        let batch = interleave_record_batch(&batches, &places).map_err(|cause| file.error(cause.into()))?;
        if kind == FileKind::Records {
            let mut stated = Vec::with_capacity(batch.num_rows());
            records::decode_fingerprints(&batch, |time, _| stated.push(time))?;
            file.cover(stated.into_iter());
        }
        writer.write(&batch).map_err(|cause| file.error(cause))?;
    }
    // Text that compresses well would otherwise make a row group too large to read.
    writer.flush().map_err(|cause| file.error(cause))
}
