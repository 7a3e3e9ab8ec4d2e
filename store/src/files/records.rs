//! Steps and scores, one row each. A score has no `step_id`.

use arrow_array::{Array, FixedSizeBinaryArray, RecordBatch, StringArray, TimestampMicrosecondArray};
use rrsi_model::batch::Span;
use rrsi_model::record::{Fingerprint, Record, TimeSource};
use rrsi_model::time::Time;

use crate::columns::{Columns, column};
use crate::{Result, StoreError};

pub fn encode<'r>(records: &'r [Record<Span>], text: impl Fn(Span) -> &'r str + Copy, commit: i64) -> RecordBatch {
    Columns::of(records)
        .text("session_id", |row| text(row.text.session_id))
        .integer("step_id", |row| row.facts.step_id)
        .time("ts", |row| row.facts.ts)
        .text("ts_source", |row| row.facts.ts_source.name())
        .time("future_ts", |row| row.facts.future_ts())
        .text("agent", |row| text(row.text.agent))
        .text("capability", |row| text(row.text.capability))
        .text("tenant", |row| row.text.tenant.map(text))
        .text("model", |row| row.text.model.map(text))
        .text("config_version", |row| row.text.config_version.map(text))
        .text("tool", |row| row.text.tool.map(text))
        .text("input", |row| row.text.input.map(text))
        .text("output", |row| row.text.output.map(text))
        .number("duration_ms", |row| row.facts.duration_ms)
        .flag("is_error", |row| row.facts.is_error)
        .text("task", |row| row.text.task.map(text))
        .text("final_output", |row| row.text.final_output.map(text))
        .number("eval_score", |row| row.facts.eval_score)
        .integer("input_tokens", |row| row.facts.tokens.input.map(i64::from))
        .integer("cache_read_tokens", |row| row.facts.tokens.cache_read.map(i64::from))
        .integer("cache_write_tokens", |row| row.facts.tokens.cache_write.map(i64::from))
        .integer("output_tokens", |row| row.facts.tokens.output.map(i64::from))
        .integer("reported_nanos", |row| row.facts.reported_nanos)
        .flag("errored", |row| row.facts.errored)
        .text("failure_class", |row| row.facts.failure_class.name())
        .text("error_line", |row| row.text.error_line.map(text))
        .text("error_signature", |row| row.text.error_signature.map(text))
        .text("extra", |row| row.text.extra.map(text))
        .fingerprint("fingerprint", |row| row.facts.fingerprint)
        .integer("arrival", |row| row.facts.arrival.0)
        .integer("commit_id", |_| commit)
        .finish()
}

pub const FINGERPRINT_COLUMNS: &[&str] = &["ts", "ts_source", "future_ts", "fingerprint"];

/// Calls `found` with each record's own timestamp, if it has one, and its fingerprint.
pub fn decode_fingerprints(batch: &RecordBatch, mut found: impl FnMut(Option<Time>, Fingerprint)) -> Result<()> {
    let ts: &TimestampMicrosecondArray = column(batch, "ts")?;
    let future_ts: &TimestampMicrosecondArray = column(batch, "future_ts")?;
    let source: &StringArray = column(batch, "ts_source")?;
    let fingerprint: &FixedSizeBinaryArray = column(batch, "fingerprint")?;
    for row in 0..batch.num_rows() {
        let stated = if source.value(row) == TimeSource::Record.name() { ts } else { future_ts };
        let bytes = fingerprint.value(row).try_into().map_err(|_| StoreError::Column("fingerprint"))?;
        found(stated.is_valid(row).then(|| Time(stated.value(row))), Fingerprint(bytes));
    }
    Ok(())
}
