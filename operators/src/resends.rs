//! Drops every record whose fingerprint has been seen before.
//!
//! Records stay on the worker that read them. Only a claim travels, to the worker that owns the
//! fingerprint, and only the claims that lose travel back. Of equal records the first to arrive
//! wins, whichever worker read it.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use rrsi_model::batch::Batch;
use rrsi_model::history::{FINGERPRINT_SLICE, History};
use rrsi_model::record::{Arrival, Fingerprint};
use rrsi_model::time::Time;
use serde::{Deserialize, Serialize};
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::vec::Map;

use crate::by_tick::{both_by_tick, by_tick};
use crate::run_state::RunState;
use crate::seen::Seen;
use crate::{Flow, Tick};

/// Some rows of one batch.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Places {
    reader: u64,
    batch: (Arrival, u64),
    rows: Vec<u32>,
}

/// The records of one batch whose fingerprints one worker owns.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Claims {
    owner: u64,
    places: Places,
    fingerprints: Vec<Fingerprint>,
    /// Each slice of stated time, with how many records in a row fall in it.
    slices: Vec<(Option<Time>, u32)>,
}

/// All that one worker read in one tick, less the resends.
pub type Accepted = Rc<Vec<Batch>>;

pub fn drop_resends<'scope, H: History>(
    batches: Flow<'scope, Rc<Batch>>,
    run: &Arc<RunState<H>>,
) -> Flow<'scope, Accepted> {
    let worker = batches.scope().index();
    let peers = batches.scope().peers();
    let claims = batches.clone().flat_map(move |batch| claims_of(&batch, worker as u64, peers as u64));

    let run = Arc::clone(run);
    let mut seen = Seen::new(worker, peers, run.config.harness.memory);
    let lost =
        by_tick("FindResends", claims, Exchange::new(|claims: &Claims| claims.owner), move |tick, mut claims| {
            claims.sort_by_key(|claims| claims.places.batch);
            let slices = claims.iter().flat_map(|claims| &claims.slices).map(|(slice, _)| *slice);
            run.or_fail(seen.load(slices, tick, &*run.access.history));
            let judged = claims.into_iter().map(|claims| claims.losers(&mut seen, tick));
            let lost = judged.filter(|lost| !lost.rows.is_empty()).collect();
            seen.trim(|tick| run.is_durable(tick));
            lost
        });

    let to_reader = Exchange::new(|lost: &Places| lost.reader);
    both_by_tick("DropResends", (batches, Pipeline), (lost, to_reader), |_, batches, lost| {
        let mut resends: HashMap<_, Vec<u32>> = HashMap::default();
        lost.into_iter().for_each(|lost| resends.entry(lost.batch).or_default().extend(lost.rows));
        let mut batches: Vec<Batch> = batches.into_iter().map(Rc::unwrap_or_clone).collect();
        for batch in &mut batches {
            resends.get(&batch.id()).into_iter().for_each(|rows| batch.drop_resends(rows));
        }
        vec![Rc::new(batches)]
    })
}

fn claims_of(batch: &Batch, reader: u64, peers: u64) -> impl Iterator<Item = Claims> + use<> {
    let room = 2 * batch.rows().len() / peers as usize;
    let none_yet = |owner| {
        let places = Places { reader, batch: batch.id(), rows: Vec::with_capacity(room) };
        Claims { owner, places, fingerprints: Vec::with_capacity(room), slices: Vec::new() }
    };
    let mut by_owner = Vec::from_iter((0..peers).map(none_yet));
    for (row, facts) in (0..).zip(batch.rows().iter().map(|row| &row.facts)).filter(|(_, facts)| !facts.shares_record) {
        let claims = &mut by_owner[(facts.fingerprint.route() % peers) as usize];
        claims.places.rows.push(row);
        claims.fingerprints.push(facts.fingerprint);
        let slice = facts.stated_ts.map(|ts| ts.floor(FINGERPRINT_SLICE));
        match claims.slices.last_mut() {
            Some((last, count)) if *last == slice => *count += 1,
            _ => claims.slices.push((slice, 1)),
        }
    }
    by_owner.into_iter().filter(|claims| !claims.fingerprints.is_empty())
}

impl Claims {
    fn losers(self, seen: &mut Seen, tick: Tick) -> Places {
        let mut lost = Vec::new();
        let mut first = 0;
        for (slice, count) in self.slices {
            let fingerprints = &self.fingerprints[first..][..count as usize];
            seen.insert(slice, fingerprints, tick, |resend| lost.push(self.places.rows[first + resend]));
            first += count as usize;
        }
        Places { rows: lost, ..self.places }
    }
}
