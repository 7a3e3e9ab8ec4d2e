//! Drops every record whose fingerprint has been seen before.
//!
//! Records stay on the worker that read them. Only a claim travels, to the worker that owns the
//! fingerprint, and only the claims that lose travel back. Of equal records the first to arrive
//! wins, whichever worker read it.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashSet;
use rrsi_model::batch::Batch;
use rrsi_model::history::{FINGERPRINT_SLICE, History};
use rrsi_model::record::{Arrival, Fingerprint};
use rrsi_model::time::Time;
use serde::{Deserialize, Serialize};
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::vec::Map;

use crate::Flow;
use crate::by_tick::{both_by_tick, by_tick};
use crate::run_state::RunState;
use crate::seen::Seen;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Claim {
    fingerprint: Fingerprint,
    slice: Option<Time>,
    arrival: Arrival,
    reader: u32,
}

/// All that one worker read in one tick, less the resends.
pub type Accepted = Rc<Vec<Batch>>;

pub fn drop_resends<'scope, H: History>(
    batches: Flow<'scope, Rc<Batch>>,
    run: &Arc<RunState<H>>,
) -> Flow<'scope, Accepted> {
    let scope = batches.scope();
    let reader = scope.index() as u32;
    let claims = batches.clone().flat_map(move |batch| claims_of(&batch, reader));

    let run = Arc::clone(run);
    let mut seen = Seen::new(scope.index(), scope.peers(), run.config.harness.memory);
    let to_owner = Exchange::new(|claim: &Claim| claim.fingerprint.route());
    let lost = by_tick("FindResends", claims, to_owner, move |tick, mut claims| {
        claims.sort_by_key(|claim| claim.arrival);
        let slices = claims.chunk_by(|a, b| a.slice == b.slice).map(|run| run[0].slice);
        run.or_fail(seen.load(slices, &*run.history));
        claims.retain(|claim| !seen.insert(claim.slice, claim.fingerprint, tick));
        seen.trim(|tick| run.is_durable(tick));
        claims.iter().map(|claim| (claim.reader, claim.arrival)).collect()
    });

    let to_reader = Exchange::new(|(reader, _): &(u32, Arrival)| u64::from(*reader));
    both_by_tick("DropResends", (batches, Pipeline), (lost, to_reader), |_, batches, lost| {
        let mut batches: Vec<Batch> = batches.into_iter().map(Rc::unwrap_or_clone).collect();
        if !lost.is_empty() {
            let lost: HashSet<Arrival> = lost.into_iter().map(|(_, arrival)| arrival).collect();
            batches.iter_mut().for_each(|batch| batch.drop_resends(|facts| lost.contains(&facts.arrival)));
        }
        vec![Rc::new(batches)]
    })
}

fn claims_of(batch: &Batch, reader: u32) -> Vec<Claim> {
    let facts = batch.facts().iter();
    facts
        .map(|facts| Claim {
            fingerprint: facts.fingerprint,
            slice: facts.stated_ts.map(|ts| ts.floor(FINGERPRINT_SLICE)),
            arrival: facts.arrival,
            reader,
        })
        .collect()
}
