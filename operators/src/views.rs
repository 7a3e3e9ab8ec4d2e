//! The live views. Panes are the differences, so differential does work in proportion to the
//! panes that a tick adds or expires, never to the steps behind them.

use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use differential_dataflow::operators::CountTotal;
use differential_dataflow::{AsCollection, VecCollection};
use rrsi_model::drift::{Stretch, assess};
use rrsi_model::pane::calls::Health;
use rrsi_model::pane::ledger::Spend;
use rrsi_model::pane::window::{DRIFT_PERIODS, HEALTH_PERIODS};
use rrsi_model::pane::{CallPane, LedgerPane, Pane, ScorePane};
use rrsi_model::time::Time;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::vec::{Filter, Map};

use crate::by_tick::by_tick;
use crate::difference::Difference;
use crate::live::{Live, Rows};
use crate::run_state::RunState;
use crate::window::{CurrentMonth, windowed};
use crate::{Flow, Tick};

/// Carries no data; its frontier says which ticks a view shows.
type Shown<'scope> = Flow<'scope, ()>;

pub fn tool_health<'scope, H>(
    panes: Flow<'scope, CallPane>,
    clock: Flow<'scope, Time>,
    run: &Arc<RunState<H>>,
) -> Shown<'scope> {
    let of_tools = panes.filter(|pane| pane.key.tool.is_some());
    let sums = windowed(of_tools, clock, &HEALTH_PERIODS).count_total();
    show(sums, &run.live, |live| &live.tool_health, |_, calls| Health::of(&calls.0))
}

pub fn cost_ledger<'scope, H>(
    panes: Flow<'scope, LedgerPane>,
    clock: Flow<'scope, Time>,
    run: &Arc<RunState<H>>,
) -> Shown<'scope> {
    let by_day = panes.map(|Pane { key, start, value }| Pane { key: (start, key), start, value });
    let sums = windowed(by_day, clock, &[CurrentMonth]).map(|(key, _)| key).count_total();
    let config = Arc::clone(&run.config);
    show(
        sums,
        &run.live,
        |live| &live.cost_ledger,
        move |(day, key), bill| Spend::of(*day, key, &bill.0, &config.prices),
    )
}

pub fn drift<'scope, H>(
    panes: Flow<'scope, ScorePane>,
    clock: Flow<'scope, Time>,
    run: &Arc<RunState<H>>,
) -> Shown<'scope> {
    let (resets, same_resets) = (run.resets.clone(), run.resets.clone());
    let days = by_tick("ScoreDays", panes.clone(), Pipeline, move |tick, panes| {
        let update = |pane: ScorePane| {
            let day = resets.day_of(&pane);
            ((pane.key, day), tick, Difference(pane.value))
        };
        panes.into_iter().map(update).collect()
    });
    let since_reset = panes.filter(move |pane| !same_resets.forgets(pane));
    let recent = windowed(since_reset, clock, &DRIFT_PERIODS).map(|(key, period)| (key, Stretch::Recent(period)));
    let config = Arc::clone(&run.config);
    let rows = recent.concat(days.as_collection()).reduce(move |key, sums, output| {
        let sums: Vec<_> = sums.iter().map(|(stretch, scores)| (**stretch, scores.0)).collect();
        let declared = config.tasks.baseline(&key.agent, &key.capability);
        output.push((assess(&sums, declared, &config.harness.drift), 1isize));
    });
    show(rows, &run.live, |live| &live.drift, |_, drift| drift)
}

/// Mirrors a collection with one value per key into [`Live`], a whole tick at a time.
fn show<'scope, K: Clone + Hash + Eq + 'static, V: Clone + 'static, Row: 'static>(
    collection: VecCollection<'scope, Tick, (K, V), isize>,
    live: &Arc<Live>,
    rows: fn(&Live) -> &Rows<K, Row>,
    to_row: impl Fn(&K, V) -> Row + 'static,
) -> Shown<'scope> {
    let live = Arc::clone(live);
    by_tick("Show", collection.inner, Pipeline, move |_, mut updates| {
        // One message may carry several ticks. Within a tick, the old row goes before the new comes.
        updates.sort_by_key(|(_, tick, count)| (*tick, *count));
        let changes: Vec<_> = updates
            .into_iter()
            .map(|((key, value), _, count)| ((count > 0).then(|| to_row(&key, value)), key))
            .collect();
        let mut rows = rows(&live).lock();
        for (row, key) in changes {
            match row {
                Some(row) => rows.insert(key, row),
                None => rows.remove(&key),
            };
        }
        live.revision.fetch_add(1, Ordering::Release);
        Vec::new()
    })
}
