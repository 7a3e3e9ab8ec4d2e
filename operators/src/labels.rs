//! Bounds the keys of the live views. Past the limit, a new key's panes count under `other`.
//! History is written from the panes as they were, so SQL has every label.
//!
//! Every worker has a copy of the list of admitted keys, which only grows, so a key's panes go
//! wholly one way or the other. While there is room, a new key's panes wait for the end of their
//! tick, when the first worker admits the busiest. Once the list is full, nothing waits or travels.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use rrsi_config::Config;
use rrsi_formats::decode::MAX_CLOCK_LEAD;
use rrsi_model::pane::{Additive, Pane, PaneSums, Panes};
use rrsi_model::time::Time;
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::vec::{Broadcast, Map};
use timely::dataflow::operators::{Concat, OkErr};

use crate::by_tick::{both_by_tick, by_tick};
use crate::view_keys::{PaneOf, ViewKey};
use crate::{Flow, SharedKey};

/// A key, and the start of the era that it asks to be listed for.
type LabelList<K> = (Time, K);

pub type Capped<K> = Pane<SharedKey<K>, <K as ViewKey>::Value>;

struct List<K: Eq> {
    config: Arc<Config>,
    eras: BTreeMap<Time, HashMap<K, SharedKey<K>>>,
    newest: Time,
}

impl<K: ViewKey> List<K> {
    fn new(config: &Arc<Config>) -> Self {
        Self { config: Arc::clone(config), eras: BTreeMap::new(), newest: Time(0) }
    }

    fn limit(&self) -> usize {
        self.config.harness.memory.live_keys
    }

    /// Returns where the view starts at the earliest, now that there are panes of this time.
    fn move_to(&mut self, time: Time) -> Time {
        self.newest = self.newest.max(time);
        let horizon = K::horizon(self.newest - MAX_CLOCK_LEAD);
        self.eras.retain(|era, _| *era >= K::era(horizon));
        horizon
    }

    /// Whether it was not listed before, and is now.
    fn admit(&mut self, (era, key): &LabelList<K>) -> bool {
        let limit = self.limit();
        let keys = self.eras.entry(*era).or_default();
        keys.len() < limit && keys.insert(key.clone(), SharedKey::new(key.clone())).is_none()
    }

    /// The panes under the keys that they count under, and those that must wait to know.
    fn sort(&mut self, panes: &[PaneOf<K>], may_wait: bool) -> (Vec<Capped<K>>, Vec<PaneOf<K>>) {
        let horizon = self.move_to(panes.iter().map(|pane| pane.start).max().unwrap_or_default());
        let mut settled = Vec::new();
        let mut waiting = Vec::new();
        let mut overflow = PaneSums::<K, K::Value>::default();
        let none = HashMap::default();
        for same_start in panes.chunk_by(|a, b| a.start == b.start).filter(|panes| panes[0].start >= horizon) {
            let keys = self.eras.get(&K::era(same_start[0].start)).unwrap_or(&none);
            for pane in same_start {
                if let Some(key) = keys.get(&pane.key) {
                    settled.push(Pane { key: key.clone(), start: pane.start, value: pane.value.clone() });
                } else if may_wait && keys.len() < self.limit() {
                    waiting.push(pane.clone());
                } else {
                    overflow.at(pane.key.overflow(&self.config), pane.start).add(&pane.value);
                }
            }
        }
        settled.extend(overflow.into_panes().into_iter().map(|pane| pane.map_key(SharedKey::new)));
        (settled, waiting)
    }
}

fn busiest_first<K: ViewKey>(keys: impl Iterator<Item = (LabelList<K>, i64)>) -> Vec<(LabelList<K>, i64)> {
    let mut sums: HashMap<LabelList<K>, i64> = HashMap::default();
    keys.for_each(|(listing, steps)| *sums.entry(listing).or_default() += steps);
    let mut sums = Vec::from_iter(sums);
    sums.sort_unstable_by_key(|(_, steps)| Reverse(*steps));
    sums
}

/// No more of an era than would fill its list.
fn proposals<K: ViewKey>(panes: &[PaneOf<K>], limit: usize) -> Vec<(LabelList<K>, i64)> {
    let listing = |Pane { key, start, value }: &PaneOf<K>| ((K::era(*start), key.clone()), K::steps(value));
    let mut keys = busiest_first(panes.iter().map(listing));
    let mut counts = HashMap::<Time, usize>::default();
    keys.retain(|((era, _), _)| *counts.entry(*era).and_modify(|count| *count += 1).or_insert(1) <= limit);
    keys
}

pub fn cap<'scope, K: ViewKey>(panes: Flow<'scope, Arc<Panes>>, config: &Arc<Config>) -> Flow<'scope, Capped<K>> {
    let list = Rc::new(RefCell::new(List::<K>::new(config)));
    let known = Rc::clone(&list);
    let mut master = List::<K>::new(config);
    let limit = list.borrow().limit();
    let sorted = panes.flat_map(move |panes| {
        let (settled, waiting) = known.borrow_mut().sort(K::panes(&panes), true);
        let waiting = (!waiting.is_empty()).then(|| Err(Rc::new(waiting)));
        (!settled.is_empty()).then_some(Ok(settled)).into_iter().chain(waiting)
    });
    let (settled, waiting): (Flow<'scope, _>, Flow<'scope, _>) = sorted.ok_err(|panes| panes);

    let proposed = waiting.clone().flat_map(move |panes| proposals::<K>(&panes, limit));
    let admitted = by_tick("AdmitKeys", proposed, Exchange::new(|_: &_| 0), move |_, proposed| {
        master.move_to(proposed.iter().map(|((era, _), _)| *era).max().unwrap_or_default());
        let listings = busiest_first(proposed.into_iter()).into_iter().map(|(listing, _)| listing);
        listings.filter(|listing| master.admit(listing)).collect()
    });
    let inputs = ((waiting, Pipeline), (admitted.broadcast(), Pipeline));
    let decided = both_by_tick("CapKeys", inputs.0, inputs.1, move |_, waiting, admitted| {
        let mut list = list.borrow_mut();
        admitted.iter().for_each(|listing| _ = list.admit(listing));
        waiting.iter().map(|panes| list.sort(panes, false).0).collect()
    });
    settled.concat(decided).flat_map(|panes| panes)
}
