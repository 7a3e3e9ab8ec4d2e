//! Writes the rows of several files into one, as they are, and compresses them harder.

use object_store::PutPayload;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use crate::Result;
use crate::files::builder::NewFile;
use crate::files::table::{Blocks, ROW_GROUP_BYTES};
use crate::files::{FileEntry, FileKind, records};
use crate::objects::Objects;

/// Stored as bit-packed differences, which need no codec on top.
#[rustfmt::skip]
const PACKED: [&str; 12] = [
    "commit_id", "step_id", "ts", "arrival", "ended_at", "score_ts", "score_arrival", "reported_nanos",
    "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens",
];
const RANDOM: [&str; 2] = ["fingerprint", "session_hash"];
/// Too varied for a dictionary to pay.
const VARIED: [&str; 8] = ["input", "output", "task", "final_output", "extra", "error_line", "raw", "duration_ms"];

fn properties(kind: FileKind) -> WriterProperties {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_max_row_group_bytes(Some(ROW_GROUP_BYTES))
        .set_statistics_enabled(EnabledStatistics::None)
        .set_column_statistics_enabled(kind.time_column().into(), EnabledStatistics::Chunk)
        .set_column_dictionary_enabled("session_id".into(), kind == FileKind::Records);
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

pub fn concatenate(inputs: &[FileEntry], objects: &Objects) -> Result<(FileEntry, PutPayload)> {
    let (kind, mut file, mut blocks) = (inputs[0].kind, NewFile::merging(inputs, objects), Blocks::new());
    let writer = ArrowWriter::try_new(&mut blocks, kind.schema(), Some(properties(kind)));
    let mut writer = writer.map_err(|cause| file.error(cause))?;
    for input in inputs {
        objects.read(input, None, |batch| {
            if kind == FileKind::Records {
                let mut stated = Vec::with_capacity(batch.num_rows());
                records::decode_fingerprints(batch, |time, _| stated.push(time))?;
                file.cover(stated.into_iter());
            }
            writer.write(batch).map_err(|cause| file.error(cause))
        })?;
    }
    let footer = writer.close().map_err(|cause| file.error(cause))?;
    let content = blocks.freeze();
    Ok((file.finish(&footer, &content), content))
}
