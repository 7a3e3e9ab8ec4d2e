//! Turns panes into a collection that holds each one for as long as it is in a window.
//!
//! Retractions are kept here and emitted when the clock makes them due. Sent ahead of time they
//! would be rescanned at every tick. Each worker does this for the keys that it owns.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::time::Duration;

use differential_dataflow::{AsCollection, VecCollection};
use foldhash::HashMap;
use rrsi_model::pane::window::Period;
use rrsi_model::pane::{Additive, Pane, regroup};
use rrsi_model::time::{DAY, Time, TimeRange};
use serde::{Deserialize, Serialize};
use timely::dataflow::channels::pact::Pipeline;

use crate::by_tick::both_by_tick;
use crate::difference::Difference;
use crate::{Flow, Tick};

pub trait Window: Copy + 'static {
    /// Every range starts and ends on a multiple of this.
    fn stride(self) -> Duration;
    /// Never moves back as the clock moves on.
    fn range(self, clock: Time) -> TimeRange;
}

impl Window for Period {
    fn stride(self) -> Duration {
        Period::stride(self)
    }

    fn range(self, clock: Time) -> TimeRange {
        Period::range(self, clock)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CurrentMonth;

impl Window for CurrentMonth {
    fn stride(self) -> Duration {
        DAY
    }

    fn range(self, clock: Time) -> TimeRange {
        let (since, until) = clock.month();
        TimeRange { since, until }
    }
}

pub fn windowed<'scope, K, V, W>(
    panes: Flow<'scope, Pane<K, V>>,
    clock_readings: Flow<'scope, Time>,
    windows: &[W],
) -> VecCollection<'scope, Tick, (K, W), Difference<V>>
where
    K: Clone + Hash + Eq + 'static,
    V: Additive + 'static,
    W: Window,
{
    let mut clock = Time(0);
    let mut contents: Vec<_> = windows
        .iter()
        .map(|&window| Contents { window, range: window.range(clock), slices: BTreeMap::new() })
        .collect();
    both_by_tick("Window", (panes, Pipeline), (clock_readings, Pipeline), move |tick, panes, readings| {
        clock = readings.into_iter().fold(clock, Time::max);
        let mut updates = Vec::new();
        for contents in &mut contents {
            let window = contents.window;
            let mut emit = |key, value| updates.push(((key, window), tick, Difference(value)));
            contents.move_to(clock, &mut emit);
            contents.add(&panes, &mut emit);
        }
        updates
    })
    .as_collection()
}

/// The slices in `range` have been emitted; those after it are waiting for the clock.
struct Contents<K, V, W> {
    window: W,
    range: TimeRange,
    slices: BTreeMap<Time, HashMap<K, V>>,
}

impl<K: Clone + Hash + Eq, V: Additive, W: Window> Contents<K, V, W> {
    fn move_to(&mut self, clock: Time, emit: &mut impl FnMut(K, V)) {
        let old = self.range;
        let new = self.window.range(clock);
        while let Some(expired) = self.slices.first_entry().filter(|slice| *slice.key() < new.since) {
            let (start, sums) = expired.remove_entry();
            if old.contains(start) {
                sums.into_iter().for_each(|(key, value)| emit(key, value.negated()));
            }
        }
        for (key, value) in self.slices.range(old.until..new.until).flat_map(|(_, sums)| sums) {
            emit(key.clone(), value.clone());
        }
        self.range = new;
    }

    fn add(&mut self, panes: &[Pane<K, V>], emit: &mut impl FnMut(K, V)) {
        let since = self.range.since;
        let stride = self.window.stride();
        let add = |Pane { key, start, value }: Pane<K, V>| {
            self.slices.entry(start).or_default().entry(key.clone()).or_default().add(&value);
            if start < self.range.until {
                emit(key, value);
            }
        };
        let in_range = panes.iter().filter(|pane| pane.start >= since);
        match panes.iter().all(|pane| pane.start == pane.start.floor(stride)) {
            true => in_range.cloned().for_each(add),
            false => regroup(in_range, |start| start.floor(stride)).into_iter().for_each(add),
        }
    }
}
