//! Steps and scores, one row each. A score has no `step_id`. The usual `ts_source` and
//! `failure_class`, `record` and `OK`, are stored as null, which costs next to nothing to write.

use std::sync::Arc;

use arrow_array::{Array, FixedSizeBinaryArray, RecordBatch, StringArray, TimestampMicrosecondArray};
use arrow_buffer::OffsetBuffer;
use bytes::Bytes;
use rrsi_model::batch::{Row, TextColumns};
use rrsi_model::record::{Facts, FailureClass, Fingerprint, Text, TimeSource};
use rrsi_model::time::Time;

use crate::columns::{Columns, column, nulls};
use crate::{Result, StoreError};

pub fn encode(facts: &[Facts], texts: &Arc<TextColumns>, commit: i64) -> RecordBatch {
    (Text::ALL.iter().fold(Columns::of(facts), |columns, field| columns.with(field.name(), text_array(texts, *field))))
        .integer("step_id", |facts| facts.step_id)
        .time("ts", |facts| facts.ts)
        .text("ts_source", |facts| (facts.ts_source != TimeSource::Record).then(|| facts.ts_source.name()))
        .time("future_ts", Facts::future_ts)
        .number("duration_ms", |facts| facts.duration_ms)
        .flag("is_error", |facts| facts.is_error)
        .number("eval_score", |facts| facts.eval_score)
        .integer("input_tokens", |facts| facts.tokens.input.map(i64::from))
        .integer("cache_read_tokens", |facts| facts.tokens.cache_read.map(i64::from))
        .integer("cache_write_tokens", |facts| facts.tokens.cache_write.map(i64::from))
        .integer("output_tokens", |facts| facts.tokens.output.map(i64::from))
        .integer("reported_nanos", |facts| facts.reported_nanos)
        .flag("errored", |facts| facts.errored)
        .text("failure_class", |facts| (facts.failure_class != FailureClass::Ok).then(|| facts.failure_class.name()))
        .fingerprint("fingerprint", |facts| facts.fingerprint)
        .integer("arrival", |facts| facts.arrival.0)
        .integer("commit_id", |_| commit)
        .finish()
}

/// Shares the batch's text rather than copy it.
fn text_array(texts: &Arc<TextColumns>, field: Text) -> StringArray {
    struct Values(Arc<TextColumns>, Text);
    impl AsRef<[u8]> for Values {
        fn as_ref(&self) -> &[u8] {
            self.0.values(self.1).as_bytes()
        }
    }
    let (values, offsets) = (Bytes::from_owner(Values(Arc::clone(texts), field)), texts.offsets(field));
    let absent = nulls(offsets.len() - 1, |row| texts.has(field, row));
    StringArray::new(OffsetBuffer::new(offsets.into()), values.into(), absent)
}

/// The failed calls again, without their inputs and outputs, so that finding what keeps failing
/// takes time in proportion to the failures and not to all steps.
pub fn encode_failures(failures: &[Row<'_>], commit: i64) -> RecordBatch {
    let texts = [Text::SessionId, Text::Agent, Text::Tool, Text::ErrorLine, Text::ErrorSignature];
    (texts.into_iter().fold(Columns::of(failures), |columns, field| columns.text(field.name(), |row| row.get(field))))
        .time("ts", |row| row.facts.ts)
        .text("failure_class", |row| row.facts.failure_class.name())
        .number("duration_ms", |row| row.facts.duration_ms)
        .integer("commit_id", |_| commit)
        .finish()
}

/// Likewise the answers that broke a boundary rule, without their text.
pub fn encode_violations(violations: &[Row<'_>], commit: i64) -> RecordBatch {
    let texts = [Text::SessionId, Text::Agent, Text::Tenant];
    (texts.into_iter().fold(Columns::of(violations), |columns, field| columns.text(field.name(), |row| row.get(field))))
        .integer("step_id", |row| row.facts.step_id)
        .text("rule", |row| row.get(Text::BoundaryRule))
        .time("ts", |row| row.facts.ts)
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
        let stated = if source.is_null(row) { ts } else { future_ts };
        let bytes = fingerprint.value(row).try_into().map_err(|_| StoreError::Column("fingerprint"))?;
        found(stated.is_valid(row).then(|| Time(stated.value(row))), Fingerprint(bytes));
    }
    Ok(())
}
