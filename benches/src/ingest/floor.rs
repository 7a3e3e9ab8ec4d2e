//! The least that any archive of the log must do: serde_json to Arrow to zstd Parquet.
//! It does not check, fingerprint, classify, aggregate, sync or commit.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use arrow_array::builder::StringBuilder;
use arrow_array::{ArrayRef, Float64Array, Int64Array, RecordBatch};
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use serde::Deserialize;

const CHUNK_BYTES: usize = 1 << 20;
const ROW_GROUP_ROWS: usize = 128 << 10;

#[derive(Deserialize)]
pub struct Step<'a> {
    session_id: &'a str,
    step_id: i64,
    timestamp: &'a str,
    agent: &'a str,
    capability: &'a str,
    tenant: &'a str,
    model: &'a str,
    #[serde(borrow)]
    tool_call: Call<'a>,
    final_output: Option<String>,
    eval_score: Option<f64>,
    input_tokens: i64,
    output_tokens: i64,
    cost_usd: f64,
}

#[derive(Deserialize)]
struct Call<'a> {
    name: &'a str,
    #[serde(borrow)]
    input: Cow<'a, str>,
    #[serde(borrow)]
    output: Cow<'a, str>,
    duration_ms: f64,
}

/// Returns the number of steps.
pub fn run(log: &Path, folder: &Path, workers: usize) -> Result<usize> {
    let log = Mutex::new(BufReader::new(File::open(log)?));
    std::thread::scope(|scope| {
        let log = &log;
        let start = |worker| scope.spawn(move || archive(log, &folder.join(format!("floor-{worker}.parquet"))));
        let threads: Vec<_> = (0..workers).map(start).collect();
        threads.into_iter().map(|thread| thread.join().expect("a worker does not panic")).sum()
    })
}

fn archive(log: &Mutex<BufReader<File>>, path: &Path) -> Result<usize> {
    let mut writer = ArrowWriter::try_new(File::create(path)?, to_arrow(&[])?.schema(), Some(properties()))?;
    let mut chunk = Vec::new();
    let mut count = 0;
    loop {
        chunk.clear();
        {
            let mut log = log.lock().expect("a worker does not panic");
            log.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut chunk)?;
            log.read_until(b'\n', &mut chunk)?;
        }
        if chunk.is_empty() {
            writer.close()?;
            return Ok(count);
        }
        let steps = str::from_utf8(&chunk)?.lines().map(serde_json::from_str).collect::<Result<Vec<Step<'_>>, _>>()?;
        count += steps.len();
        writer.write(&to_arrow(&steps)?)?;
    }
}

/// zstd's quickest regular level, and a dictionary only where it pays.
pub fn properties() -> WriterProperties {
    let plain = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
        .set_statistics_enabled(EnabledStatistics::None)
        .set_dictionary_enabled(false);
    let labels = ["agent", "capability", "tenant", "model", "tool"];
    labels
        .into_iter()
        .fold(plain, |properties, label| properties.set_column_dictionary_enabled(label.into(), true))
        .build()
}

fn to_arrow<'s>(steps: &'s [Step<'s>]) -> Result<RecordBatch> {
    let text = |pick: fn(&'s Step<'s>) -> Option<&'s str>| -> ArrayRef {
        let mut builder = StringBuilder::with_capacity(steps.len(), steps.iter().filter_map(pick).map(str::len).sum());
        builder.extend(steps.iter().map(pick));
        Arc::new(builder.finish())
    };
    let integer =
        |pick: fn(&Step<'_>) -> i64| -> ArrayRef { Arc::new(Int64Array::from_iter_values(steps.iter().map(pick))) };
    let number =
        |pick: fn(&Step<'_>) -> Option<f64>| -> ArrayRef { Arc::new(steps.iter().map(pick).collect::<Float64Array>()) };
    Ok(RecordBatch::try_from_iter_with_nullable([
        ("session_id", text(|step| Some(step.session_id)), false),
        ("step_id", integer(|step| step.step_id), false),
        ("timestamp", text(|step| Some(step.timestamp)), false),
        ("agent", text(|step| Some(step.agent)), false),
        ("capability", text(|step| Some(step.capability)), false),
        ("tenant", text(|step| Some(step.tenant)), false),
        ("model", text(|step| Some(step.model)), false),
        ("tool", text(|step| Some(step.tool_call.name)), false),
        ("input", text(|step| Some(&step.tool_call.input)), false),
        ("output", text(|step| Some(&step.tool_call.output)), false),
        ("duration_ms", number(|step| Some(step.tool_call.duration_ms)), false),
        ("final_output", text(|step| step.final_output.as_deref()), true),
        ("eval_score", number(|step| step.eval_score), true),
        ("input_tokens", integer(|step| step.input_tokens), false),
        ("output_tokens", integer(|step| step.output_tokens), false),
        ("cost_usd", number(|step| Some(step.cost_usd)), false),
    ])?)
}
