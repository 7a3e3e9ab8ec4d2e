//! Operators that see each tick once, whole, and in order.

use std::collections::BTreeMap;

use timely::dataflow::channels::pact::{ParallelizationContract, Pipeline};
use timely::dataflow::operators::generic::operator::empty;
use timely::dataflow::operators::{Capability, InputCapability, Operator};

use crate::{Flow, Tick};

struct Pending<A, B> {
    capability: Capability<Tick>,
    first: Vec<A>,
    second: Vec<B>,
}

fn pending_at<'p, A, B>(
    pending: &'p mut BTreeMap<Tick, Pending<A, B>>,
    input: &InputCapability<Tick>,
) -> &'p mut Pending<A, B> {
    let capability = input.retain_least(0).expect("every message has a tick");
    pending.entry(*capability.time()).or_insert(Pending { capability, first: Vec::new(), second: Vec::new() })
}

/// Calls `logic` with all that `input` has at a tick, once no more can come.
pub fn by_tick<'scope, A: 'static, O: 'static>(
    name: &str,
    input: Flow<'scope, A>,
    route: impl ParallelizationContract<Tick, Vec<A>>,
    mut logic: impl FnMut(Tick, Vec<A>) -> Vec<O> + 'static,
) -> Flow<'scope, O> {
    let nothing: Flow<'scope, ()> = empty(input.scope());
    both_by_tick(name, (input, route), (nothing, Pipeline), move |tick, items, _| logic(tick, items))
}

pub fn both_by_tick<'scope, A: 'static, B: 'static, O: 'static>(
    name: &str,
    (first, first_route): (Flow<'scope, A>, impl ParallelizationContract<Tick, Vec<A>>),
    (second, second_route): (Flow<'scope, B>, impl ParallelizationContract<Tick, Vec<B>>),
    mut logic: impl FnMut(Tick, Vec<A>, Vec<B>) -> Vec<O> + 'static,
) -> Flow<'scope, O> {
    first.binary_frontier(second, first_route, second_route, name, |_, _| {
        let mut pending = BTreeMap::new();
        move |(first, first_frontier), (second, second_frontier), output| {
            first.for_each(|stamp, items| pending_at(&mut pending, &stamp).first.append(items));
            second.for_each(|stamp, items| pending_at(&mut pending, &stamp).second.append(items));
            while let Some(next) = pending.first_entry()
                && !first_frontier.less_equal(next.key())
                && !second_frontier.less_equal(next.key())
            {
                let (tick, Pending { capability, first, second }) = next.remove_entry();
                output.session(&capability).give_container(&mut logic(tick, first, second));
            }
        }
    })
}
