//! The bounded queue between sources and workers, and the keeper of the current tick.
//!
//! A chunk gets its tick and its arrival numbers as it leaves the queue. So however workers
//! share a file, the chunks up to any tick are a prefix of it, and one position describes them.
//!
//! A commit covers a fixed run of ticks. To commit early for a sender who waits, the rest of
//! the run is skipped.

use std::collections::VecDeque;
use std::thread::Thread;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::{Condvar, Mutex};
use rrsi_model::intake::{Chunk, Receipt, Tally};
use rrsi_model::record::Arrival;
use rrsi_model::time::Time;

use crate::Tick;
use crate::gather::last_of_run;

pub(crate) const TICKS_PER_SECOND: Tick = 10;
pub(crate) const TICK: Duration = Duration::from_millis(1000 / TICKS_PER_SECOND);
/// With nothing read since the last commit, only the clock needs ticks.
const IDLE_TICK: Duration = Duration::from_secs(1);
const QUEUE_BYTES: usize = 16 << 20;

#[derive(Clone, Copy)]
pub struct Pacing {
    /// A tick ends early at this size, which bounds what is in flight.
    pub tick_bytes: usize,
    /// Commits for senders who wait are at least this far apart.
    pub early_commit_gap: Duration,
}

impl Default for Pacing {
    fn default() -> Self {
        Self { tick_bytes: 24 << 20, early_commit_gap: Duration::from_millis(250) }
    }
}

type OnCommit = Box<dyn FnOnce(Tally) + Send>;

/// The dataflow has ended or failed, so the source should stop.
#[derive(Debug, thiserror::Error)]
#[error("the dataflow has stopped")]
pub struct Stopped;

pub(crate) enum Next {
    Chunk(Chunk),
    /// Nothing for now; the tick ends after this long.
    Wait(Duration),
    End,
}

pub struct Intake {
    state: Mutex<State>,
    has_room: Condvar,
    pacing: Pacing,
}

struct State {
    queue: VecDeque<Chunk>,
    queued_bytes: usize,
    closed: bool,
    interrupted: bool,
    tick: Tick,
    ticks_per_commit: Tick,
    tick_began: Instant,
    bytes_in_tick: usize,
    /// These two are about the commit that `tick` belongs to.
    has_records: bool,
    is_awaited: bool,
    next_early_commit: Instant,
    next_arrival: Arrival,
    last_arrived: Time,
    last_receipt: Receipt,
    waiting: HashMap<Receipt, OnCommit>,
    workers: Vec<Thread>,
}

impl State {
    fn wake_workers(&self) {
        self.workers.iter().for_each(Thread::unpark);
    }

    fn tick_ends(&self) -> Instant {
        self.tick_began + if self.has_records || !self.queue.is_empty() { TICK } else { IDLE_TICK }
    }

    fn advance(&mut self, pacing: Pacing, now: Instant) {
        let is_over = now >= self.tick_ends() || self.bytes_in_tick >= pacing.tick_bytes;
        if self.is_awaited && now >= self.next_early_commit && (is_over || self.queue.is_empty()) {
            self.tick = last_of_run(self.tick, self.ticks_per_commit);
        } else if !is_over {
            return;
        }
        (self.tick, self.tick_began, self.bytes_in_tick) = (self.tick + 1, now, 0);
        if self.tick.is_multiple_of(self.ticks_per_commit) {
            self.has_records = false;
            if std::mem::take(&mut self.is_awaited) {
                self.next_early_commit = now + pacing.early_commit_gap;
            }
        }
        // A tick completes only when every worker has moved past it.
        self.wake_workers();
    }
}

impl Default for Intake {
    fn default() -> Self {
        Self::new(Pacing::default())
    }
}

impl Intake {
    pub fn new(pacing: Pacing) -> Self {
        let state = State {
            queue: VecDeque::new(),
            queued_bytes: 0,
            closed: false,
            interrupted: false,
            tick: 0,
            ticks_per_commit: 1,
            tick_began: Instant::now(),
            bytes_in_tick: 0,
            has_records: false,
            is_awaited: false,
            next_early_commit: Instant::now(),
            next_arrival: Arrival(0),
            last_arrived: Time(0),
            last_receipt: Receipt(0),
            waiting: HashMap::default(),
            workers: Vec::new(),
        };
        Self { state: Mutex::new(state), has_room: Condvar::new(), pacing }
    }

    /// Blocks while the queue is full.
    pub fn push(&self, chunk: Chunk) -> Result<(), Stopped> {
        self.enqueue(chunk, None)
    }

    /// Hastens the chunk's commit. If the dataflow fails first, `on_commit` is dropped uncalled.
    pub fn push_awaited(&self, chunk: Chunk, on_commit: impl FnOnce(Tally) + Send + 'static) -> Result<(), Stopped> {
        self.enqueue(chunk, Some(Box::new(on_commit)))
    }

    fn enqueue(&self, mut chunk: Chunk, on_commit: Option<OnCommit>) -> Result<(), Stopped> {
        let mut state = self.state.lock();
        self.has_room.wait_while(&mut state, |state| state.queued_bytes >= QUEUE_BYTES && !state.closed);
        if state.closed {
            return Err(Stopped);
        }
        if let Some(on_commit) = on_commit {
            let receipt = Receipt(state.last_receipt.0 + 1);
            (state.last_receipt, chunk.receipt) = (receipt, Some(receipt));
            state.waiting.insert(receipt, on_commit);
        }
        state.queued_bytes += chunk.weight();
        state.queue.push_back(chunk);
        state.wake_workers();
        Ok(())
    }

    /// The dataflow ends once it has committed what is queued.
    pub fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        state.wake_workers();
        self.has_room.notify_all();
    }

    pub fn is_closed(&self) -> bool {
        self.state.lock().closed
    }

    /// The dataflow ends once it has committed what it has taken. The queue waits for the next one.
    pub fn interrupt(&self) {
        let mut state = self.state.lock();
        state.interrupted = true;
        state.wake_workers();
    }

    /// Whether it was interrupted. The next dataflow is not.
    pub fn clear_interruption(&self) -> bool {
        std::mem::take(&mut self.state.lock().interrupted)
    }

    pub(crate) fn abandon(&self) {
        self.close();
        self.state.lock().waiting.clear();
    }

    pub(crate) fn acknowledge(&self, receipts: Vec<(Receipt, Tally)>) {
        for (receipt, tally) in receipts {
            let on_commit = self.state.lock().waiting.remove(&receipt);
            if let Some(on_commit) = on_commit {
                on_commit(tally);
            }
        }
    }

    pub(crate) fn resume(&self, tick: Tick, ticks_per_commit: Tick, next_arrival: Arrival) {
        let mut state = self.state.lock();
        (state.tick, state.ticks_per_commit, state.next_arrival) = (tick, ticks_per_commit, next_arrival);
        // The first tick holds the restored panes.
        (state.has_records, state.is_awaited) = (true, false);
        state.workers.clear();
    }

    /// Wakes this thread whenever there is something to take.
    pub(crate) fn enlist(&self) {
        self.state.lock().workers.push(std::thread::current());
    }

    /// `has_room` is asked whether the worker may take a chunk at the current tick.
    pub(crate) fn take(&self, has_room: impl FnOnce(Tick) -> bool) -> (Tick, Next) {
        let (mut state, now) = (self.state.lock(), Instant::now());
        state.advance(self.pacing, now);
        let tick = state.tick;
        if state.interrupted || (state.closed && state.queue.is_empty()) {
            return (tick, Next::End);
        }
        let Some(mut chunk) = state.queue.pop_front_if(|_| has_room(tick)) else {
            let early_commit = Some(state.next_early_commit).filter(|at| state.is_awaited && *at > now);
            let next_change = early_commit.into_iter().fold(state.tick_ends(), Instant::min);
            return (tick, Next::Wait(next_change.saturating_duration_since(now)));
        };
        chunk.first_arrival = state.next_arrival;
        chunk.arrived = chunk.arrived.max(state.last_arrived);
        (state.next_arrival, state.last_arrived) = (chunk.next_arrival(), chunk.arrived);
        state.queued_bytes -= chunk.weight();
        state.bytes_in_tick += chunk.weight();
        state.has_records = true;
        state.is_awaited |= chunk.receipt.is_some();
        chunk.is_backlog = state.queued_bytes >= self.pacing.tick_bytes.min(QUEUE_BYTES / 4);
        if state.queued_bytes <= QUEUE_BYTES / 2 {
            self.has_room.notify_all();
        }
        (tick, Next::Chunk(chunk))
    }
}
