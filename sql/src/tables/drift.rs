//! `drift`: the stored score panes, judged by the same function as the live view.

use std::collections::BTreeMap;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use rrsi_judge::drift::{BaselineResets, Drift, ScoreWindow, assess};
use rrsi_model::pane::Additive;
use rrsi_model::pane::scores::{ScoreKey, Scores};
use rrsi_model::pane::window::{DRIFT_PERIODS, Period};
use rrsi_model::time::Time;
use rrsi_store::columns::Columns;
use rrsi_store::files::FileKind;
use rrsi_store::files::panes::decode_scores;

use super::QueryContext;
use super::running_sums::PaneSum;
use crate::fault::external;

pub struct ScoreSums {
    resets: BaselineResets,
    by_key: BTreeMap<ScoreKey, History>,
}

#[derive(Default)]
struct History {
    days: BTreeMap<ScoreWindow, Scores>,
    /// By their start, the panes that a recent window can still hold.
    recent: BTreeMap<Time, Scores>,
}

impl PaneSum for ScoreSums {
    type Basis = BaselineResets;
    const KINDS: &[FileKind] = &[FileKind::ScorePanes];

    fn new(resets: &BaselineResets) -> Self {
        Self { resets: resets.clone(), by_key: BTreeMap::new() }
    }

    fn since(_: &BaselineResets) -> Option<Time> {
        None
    }

    fn add(&mut self, _: FileKind, panes: &RecordBatch, now: Time) -> rrsi_store::Result<()> {
        let week_since = Period::Week.range(now).since;
        for pane in decode_scores(panes)?.0 {
            let day = self.resets.day_of(&pane);
            let history = self.by_key.entry(pane.key).or_default();
            history.days.entry(day).or_default().add(&pane.value);
            if pane.start >= week_since && day != ScoreWindow::BeforeReset {
                history.recent.entry(pane.start).or_default().add(&pane.value);
            }
        }
        Ok(())
    }
}

impl History {
    /// Those that have sessions, in order.
    fn windows(&mut self, now: Time) -> Vec<(ScoreWindow, Scores)> {
        self.recent = self.recent.split_off(&Period::Week.range(now).since);
        let mut windows = self.days.clone();
        for period in DRIFT_PERIODS {
            let range = period.range(now);
            let sum = windows.entry(ScoreWindow::Recent(period)).or_default();
            self.recent.range(range.since..range.until).for_each(|(_, scores)| sum.add(scores));
        }
        windows.into_iter().filter(|(_, scores)| scores.sessions > 0).collect()
    }
}

pub async fn assess_all(context: &QueryContext<'_>) -> Result<Vec<(ScoreKey, Drift)>> {
    let snapshot = context.query.snapshot;
    let resets = context.catalog.journal().baseline_resets(snapshot.journal).map_err(external)?;
    let judge = |(key, history): (&ScoreKey, &mut History)| {
        let windows = Some(history.windows(snapshot.now)).filter(|windows| !windows.is_empty())?;
        let declared = context.config.tasks.baseline(&key.agent, &key.capability);
        Some((key.clone(), assess(&windows, declared, &context.config.harness.drift)))
    };
    context.sums.scores.read(context, resets, |sums| sums.by_key.iter_mut().filter_map(judge).collect()).await
}

pub fn encode(rows: &[(ScoreKey, Drift)]) -> RecordBatch {
    Columns::of(rows)
        .text("agent", |(key, _)| key.agent.as_str())
        .text("capability", |(key, _)| key.capability.as_str())
        .number("baseline", |(_, drift)| drift.baseline)
        .number("recent", |(_, drift)| drift.recent)
        .integer("sessions", |(_, drift)| drift.sessions)
        .text("period", |(_, drift)| drift.period.name())
        .text("status", |(_, drift)| drift.status.name())
        .finish()
}
