//! Panes as flat rows, which SQL sums without knowing how the dataflow holds them.

use arrow_array::{
    Array, BinaryArray, Decimal128Array, Float64Array, Int64Array, RecordBatch, TimestampMicrosecondArray,
};
use rrsi_model::Label;
use rrsi_model::money::Nanos;
use rrsi_model::pane::ViewPane;
use rrsi_model::pane::arms::{ArmKey, Segment};
use rrsi_model::pane::calls::{Bucket, CallKey, Cell};
use rrsi_model::pane::ledger::{Bill, Billing, LedgerKey, Usage};
use rrsi_model::pane::load::{Load, LoadKey};
use rrsi_model::pane::scores::{ScoreKey, Scores};
use rrsi_model::pane::views::GroupKey;
use rrsi_model::pane::{Additive, ArmPane, CallPane, LedgerPane, LoadPane, Pane, ScorePane, Sparse};
use rrsi_model::record::FailureClass;
use rrsi_model::time::Time;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::packed::{pack, unpack};
use super::table::Rows;
use crate::columns::{Cells, column, flags, texts};
use crate::{Result, StoreError};

/// So many are written at a time, which bounds a row group.
pub(crate) const AT_ONCE: usize = 1024;

/// The panes of a batch, and the commit of each.
pub type Decoded<P> = Result<(Vec<P>, Vec<i64>)>;

type Entry<'p, K, E, V> = (&'p Pane<K, Sparse<E, V>>, E, V);

fn entries<K, E: Copy + Ord, V: Copy + Additive>(panes: &[Pane<K, Sparse<E, V>>]) -> Vec<Entry<'_, K, E, V>> {
    panes.iter().flat_map(|pane| pane.value.entries().iter().map(move |entry| (pane, entry.0, entry.1))).collect()
}

fn integers<'b>(batch: &'b RecordBatch, name: &'static str) -> Result<&'b [i64]> {
    Ok(column::<Int64Array>(batch, name)?.values())
}

pub(crate) fn encode_calls(rows: &mut Rows, panes: &[CallPane], commit: i64) {
    rows.append(&entries(panes))
        .time("start", |(pane, ..)| pane.start)
        .label("agent", |(pane, ..)| pane.key.agent.as_str())
        .label("tool", |(pane, ..)| pane.key.tool.as_deref())
        .label("model", |(pane, ..)| pane.key.model.as_deref())
        .flag("non_production", |(_, cell, _)| cell.non_production().then_some(true))
        .label("failure_class", |(_, cell, _)| cell.class().name())
        .number("duration_ms", |(_, cell, _)| cell.bucket().map(Bucket::middle_ms))
        .number("max_duration_ms", |(_, cell, _)| cell.bucket().map(Bucket::highest_ms))
        .integer("steps", |(.., steps)| *steps)
        .integer("commit_id", |_| commit);
}

pub fn decode_calls(batch: &RecordBatch) -> Decoded<CallPane> {
    let agent = texts(batch, "agent")?;
    let tool = texts(batch, "tool")?;
    let class = texts(batch, "failure_class")?;
    let model = texts(batch, "model")?;
    let non_production = flags(batch, "non_production")?;
    let steps = integers(batch, "steps")?;
    let commits = integers(batch, "commit_id")?;
    let starts: &TimestampMicrosecondArray = column(batch, "start")?;
    let durations: &Float64Array = column(batch, "duration_ms")?;
    let entry = |row: &usize| {
        let class = class(*row).and_then(FailureClass::from_name).ok_or(StoreError::Column("failure_class"))?;
        Ok((
            Cell::new(class, non_production(*row), durations.is_valid(*row).then(|| durations.value(*row))),
            steps[*row],
        ))
    };
    let name = |row: usize| (starts.value(row), commits[row], tool(row), model(row), agent(row));
    let pane = |rows: &[usize]| {
        let (start, commit, tool, model, agent) = name(rows[0]);
        let key = CallKey {
            agent: agent.unwrap_or_default().into(),
            tool: tool.map(Label::from),
            model: model.map(Label::from),
        };
        Ok((Pane { key, start: Time(start), value: rows.iter().map(entry).collect::<Result<_>>()? }, commit))
    };
    Vec::from_iter(0..batch.num_rows()).chunk_by(|a, b| name(*a) == name(*b)).map(pane).collect()
}

pub(crate) fn encode_ledger(rows: &mut Rows, panes: &[LedgerPane], commit: i64) {
    rows.append(&entries(panes))
        .time("start", |(pane, ..)| pane.start)
        .label("agent", |(pane, ..)| pane.key.agent.as_str())
        .label("tenant", |(pane, ..)| pane.key.tenant.as_deref())
        .label("model", |(pane, ..)| pane.key.model.as_deref())
        .label("tool", |(pane, ..)| pane.key.tool.as_deref())
        .integer("billing", |(_, billing, _)| i64::from(billing.0))
        .integer("steps", |(.., usage)| usage.steps)
        .integer("input_tokens", |(.., usage)| usage.input_tokens)
        .integer("cache_read_tokens", |(.., usage)| usage.cache_read_tokens)
        .integer("cache_write_tokens", |(.., usage)| usage.cache_write_tokens)
        .integer("output_tokens", |(.., usage)| usage.output_tokens)
        .nanos("reported_nanos", |(.., usage)| usage.reported)
        .integer("commit_id", |_| commit);
}

pub(crate) fn decode_ledger(batch: &RecordBatch) -> Decoded<LedgerPane> {
    let labels = |name| texts(batch, name);
    let integers = |name| integers(batch, name);
    let agent = labels("agent")?;
    let tenant = labels("tenant")?;
    let model = labels("model")?;
    let tool = labels("tool")?;
    let billings = integers("billing")?;
    let steps = integers("steps")?;
    let commits = integers("commit_id")?;
    let inputs = integers("input_tokens")?;
    let outputs = integers("output_tokens")?;
    let cache_reads = integers("cache_read_tokens")?;
    let cache_writes = integers("cache_write_tokens")?;
    let starts: &TimestampMicrosecondArray = column(batch, "start")?;
    let reported: &Decimal128Array = column(batch, "reported_nanos")?;
    let pane = |row: usize| {
        let usage = Usage {
            steps: steps[row],
            input_tokens: inputs[row],
            cache_read_tokens: cache_reads[row],
            cache_write_tokens: cache_writes[row],
            output_tokens: outputs[row],
            reported: Nanos(reported.value(row)),
        };
        let key = LedgerKey {
            agent: agent(row).unwrap_or_default().into(),
            tenant: tenant(row).map(Label::from),
            model: model(row).map(Label::from),
            tool: tool(row).map(Label::from),
        };
        Pane { key, start: Time(starts.value(row)), value: Bill::one(Billing(billings[row] as u16), usage) }
    };
    Ok(((0..batch.num_rows()).map(pane).collect(), commits.to_vec()))
}

pub(crate) fn encode_scores(rows: &mut Rows, panes: &[ScorePane], commit: i64) {
    rows.append(panes)
        .time("start", |pane| pane.start)
        .label("agent", |pane| pane.key.agent.as_str())
        .label("capability", |pane| pane.key.capability.as_str())
        .integer("sessions", |pane| pane.value.sessions)
        .integer("score_sum", |pane| pane.value.sum)
        .integer("score_sum_of_squares", |pane| pane.value.sum_of_squares)
        .integer("commit_id", |_| commit);
}

pub fn decode_scores(batch: &RecordBatch) -> Decoded<ScorePane> {
    Cells::rows(batch).map(|row| Ok((decode_score(row)?, row.integer("commit_id")?))).collect()
}

fn decode_score(row: Cells<'_>) -> Result<ScorePane> {
    Ok(Pane {
        key: ScoreKey { agent: row.text("agent")?.into(), capability: row.text("capability")?.into() },
        start: row.time("start")?,
        value: Scores {
            sessions: row.integer("sessions")?,
            sum: row.integer("score_sum")?,
            sum_of_squares: row.integer("score_sum_of_squares")?,
        },
    })
}

pub(crate) fn encode_load(rows: &mut Rows, panes: &[LoadPane], commit: i64) {
    rows.append(panes)
        .time("start", |pane| pane.start)
        .label("model", |pane| if let LoadKey::Model(model) = &pane.key { Some(model.as_str()) } else { None })
        .label("tool", |pane| if let LoadKey::Tool(tool) = &pane.key { Some(tool.as_str()) } else { None })
        .integer("requests", |pane| pane.value.requests)
        .integer("input_tokens", |pane| pane.value.input_tokens)
        .integer("output_tokens", |pane| pane.value.output_tokens)
        .integer("busy_micros", |pane| pane.value.busy_micros)
        .integer("untimed_requests", |pane| pane.value.untimed_requests)
        .integer("commit_id", |_| commit);
}

pub(crate) fn decode_load(batch: &RecordBatch) -> Decoded<LoadPane> {
    let pane = |row: Cells<'_>| {
        let key = match row.optional_text("model")? {
            Some(model) => LoadKey::Model(model.into()),
            None => LoadKey::Tool(row.text("tool")?.into()),
        };
        let value = Load {
            requests: row.integer("requests")?,
            input_tokens: row.integer("input_tokens")?,
            output_tokens: row.integer("output_tokens")?,
            busy_micros: row.integer("busy_micros")?,
            untimed_requests: row.integer("untimed_requests")?,
        };
        Ok((Pane { key, start: row.time("start")?, value }, row.integer("commit_id")?))
    };
    Cells::rows(batch).map(pane).collect()
}

pub(crate) fn encode_arms(rows: &mut Rows, panes: &[ArmPane], commit: i64) {
    rows.append(panes)
        .time("start", |pane| pane.start)
        .label("suggestion_id", |pane| pane.key.suggestion_id.as_str())
        .integer("stratum", |pane| i64::from(pane.key.stratum))
        .label("tenant", |pane| if let Segment::Tenant(name) = &pane.key.segment { Some(name.as_str()) } else { None })
        .label(
            "capability",
            |pane| if let Segment::Capability(name) = &pane.key.segment { Some(name.as_str()) } else { None },
        )
        .flag("reached", |pane| (pane.key.segment == Segment::Reached).then_some(true))
        .bytes("sums", |pane, bytes| pack(&pane.value, bytes))
        .integer("commit_id", |_| commit);
}

pub(crate) fn decode_arms(batch: &RecordBatch) -> Decoded<ArmPane> {
    decode_arms_if(batch, |_, _| true)
}

/// `is_wanted` is asked with the suggestion and the commit of each.
pub(crate) fn decode_arms_if(batch: &RecordBatch, is_wanted: impl Fn(&str, i64) -> bool) -> Decoded<ArmPane> {
    let id = texts(batch, "suggestion_id")?;
    let tenant = texts(batch, "tenant")?;
    let capability = texts(batch, "capability")?;
    let strata = integers(batch, "stratum")?;
    let commits = integers(batch, "commit_id")?;
    let reached = flags(batch, "reached")?;
    let (starts, sums): (&TimestampMicrosecondArray, &BinaryArray) = (column(batch, "start")?, column(batch, "sums")?);
    let pane = |row: usize| {
        let segment = match (tenant(row), capability(row)) {
            (Some(tenant), _) => Segment::Tenant(tenant.into()),
            (_, Some(capability)) => Segment::Capability(capability.into()),
            _ if reached(row) => Segment::Reached,
            _ => Segment::All,
        };
        let key = ArmKey { suggestion_id: id(row).unwrap_or_default().into(), stratum: strata[row] as u32, segment };
        Ok((Pane { key, start: Time(starts.value(row)), value: unpack(sums.value(row), "sums")? }, commits[row]))
    };
    (0..batch.num_rows()).filter(|row| is_wanted(id(*row).unwrap_or_default(), commits[*row])).map(pane).collect()
}

pub(crate) fn encode_views(rows: &mut Rows, panes: &[ViewPane], commit: i64) {
    rows.append(panes)
        .time("expires_at", |pane| pane.start)
        .integer("view_id", |pane| pane.key.view)
        .bytes("group_key", |pane, bytes| bytes.extend_from_slice(&pane.key.group))
        .bytes("sums", |pane, bytes| pack(&pane.value, bytes))
        .integer("commit_id", |_| commit);
}

/// `is_wanted` is asked with the view of each, and when it expires.
pub fn decode_views_if(batch: &RecordBatch, is_wanted: impl Fn(i64, Time) -> bool) -> Decoded<ViewPane> {
    let views = integers(batch, "view_id")?;
    let commits = integers(batch, "commit_id")?;
    let expiries: &TimestampMicrosecondArray = column(batch, "expires_at")?;
    let groups: &BinaryArray = column(batch, "group_key")?;
    let sums: &BinaryArray = column(batch, "sums")?;
    let pane = |row: usize| {
        let key = GroupKey { view: views[row], group: groups.value(row).into() };
        Ok((Pane { key, start: Time(expiries.value(row)), value: unpack(sums.value(row), "sums")? }, commits[row]))
    };
    (0..batch.num_rows()).filter(|row| is_wanted(views[*row], Time(expiries.value(*row)))).map(pane).collect()
}

/// For panes that only rrsi reads.
pub(crate) fn encode_packed<K: Serialize, V: Serialize>(rows: &mut Rows, panes: &[Pane<K, V>], commit: i64) {
    rows.append(panes)
        .time("start", |pane| pane.start)
        .bytes("pane_key", |pane, bytes| pack(&pane.key, bytes))
        .bytes("sums", |pane, bytes| pack(&pane.value, bytes))
        .integer("commit_id", |_| commit);
}

pub fn decode_packed<K: DeserializeOwned, V: DeserializeOwned>(batch: &RecordBatch) -> Decoded<Pane<K, V>> {
    let starts: &TimestampMicrosecondArray = column(batch, "start")?;
    let keys: &BinaryArray = column(batch, "pane_key")?;
    let sums: &BinaryArray = column(batch, "sums")?;
    let pane = |row: usize| {
        let key = unpack(keys.value(row), "pane_key")?;
        Ok(Pane { key, start: Time(starts.value(row)), value: unpack(sums.value(row), "sums")? })
    };
    Ok(((0..batch.num_rows()).map(pane).collect::<Result<_>>()?, integers(batch, "commit_id")?.to_vec()))
}
