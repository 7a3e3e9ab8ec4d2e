//! Panes as flat rows, which SQL sums without knowing how the dataflow holds them.

use arrow_array::RecordBatch;
use rrsi_model::Label;
use rrsi_model::pane::calls::{Bucket, CallKey, Cell};
use rrsi_model::pane::ledger::{Billing, LedgerKey, Usage};
use rrsi_model::pane::scores::{ScoreKey, Scores};
use rrsi_model::pane::{Additive, CallPane, LedgerPane, Pane, ScorePane, Sparse};
use rrsi_model::record::FailureClass;

use crate::columns::{Cells, Columns};
use crate::{Result, StoreError};

type Entry<'p, K, E, V> = (&'p Pane<K, Sparse<E, V>>, E, V);

/// One row per entry, sorted, so that labels compress and a query for one tool skips the rest.
fn entries<K: Ord, E: Copy + Ord, V: Copy + Additive>(panes: &[Pane<K, Sparse<E, V>>]) -> Vec<Entry<'_, K, E, V>> {
    let mut sorted: Vec<_> = panes.iter().collect();
    sorted.sort_unstable_by_key(|pane| (&pane.key, pane.start));
    sorted.into_iter().flat_map(|pane| pane.value.entries().iter().map(move |entry| (pane, entry.0, entry.1))).collect()
}

pub(crate) fn encode_calls(panes: &[CallPane], commit: i64) -> RecordBatch {
    Columns::of(&entries(panes))
        .time("start", |(pane, ..)| pane.start)
        .text("agent", |(pane, ..)| pane.key.agent.as_str())
        .text("tool", |(pane, ..)| pane.key.tool.as_deref())
        .text("failure_class", |(_, cell, _)| cell.class().name())
        .number("duration_ms", |(_, cell, _)| cell.bucket().map(Bucket::middle_ms))
        .number("max_duration_ms", |(_, cell, _)| cell.bucket().map(Bucket::highest_ms))
        .integer("steps", |(.., steps)| *steps)
        .integer("commit_id", |_| commit)
        .finish()
}

pub(crate) fn decode_calls(row: Cells<'_>) -> Result<CallPane> {
    let class = FailureClass::from_name(row.text("failure_class")?).ok_or(StoreError::Column("failure_class"))?;
    Ok(Pane {
        key: CallKey { agent: row.text("agent")?.into(), tool: row.optional_text("tool")?.map(Label::from) },
        start: row.time("start")?,
        value: Sparse::from_iter([(Cell::new(class, row.optional_number("duration_ms")?), row.integer("steps")?)]),
    })
}

pub(crate) fn encode_ledger(panes: &[LedgerPane], commit: i64) -> RecordBatch {
    Columns::of(&entries(panes))
        .time("start", |(pane, ..)| pane.start)
        .text("agent", |(pane, ..)| pane.key.agent.as_str())
        .text("tenant", |(pane, ..)| pane.key.tenant.as_deref())
        .text("model", |(pane, ..)| pane.key.model.as_deref())
        .text("tool", |(pane, ..)| pane.key.tool.as_deref())
        .integer("billing", |(_, billing, _)| i64::from(billing.0))
        .integer("steps", |(.., usage)| usage.steps)
        .integer("input_tokens", |(.., usage)| usage.input_tokens)
        .integer("cache_read_tokens", |(.., usage)| usage.cache_read_tokens)
        .integer("cache_write_tokens", |(.., usage)| usage.cache_write_tokens)
        .integer("output_tokens", |(.., usage)| usage.output_tokens)
        .nanos("reported_nanos", |(.., usage)| usage.reported)
        .integer("commit_id", |_| commit)
        .finish()
}

pub(crate) fn decode_ledger(row: Cells<'_>) -> Result<LedgerPane> {
    let label = |name| row.optional_text(name).map(|text| text.map(Label::from));
    let billing = Billing(row.integer("billing")?.try_into().map_err(|_| StoreError::Column("billing"))?);
    let usage = Usage {
        steps: row.integer("steps")?,
        input_tokens: row.integer("input_tokens")?,
        cache_read_tokens: row.integer("cache_read_tokens")?,
        cache_write_tokens: row.integer("cache_write_tokens")?,
        output_tokens: row.integer("output_tokens")?,
        reported: row.nanos("reported_nanos")?,
    };
    let agent = row.text("agent")?.into();
    Ok(Pane {
        key: LedgerKey { agent, tenant: label("tenant")?, model: label("model")?, tool: label("tool")? },
        start: row.time("start")?,
        value: Sparse::from_iter([(billing, usage)]),
    })
}

pub(crate) fn encode_scores(panes: &[ScorePane], commit: i64) -> RecordBatch {
    Columns::of(panes)
        .time("start", |pane| pane.start)
        .text("agent", |pane| pane.key.agent.as_str())
        .text("capability", |pane| pane.key.capability.as_str())
        .integer("sessions", |pane| pane.value.sessions)
        .integer("score_sum", |pane| pane.value.sum)
        .integer("score_sum_of_squares", |pane| pane.value.sum_of_squares)
        .integer("commit_id", |_| commit)
        .finish()
}

pub fn decode_scores(row: Cells<'_>) -> Result<ScorePane> {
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
