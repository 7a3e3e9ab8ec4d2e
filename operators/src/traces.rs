//! Brings the spans of each trace together on one worker, and makes records of them once they have settled.
//!
//! What a tick changes in a worker's traces is in that tick's commit. So a span that was
//! acknowledged is in history, or is stored as waiting, or both if it was sent twice.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rrsi_formats::batches;
use rrsi_formats::traces::TraceTable;
use rrsi_model::batch::Batch;
use rrsi_model::history::History;
use rrsi_model::trace::{Changes, Spans};
use serde::{Deserialize, Serialize};
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::{Capability, OkErr, Operator};

use crate::run_state::RunState;
use crate::{Clock, Flow, Tick};

/// The origin of spans that an earlier run left waiting.
pub const RESUMED: usize = usize::MAX;
const BATCH_ROWS: usize = 2048;
/// In a backlog a parent may be in a partition that is far behind, so no wait ends until this long after one.
const AFTER_BACKLOG: Duration = Duration::from_secs(2);

/// The spans of one chunk whose traces one worker owns.
#[derive(Clone, Serialize, Deserialize)]
pub struct Parcel {
    owner: u64,
    is_backlog: bool,
    spans: Spans,
}

pub fn parcels(spans: Spans, is_backlog: bool, peers: usize) -> Vec<Parcel> {
    let shares = (0..).zip(spans.deal(peers)).filter(|(_, spans)| !spans.is_empty());
    shares.map(|(owner, spans)| Parcel { owner, is_backlog, spans }).collect()
}

type Output = Result<Rc<Batch>, Changes>;

struct Joiner<H: History> {
    run: Arc<RunState<H>>,
    table: TraceTable,
    began: Option<Instant>,
    backlog_until: Duration,
    batches: u64,
}

impl<H: History> Joiner<H> {
    /// It stands still while history is loaded, since no parent is read meanwhile.
    fn now(&mut self) -> Duration {
        if self.run.live.is_restored.load(Ordering::Acquire) {
            self.began.get_or_insert_with(Instant::now);
        }
        self.began.map(|began| began.elapsed()).unwrap_or_default()
    }

    fn add(&mut self, parcels: Vec<Parcel>) -> Vec<Output> {
        let now = self.now();
        if parcels.iter().any(|parcel| parcel.is_backlog) {
            self.backlog_until = now + AFTER_BACKLOG;
        }
        self.table.add(parcels.into_iter().map(|parcel| parcel.spans), now);
        self.output()
    }

    /// A log that has an end is waited for until that end, however long reading takes.
    fn release(&mut self, has_ended: bool) -> Vec<Output> {
        let now = self.now();
        match self.run.clock {
            Clock::NewestStep if has_ended => self.table.release_all(now),
            Clock::Wall if now >= self.backlog_until => self.table.release_overdue(now),
            _ => {}
        }
        self.output()
    }

    fn output(&mut self) -> Vec<Output> {
        let (mut settled, changes) = self.table.take();
        if !settled.is_empty() {
            self.run.intake.note_records();
        }
        let is_backlog = self.now() < self.backlog_until;
        let classifier = Arc::clone(&self.run.classifier.read());
        settled.sort_by_key(|settled| settled.work.origin);
        let of_origins = settled.chunk_by(|a, b| a.work.origin == b.work.origin);
        let batches = of_origins.flat_map(|settled| settled.chunks(BATCH_ROWS)).map(|settled| {
            let mut batch = batches::of_spans(settled, self.run.rules(&classifier));
            self.batches += 1;
            batch.part = self.batches;
            batch.is_backlog = is_backlog;
            Ok(Rc::new(batch))
        });
        batches.chain((!changes.is_empty()).then_some(Err(changes))).collect()
    }
}

pub fn join_traces<'scope, H: History>(
    parcels: Flow<'scope, Parcel>,
    run: &Arc<RunState<H>>,
) -> (Flow<'scope, Rc<Batch>>, Flow<'scope, Changes>) {
    let worker = parcels.scope().index();
    let peers = parcels.scope().peers();
    let mut stored = std::mem::take(&mut run.stored_spans.lock()[worker]);
    stored.work.iter_mut().for_each(|work| Arc::make_mut(work).origin = RESUMED);
    let table = TraceTable::restore(Arc::clone(&run.config), peers, stored);
    let mut joiner = Joiner { run: Arc::clone(run), table, began: None, backlog_until: Duration::ZERO, batches: 0 };
    let to_owner = Exchange::new(|parcel: &Parcel| parcel.owner);
    let outputs: Flow<'scope, Output> = parcels.unary_frontier(to_owner, "JoinTraces", |capability, _| {
        // While anything waits, this follows the frontier, so that there is a tick to release it at.
        let mut held = Some(capability.delayed(&run.first_tick));
        let mut pending: BTreeMap<Tick, (Capability<Tick>, Vec<Parcel>)> = BTreeMap::new();
        move |(input, frontier), output| {
            input.for_each(|stamp, parcels| {
                let capability = stamp.retain_least(0).expect("every message has a tick");
                pending.entry(*capability.time()).or_insert((capability, Vec::new())).1.append(parcels);
            });
            while let Some(complete) = pending.first_entry().filter(|entry| !frontier.less_equal(entry.key())) {
                let (capability, parcels) = complete.remove();
                output.session(&capability).give_container(&mut joiner.add(parcels));
                held = Some(capability);
            }
            let Some(capability) = &mut held else { return };
            let open = frontier.frontier().first().copied();
            if let Some(tick) = open.filter(|tick| tick > capability.time()) {
                capability.downgrade(&tick);
            }
            if open.is_none_or(|tick| tick >= joiner.run.first_tick) {
                output.session(&*capability).give_container(&mut joiner.release(open.is_none()));
            }
            held.take_if(|_| open.is_none() || !joiner.table.is_waiting());
        }
    });
    outputs.ok_err(|output| output)
}
