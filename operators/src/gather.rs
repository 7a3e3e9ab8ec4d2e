//! An operator that gathers several ticks into one result.

use std::collections::BTreeMap;

use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::Operator;

use crate::{Flow, Tick};

pub trait Gatherer<Item>: 'static {
    type Partial;
    type Output;

    /// The tick of the result that an item of `tick` belongs to; never an earlier one.
    fn due(&self, tick: Tick, item: &Item) -> Tick;
    fn begin(&self, due: Tick) -> Self::Partial;
    fn add(&mut self, partial: &mut Self::Partial, item: Item);
    fn finish(&mut self, partial: Self::Partial) -> Option<Self::Output>;
}

/// The last tick of the run of `length` ticks that holds `tick`.
pub fn last_of_run(tick: Tick, length: Tick) -> Tick {
    tick - tick % length + length - 1
}

/// Adds items as they come, and finishes each result once its tick is complete.
pub fn gather<'scope, Item: 'static, G: Gatherer<Item>>(
    name: &str,
    items: Flow<'scope, Item>,
    mut gatherer: G,
) -> Flow<'scope, G::Output> {
    items.unary_frontier(Pipeline, name, |_, _| {
        let mut open = BTreeMap::new();
        move |(input, frontier), output| {
            input.for_each(|stamp, items| {
                for item in items.drain(..) {
                    let due = gatherer.due(*stamp.least().expect("every message has a tick"), &item);
                    let (_, partial) = open.entry(due).or_insert_with(|| (stamp.delayed(&due, 0), gatherer.begin(due)));
                    gatherer.add(partial, item);
                }
            });
            while let Some(complete) = open.first_entry().filter(|entry| !frontier.less_equal(entry.key())) {
                let (capability, partial) = complete.remove();
                output.session(&capability).give_iterator(gatherer.finish(partial).into_iter());
            }
        }
    })
}
