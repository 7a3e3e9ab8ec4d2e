//! Steps and scores, one row each. A score has no `step_id`. The usual `ts_source`, `failure_class`
//! and `kind`, which are `record`, `OK` and `tool`, are stored as null, which costs next to nothing to write.

use arrow_array::{Array, FixedSizeBinaryArray, RecordBatch, StringArray, TimestampMicrosecondArray};
use rrsi_model::batch::{Batch, Row};
use rrsi_model::record::LabelField::{self, Agent, BoundaryRule, Environment, ErrorSignature, SessionId, Tenant, Tool};
use rrsi_model::record::{Durations, ErrorKind, FailureClass, Fingerprint, StepKind, TextField, TimeSource};
use rrsi_model::session::session_hash;
use rrsi_model::time::Time;

use super::SAMPLED_HASHES;
use super::table::Rows;
use crate::columns::column;
use crate::{Result, StoreError};

pub fn encode(rows: &mut Rows, batch: &Batch, commit: i64) {
    encode_some::<true>(rows, batch, batch.rows(), commit);
}

/// Whole sessions are sampled, so that a question about sessions takes a fraction of the time.
pub(crate) fn sample_of(batch: &Batch) -> Vec<Row> {
    let is_sampled = |id: &str| session_hash(id) < SAMPLED_HASHES;
    batch.rows().iter().filter(|row| batch.label(row, SessionId).is_some_and(is_sampled)).copied().collect()
}

pub(crate) fn encode_sample(rows: &mut Rows, batch: &Batch, sample: &[Row], commit: i64) {
    encode_some::<false>(rows, batch, sample, commit);
}

fn encode_some<const HAS_TEXTS: bool>(rows: &mut Rows, batch: &Batch, some: &[Row], commit: i64) {
    let mut columns = rows.append(some);
    for field in LabelField::ALL {
        columns.numbered(field.name(), batch.dictionary(), |row| row.number(*field));
    }
    for field in TextField::ALL {
        columns.text(field.name(), |row| batch.text(row, *field).filter(|_| HAS_TEXTS));
    }
    for (place, name) in Durations::COLUMNS.iter().enumerate() {
        columns.number(name, |row| row.facts.durations.values()[place]);
    }
    let unusual_source = |source: TimeSource| (source != TimeSource::Record).then(|| source.name());
    let unusual_class = |class: FailureClass| (class != FailureClass::Ok).then(|| class.name());
    columns
        .integer("step_id", |row| row.facts.step_id)
        .time("ts", |row| row.facts.ts)
        .label("ts_source", |row| unusual_source(row.facts.ts_source))
        .time("future_ts", |row| row.facts.future_ts())
        .number("duration_ms", |row| row.facts.duration_ms)
        .flag("is_error", |row| row.facts.is_error)
        .number("eval_score", |row| row.facts.eval_score)
        .integer("input_tokens", |row| row.facts.tokens.input.map(i64::from))
        .integer("cache_read_tokens", |row| row.facts.tokens.cache_read.map(i64::from))
        .integer("cache_write_tokens", |row| row.facts.tokens.cache_write.map(i64::from))
        .integer("output_tokens", |row| row.facts.tokens.output.map(i64::from))
        .integer("reported_nanos", |row| row.facts.reported_nanos)
        .flag("errored", |row| row.facts.errored)
        .label("failure_class", |row| unusual_class(row.facts.failure_class))
        .label("kind", |row| (row.facts.kind != StepKind::Tool).then(|| row.facts.kind.name()))
        .label("error_kind", |row| row.facts.error_kind.map(ErrorKind::name))
        .flag("non_production", |row| row.facts.non_production.then_some(true))
        .integer("arrival", |row| row.facts.arrival.0)
        .integer("commit_id", |_| commit)
        .fingerprint("fingerprint", |row| row.facts.fingerprint);
}

/// The failed calls again, without their inputs and outputs, so that looking for the sessions that met an error
/// takes time in proportion to the failures and not to all steps.
pub(crate) fn encode_failures(rows: &mut Rows, batch: &Batch, failures: &[&Row], commit: i64) {
    let mut columns = rows.append(failures);
    for field in [SessionId, Agent, Tenant, Environment, Tool, ErrorSignature] {
        columns.label(field.name(), |row| batch.label(row, field));
    }
    columns
        .label("model", |row| batch.called_model(row))
        .label("error_kind", |row| row.facts.error_kind.map(ErrorKind::name))
        .flag("non_production", |row| row.facts.non_production.then_some(true))
        .text(TextField::ErrorLine.name(), |row| batch.text(row, TextField::ErrorLine))
        .time("ts", |row| row.facts.ts)
        .label("failure_class", |row| row.facts.failure_class.name())
        .number("duration_ms", |row| row.facts.duration_ms)
        .integer("commit_id", |_| commit);
}

/// Likewise the answers that broke a boundary rule, without their text.
pub(crate) fn encode_violations(rows: &mut Rows, batch: &Batch, violations: &[&Row], commit: i64) {
    let mut columns = rows.append(violations);
    for field in [SessionId, Agent, Tenant] {
        columns.label(field.name(), |row| batch.label(row, field));
    }
    columns
        .integer("step_id", |row| row.facts.step_id)
        .label("rule", |row| batch.label(row, BoundaryRule))
        .time("ts", |row| row.facts.ts)
        .integer("commit_id", |_| commit);
}

pub(crate) const FINGERPRINT_COLUMNS: &[&str] = &["ts", "ts_source", "future_ts", "fingerprint"];

/// Calls `found` with each record's own timestamp, if it has one, and its fingerprint.
pub(crate) fn decode_fingerprints(batch: &RecordBatch, mut found: impl FnMut(Option<Time>, Fingerprint)) -> Result<()> {
    let ts: &TimestampMicrosecondArray = column(batch, "ts")?;
    let future_ts: &TimestampMicrosecondArray = column(batch, "future_ts")?;
    let source: &StringArray = column(batch, "ts_source")?;
    let fingerprint: &FixedSizeBinaryArray = column(batch, "fingerprint")?;
    for row in 0..batch.num_rows() {
        let stated = if source.is_null(row) { ts } else { future_ts };
        let bytes = fingerprint.value(row).try_into().map_err(|_| StoreError::Column("fingerprint"))?;
        found(stated.is_valid(row).then(|| Time(stated.value(row))), Fingerprint(u128::from_le_bytes(bytes)));
    }
    Ok(())
}
