//! Counts of tool and model calls that only grow, as a monitoring system wants them.

use std::sync::Arc;

use rrsi_model::history::History;
use rrsi_model::pane::Pane;
use rrsi_model::pane::calls::{CallKey, Calls};
use timely::dataflow::channels::pact::{Exchange, Pipeline};

use crate::by_tick::by_tick;
use crate::call_totals::CallTotals;
use crate::run_state::RunState;
use crate::view_keys::ViewKey;
use crate::{Flow, SharedKey};

/// Each is some twenty series. Further ones count under `other`.
pub const MAX_KEYS: usize = 1000;

/// Stored panes are left out, so a new run starts from zero.
pub fn count_calls<H: History>(panes: Flow<'_, Pane<SharedKey<CallKey>, Calls>>, run: &Arc<RunState<H>>) {
    let first_tick = run.first_tick;
    let run = Arc::clone(run);
    let summed = by_tick("SumCalls", panes, Pipeline, move |tick, panes| {
        let new = panes.into_iter().filter(|_| tick >= first_tick);
        new.map(|pane| (pane.key, CallTotals::of(&pane.value))).collect()
    });
    by_tick("CountCalls", summed, Exchange::new(|_: &_| 0), move |_, summed: Vec<(SharedKey<CallKey>, CallTotals)>| {
        let mut totals = run.live.call_totals.lock();
        for (key, new) in summed {
            let has_place = totals.len() < MAX_KEYS || totals.contains_key(&*key);
            totals
                .entry(if has_place { CallKey::clone(&key) } else { key.overflow(&run.config) })
                .or_default()
                .add(&new);
        }
        Vec::<()>::new()
    });
}
