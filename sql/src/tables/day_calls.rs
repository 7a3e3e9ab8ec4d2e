//! `day_calls` and `call_counts`: the call panes of the last 24 hours, summed over time.

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use foldhash::HashMap;
use rrsi_model::pane::calls::{Bucket, COARSE, CallKey, Calls, Cell};
use rrsi_model::pane::window::Period;
use rrsi_model::pane::{Additive, Sparse};
use rrsi_model::time::Time;
use rrsi_store::columns::Columns;
use rrsi_store::files::FileKind;
use rrsi_store::files::panes::decode_calls;

use super::QueryContext;
use super::running_sums::PaneSum;

#[derive(Default)]
pub struct CallSums(HashMap<CallKey, OfCallee>);

#[derive(Default)]
struct OfCallee {
    day: Calls,
    /// By the start of their pane, and with no durations.
    last_hour: Sparse<(Time, Cell), i64>,
}

fn untimed(cell: Cell) -> Cell {
    Cell::new(cell.class(), cell.non_production(), None)
}

impl PaneSum for CallSums {
    type Basis = Time;
    const KINDS: &[FileKind] = &[FileKind::CallPanes];

    fn new(_: &Time) -> Self {
        Self::default()
    }

    fn since(since: &Time) -> Option<Time> {
        Some(*since)
    }

    fn add(&mut self, _: FileKind, panes: &RecordBatch, now: Time) -> rrsi_store::Result<()> {
        let hour_since = Period::Hour.range(now).since;
        for pane in decode_calls(panes)?.0 {
            let sums = self.0.entry(pane.key).or_default();
            sums.day.add(&pane.value);
            for (cell, steps) in pane.value.entries().iter().filter(|_| pane.start >= hour_since) {
                sums.last_hour.add_entry((pane.start, untimed(*cell)), *steps);
            }
        }
        Ok(())
    }
}

pub async fn read(context: &QueryContext<'_>, encode: fn(&CallSums, Time) -> RecordBatch) -> Result<RecordBatch> {
    let now = context.query.snapshot.now;
    let hour_since = Period::Hour.range(now).since;
    let widen_and_encode = |sums: &mut CallSums| {
        for OfCallee { last_hour, .. } in sums.0.values_mut() {
            let kept = last_hour.entries().iter().filter(|((start, _), _)| *start >= hour_since);
            *last_hour = kept.map(|&((start, cell), steps)| ((widened(start, now), cell), steps)).collect();
        }
        encode(sums, now)
    };
    context.sums.calls.read(context, Period::Day.range(now).since, widen_and_encode).await
}

fn widened(start: Time, now: Time) -> Time {
    if start >= Period::FiveMinutes.range(now).since { start } else { start.floor(COARSE) }
}

pub fn encode_counts(sums: &CallSums, now: Time) -> RecordBatch {
    let mut rows = Vec::new();
    for (key, OfCallee { day, last_hour }) in &sums.0 {
        let by_class = Calls::from_iter(day.entries().iter().map(|(cell, steps)| (untimed(*cell), *steps)));
        for &(cell, in_day) in by_class.entries() {
            let [in_five_minutes, in_hour] = [Period::FiveMinutes, Period::Hour].map(|period| {
                let since = period.range(now).since;
                let counted = last_hour.entries().iter().filter(|((start, its), _)| *its == cell && *start >= since);
                counted.map(|(_, steps)| steps).sum::<i64>()
            });
            rows.push((key, cell, [in_five_minutes, in_hour, in_day]));
        }
    }
    Columns::of(&rows)
        .text("agent", |(key, ..)| key.agent.as_str())
        .text("tool", |(key, ..)| key.tool.as_deref())
        .text("model", |(key, ..)| key.model.as_deref())
        .flag("non_production", |(_, cell, _)| cell.non_production())
        .text("failure_class", |(_, cell, _)| cell.class().name())
        .integer("steps_5m", |(.., steps)| steps[0])
        .integer("steps_1h", |(.., steps)| steps[1])
        .integer("steps_24h", |(.., steps)| steps[2])
        .finish()
}

pub fn encode(sums: &CallSums, _: Time) -> RecordBatch {
    let cells =
        sums.0.iter().flat_map(|(key, sums)| sums.day.entries().iter().map(move |(cell, steps)| (key, cell, steps)));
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
