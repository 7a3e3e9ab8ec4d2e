//! rrsi's own JSON scanner and Parquet encoder, each alone on one thread, against the libraries that could replace them.
//!
//! The libraries are given the easier job. A JSON library fills a struct of just this log's fields, while rrsi's decoder
//! also checks and fingerprints them. `ArrowWriter` gets Arrow batches that are already built.

use std::hint::black_box;
use std::time::Instant;

use anyhow::{Result, ensure};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::{Compression, ZstdLevel};
use rrsi_config::Config;
use rrsi_formats::batches::{self, Rules};
use rrsi_formats::classify::Classifier;
use rrsi_formats::decode::{Context, Decoder};
use rrsi_model::intake::{Chunk, Framing};
use rrsi_model::record::Arrival;
use rrsi_model::time::Time;
use rrsi_store::files::builder::{FileBuilder, NewFile};
use rrsi_store::files::{FileKind, records};

use crate::ingest::floor::{Step, properties};
use crate::measure::{ingest, percentile};
use crate::workload::Workload;

const STEPS: u64 = 500_000;
const STEPS_PER_CHUNK: usize = 1250;
const ROUNDS: usize = 5;

type Contender<'a> = (&'a str, &'a dyn Fn() -> Result<()>);

pub fn run() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    Workload::of(STEPS).write_file(&scratch.path().join("steps.jsonl"))?;
    let whole_run = ingest(scratch.path(), "steps.jsonl", &[], STEPS)?.cpu_seconds;
    let log = std::fs::read_to_string(scratch.path().join("steps.jsonl"))?;
    let lines = Vec::from_iter(log.lines().map(str::as_bytes));
    println!("{STEPS} steps; `rrsi ingest` takes {whole_run:.2} CPU seconds");
    compare_decoders(&lines, whole_run)?;
    compare_encoders(&lines, whole_run)
}

/// The first is rrsi's own. They take turns, and each has its median time.
fn compare(contenders: &[Contender<'_>], whole_run: f64) -> Result<()> {
    let mut times = vec![Vec::new(); contenders.len()];
    for _ in 0..ROUNDS {
        for ((_, work), times) in contenders.iter().zip(&mut times) {
            let began = Instant::now();
            work()?;
            times.push(began.elapsed().as_secs_f64());
        }
    }
    let medians = Vec::from_iter(times.iter_mut().map(|times| percentile(times, 0.5)));
    for ((name, _), seconds) in contenders.iter().zip(&medians) {
        println!("{name:22}{seconds:>7.3} s{:>+7.1}% of the whole run", 100.0 * (seconds - medians[0]) / whole_run);
    }
    Ok(())
}

fn compare_decoders(lines: &[&[u8]], whole_run: f64) -> Result<()> {
    let own = || {
        let mut decoder = Decoder::default();
        let context = Context { arrived: Time::now(), kafka_time: None, arrival: Arrival(0) };
        lines.iter().try_for_each(|line| Ok(_ = black_box(decoder.decode(line, context)?)))
    };
    let serde_json = || {
        lines.iter().try_for_each(|line| {
            Ok(_ = black_box(serde_json::from_str::<Step<'_>>(simdutf8::basic::from_utf8(line)?)?))
        })
    };
    let sonic = || lines.iter().try_for_each(|line| Ok(_ = black_box(sonic_rs::from_slice::<Step<'_>>(line)?)));
    let simd_json = || {
        let mut buffers = simd_json::Buffers::default();
        let mut copy = Vec::new();
        lines.iter().try_for_each(|line| {
            // It parses in place, and a rejected record must be kept as it came.
            line[..].clone_into(&mut copy);
            black_box(simd_json::serde::from_slice_with_buffers::<Step<'_>>(&mut copy, &mut buffers)?);
            Ok(())
        })
    };
    compare(
        &[("own decoder", &own), ("serde_json", &serde_json), ("sonic-rs", &sonic), ("simd-json", &simd_json)],
        whole_run,
    )
}

fn compare_encoders(lines: &[&[u8]], whole_run: f64) -> Result<()> {
    let config = Config::default();
    let rules =
        Rules { classifier: &Classifier::new(&config, &[]), settings: &config.harness, expired_before: Time::MIN };
    let decode = |lines: &[&[u8]]| {
        let framing = Framing::Lines { first: 1, count: lines.len() };
        batches::decode(&Chunk::new(0, "log".into(), lines.join(&b'\n'), framing, None), rules).0
    };
    let decoded = Vec::from_iter(lines.chunks(STEPS_PER_CHUNK).map(decode));
    let with_own = || {
        let mut file = FileBuilder::new(NewFile::of_commit(FileKind::Records, 1, "local"))?;
        decoded.iter().try_for_each(|batch| file.write(|rows| records::encode(rows, batch, 1)))?;
        anyhow::Ok(file.finish()?.1)
    };
    let own_file = bytes::Bytes::from(with_own()?);
    let reader =
        ParquetRecordBatchReaderBuilder::try_new(own_file.clone())?.with_batch_size(STEPS_PER_CHUNK).build()?;
    let arrow = reader.collect::<Result<Vec<_>, _>>()?;
    ensure!(arrow.iter().map(|batch| batch.num_rows()).sum::<usize>() == lines.len(), "rows were lost");
    let with_arrow = |codec| {
        let properties = properties().into_builder().set_compression(codec).build();
        let mut writer = ArrowWriter::try_new(Vec::new(), arrow[0].schema(), Some(properties))?;
        arrow.iter().try_for_each(|batch| writer.write(batch))?;
        anyhow::Ok(writer.into_inner()?.len())
    };
    // The library has no zstd level below 1.
    let with_zstd = || with_arrow(Compression::ZSTD(ZstdLevel::try_new(1)?));
    let with_snappy = || with_arrow(Compression::SNAPPY);
    compare(
        &[
            ("own encoder", &|| with_own().map(drop)),
            ("ArrowWriter, zstd 1", &|| with_zstd().map(drop)),
            ("ArrowWriter, Snappy", &|| with_snappy().map(drop)),
        ],
        whole_run,
    )?;
    let bytes_a_step = [own_file.len(), with_zstd()?, with_snappy()?].map(|bytes| bytes / lines.len());
    println!("bytes a step, in that order: {bytes_a_step:?}");
    Ok(())
}
