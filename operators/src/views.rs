//! The live views. Panes are the differences, so differential does work in proportion to the
//! panes that a tick adds or expires, never to the steps behind them.

use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::sync::Arc;

use differential_dataflow::operators::CountTotal;
use differential_dataflow::{AsCollection, ExchangeData, Hashable, VecCollection};
use foldhash::HashMap;
use rrsi_judge::drift::{ScoreWindow, assess};
use rrsi_model::history::History;
use rrsi_model::pane::calls::{CallKey, Health};
use rrsi_model::pane::ledger::{LedgerKey, Spend};
use rrsi_model::pane::scores::ScoreKey;
use rrsi_model::pane::window::{DRIFT_PERIODS, HEALTH_PERIODS, Period};
use rrsi_model::pane::{Additive, Pane, PaneSums, ScorePane};
use rrsi_model::record::StepKind;
use rrsi_model::time::Time;
use serde::{Deserialize, Serialize};
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::Exchange as _;
use timely::dataflow::operators::vec::{Filter, Map};
use timely::dataflow::operators::{Concat, OkErr};

use crate::by_tick::by_tick;
use crate::difference::Difference;
use crate::gather::{Gatherer, gather};
use crate::labels::Capped;
use crate::live::Live;
use crate::rows::Rows;
use crate::run_state::RunState;
use crate::totals::count_calls;
use crate::window::{CurrentMonth, windowed};
use crate::{Clock, Flow, SharedKey, Tick};

/// Carries no data; its frontier says which ticks a view shows.
pub type Shown<'scope> = Flow<'scope, ()>;

/// Hashes as its key alone, so that all periods stay with the key's owner.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct InPeriod(SharedKey<CallKey>, Period);

impl Hash for InPeriod {
    fn hash<S: Hasher>(&self, state: &mut S) {
        self.0.hash(state);
    }
}

/// Of tools and of models.
pub fn health<'scope, H: History>(
    panes: Flow<'scope, Capped<CallKey>>,
    clock: Flow<'scope, Time>,
    run: &Arc<RunState<H>>,
) -> Shown<'scope> {
    let calls = sum_at_owner(panes.filter(|pane| pane.key.kind() != StepKind::Agent), run);
    if run.clock == Clock::Wall {
        count_calls(calls.clone(), run);
    }
    let sums = windowed(calls, clock, &HEALTH_PERIODS).map(|(key, period)| InPeriod(key, period)).count_total();
    let sums = sums.map(|(InPeriod(key, period), calls)| ((CallKey::clone(&key), period), calls));
    let is_of_model = |(((key, _), _), ..): &(((CallKey, Period), _), Tick, isize)| key.kind() == StepKind::Model;
    let (models, tools) = sums.inner.ok_err(move |update| if is_of_model(&update) { Ok(update) } else { Err(update) });
    let [models, tools] = [models, tools].map(|updates: Flow<'scope, _>| updates.as_collection());
    let tools = show(tools, &run.live, |live| &live.tool_health, |_, calls| Health::of(&calls.0));
    tools.concat(show(models, &run.live, |live| &live.model_health, |_, calls| Health::of(&calls.0)))
}

pub fn cost_ledger<'scope, H: History>(
    panes: Flow<'scope, Capped<LedgerKey>>,
    clock: Flow<'scope, Time>,
    run: &Arc<RunState<H>>,
) -> Shown<'scope> {
    let by_day = sum_at_owner(panes.map(|Pane { key, start, value }| Pane { key: (start, key), start, value }), run);
    let sums = windowed(by_day, clock, &[CurrentMonth]).map(|(key, _)| key).count_total();
    let config = Arc::clone(&run.config);
    show(
        sums,
        &run.live,
        |live| &live.cost_ledger,
        move |(day, key), bill| Spend::of(*day, key, &bill.0, &config.prices),
    )
}

pub fn drift<'scope, H: History>(
    panes: Flow<'scope, Capped<ScoreKey>>,
    clock: Flow<'scope, Time>,
    run: &Arc<RunState<H>>,
) -> Shown<'scope> {
    let panes = sum_at_owner(panes, run).map(|pane| pane.map_key(|key| ScoreKey::clone(&key)));
    let resets = run.resets.clone();
    let same_resets = run.resets.clone();
    let days = by_tick("ScoreDays", panes.clone(), Pipeline, move |tick, panes| {
        let update = |pane: ScorePane| {
            let day = resets.day_of(&pane);
            ((pane.key, day), tick, Difference(pane.value))
        };
        panes.into_iter().map(update).collect()
    });
    let since_reset = panes.filter(move |pane| !same_resets.forgets(pane));
    let recent = windowed(since_reset, clock, &DRIFT_PERIODS).map(|(key, period)| (key, ScoreWindow::Recent(period)));
    let config = Arc::clone(&run.config);
    let rows = recent.concat(days.as_collection()).reduce(move |key, sums, output| {
        let sums: Vec<_> = sums.iter().map(|(stretch, scores)| (**stretch, scores.0)).collect();
        let declared = config.tasks.baseline(&key.agent, &key.capability);
        output.push((assess(&sums, declared, &config.harness.drift), 1isize));
    });
    show(rows, &run.live, |live| &live.drift, |_, drift| drift)
}

/// The owner is the worker that differential would choose, so a pane travels once, not once for each window.
pub fn sum_at_owner<'scope, K: ExchangeData + Hash, V: ExchangeData + Additive, H: History>(
    panes: Flow<'scope, Pane<K, V>>,
    run: &RunState<H>,
) -> Flow<'scope, Pane<K, V>> {
    let summer = Summer { restored_at: run.first_tick - 1, pane: PhantomData };
    gather("SumPanes", panes.exchange(|pane| pane.key.hashed()), summer).flat_map(|panes| panes)
}

struct Summer<K, V> {
    /// All stored panes go on as one sum.
    restored_at: Tick,
    pane: PhantomData<Pane<K, V>>,
}

impl<K: ExchangeData + Hash, V: ExchangeData + Additive> Gatherer<Pane<K, V>> for Summer<K, V> {
    type Partial = PaneSums<K, V>;
    type Output = Vec<Pane<K, V>>;

    fn due(&self, tick: Tick, _: &Pane<K, V>) -> Tick {
        tick.max(self.restored_at)
    }

    fn begin(&self, _: Tick) -> Self::Partial {
        PaneSums::default()
    }

    fn add(&mut self, sums: &mut Self::Partial, pane: Pane<K, V>) {
        sums.absorb(pane);
    }

    fn finish(&mut self, sums: Self::Partial) -> Option<Self::Output> {
        Some(sums.into_panes())
    }
}

/// Mirrors a collection with one value per key into the first process's [`Live`], a whole tick at a time.
fn show<'scope, K: ExchangeData + Hash, V: Clone + 'static, Row: timely::ExchangeData + Clone>(
    collection: VecCollection<'scope, Tick, (K, V), isize>,
    live: &Arc<Live>,
    rows: fn(&Live) -> &Rows<K, Row>,
    to_row: impl Fn(&K, V) -> Row + 'static,
) -> Shown<'scope> {
    let changes = by_tick("ToRows", collection.inner, Pipeline, move |_, mut updates| {
        // One message may carry several ticks. Within a tick, the old row goes before the new comes.
        updates.sort_by_key(|(_, tick, count)| (*tick, *count));
        let newest: HashMap<K, Option<V>> =
            updates.into_iter().map(|((key, value), _, count)| (key, (count > 0).then_some(value))).collect();
        vec![Vec::from_iter(newest.into_iter().map(|(key, value)| (value.map(|value| to_row(&key, value)), key)))]
    });
    let live = Arc::clone(live);
    by_tick("Show", changes, Exchange::new(|_: &_| 0), move |_, changes: Vec<Vec<(Option<Row>, K)>>| {
        rows(&live).publish(changes.into_iter().flatten().map(|(row, key)| (key, row)));
        Vec::new()
    })
}
