//! `drift`: the stored score panes, judged by the same function as the live view.

use std::collections::BTreeMap;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use rrsi_judge::drift::{Drift, ScoreWindow, assess};
use rrsi_model::pane::Additive;
use rrsi_model::pane::scores::{ScoreKey, Scores};
use rrsi_model::pane::window::DRIFT_PERIODS;
use rrsi_model::time::TimeRange;
use rrsi_store::columns::{Cells, Columns};
use rrsi_store::files::panes::decode_score;

use super::QueryContext;
use crate::fault::external;

const PANES: &str = "
    SELECT agent, capability, start, sum(sessions) AS sessions, sum(score_sum) AS score_sum,
           sum(score_sum_of_squares) AS score_sum_of_squares
    FROM score_panes GROUP BY agent, capability, start HAVING sum(sessions) > 0";

pub async fn assess_all(context: &QueryContext<'_>) -> Result<Vec<(ScoreKey, Drift)>> {
    let ranges = DRIFT_PERIODS.map(|period| (period, period.range(context.query.snapshot.now)));
    let resets = context.catalog.journal().baseline_resets(context.query.snapshot.journal).map_err(external)?;
    let mut sums: BTreeMap<ScoreKey, BTreeMap<ScoreWindow, Scores>> = BTreeMap::new();
    for row in context.batches(PANES).await?.iter().flat_map(Cells::rows) {
        let pane = decode_score(row).map_err(external)?;
        let counts_in = |range: &TimeRange| range.contains(pane.start) && !resets.forgets(&pane);
        let windows =
            ranges.iter().filter(|(_, range)| counts_in(range)).map(|(period, _)| ScoreWindow::Recent(*period));
        let of_key = sums.entry(pane.key.clone()).or_default();
        for stretch in windows.chain([resets.day_of(&pane)]) {
            of_key.entry(stretch).or_default().add(&pane.value);
        }
    }
    let judge = |(key, sums): (ScoreKey, BTreeMap<ScoreWindow, Scores>)| {
        let declared = context.config.tasks.baseline(&key.agent, &key.capability);
        (key, assess(&Vec::from_iter(sums), declared, &context.config.harness.drift))
    };
    Ok(sums.into_iter().map(judge).collect())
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
