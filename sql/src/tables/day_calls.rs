//! `day_calls`: the call panes of the last 24 hours, summed over time.

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use foldhash::HashMap;
use rrsi_model::pane::Additive;
use rrsi_model::pane::calls::{Bucket, CallKey, Calls};
use rrsi_model::pane::window::Period;
use rrsi_model::time::Time;
use rrsi_store::columns::Columns;
use rrsi_store::files::FileKind;
use rrsi_store::files::panes::decode_calls;

use super::QueryContext;
use super::running_sums::PaneSum;

#[derive(Default)]
pub struct CallSums(HashMap<CallKey, Calls>);

impl PaneSum for CallSums {
    type Basis = Time;
    const KINDS: &[FileKind] = &[FileKind::CallPanes];

    fn new(_: &Time) -> Self {
        Self::default()
    }

    fn since(since: &Time) -> Option<Time> {
        Some(*since)
    }

    fn add(&mut self, _: FileKind, panes: &RecordBatch, _: Time) -> rrsi_store::Result<()> {
        decode_calls(panes)?.0.into_iter().for_each(|pane| self.0.entry(pane.key).or_default().add(&pane.value));
        Ok(())
    }
}

pub async fn read(context: &QueryContext<'_>) -> Result<RecordBatch> {
    let since = Period::Day.range(context.query.snapshot.now).since;
    context.sums.calls.read(context, since, |sums| encode(sums)).await
}

pub fn encode(sums: &CallSums) -> RecordBatch {
    let cells =
        sums.0.iter().flat_map(|(key, calls)| calls.entries().iter().map(move |(cell, steps)| (key, cell, steps)));
    Columns::of(&Vec::from_iter(cells))
        .text("agent", |(key, ..)| key.agent.as_str())
        .text("tool", |(key, ..)| key.tool.as_deref())
        .text("model", |(key, ..)| key.model.as_deref())
        .flag("non_production", |(_, cell, _)| cell.non_production())
        .text("failure_class", |(_, cell, _)| cell.class().name())
        .number("duration_ms", |(_, cell, _)| cell.bucket().map(Bucket::middle_ms))
        .integer("steps", |(.., steps)| **steps)
        .finish()
}
