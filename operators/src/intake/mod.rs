//! The bounded queue between sources and workers, which also keeps the current tick. A full queue blocks the sources:
//! that is the backpressure.
//!
//! **Invariant:** a chunk gets its tick and its arrival numbers as it leaves the queue, under one lock. So however
//! workers share a file, the chunks up to any tick are a prefix of it, and one offset describes them.
//!
//! A tick ends after 100 ms, after a second if nothing was read since the last commit, or once it holds
//! [`Pacing::tick_bytes`] for each worker. A commit covers a fixed run of ticks. To commit early for a sender who
//! waits, the rest of the run is skipped.
//!
//! One intake outlasts many dataflows. Four calls end a dataflow or reset the queue:
//!
//! | Call | The running dataflow | The queue | Sources |
//! |---|---|---|---|
//! | [`Intake::close`] | Ends once the queue is empty | Is drained | Are stopped for good |
//! | [`Inlet::end`] | Ends once the queue is empty | Is drained | Have ended by themselves |
//! | [`Intake::interrupt`] | Ends at once | Waits for the next dataflow | Go on |
//! | [`Intake::rewind`] | Has ended | Keeps only what senders wait for | Start again from the last commit |

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::Thread;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::{Condvar, Mutex};
use rrsi_model::intake::{Chunk, Receipt, Tally};
use rrsi_model::record::Arrival;
use rrsi_model::time::Time;

use crate::Tick;
use crate::gather::last_of_run;
use crate::network::Network;

pub(crate) const TICKS_PER_SECOND: Tick = 10;
pub(crate) const TICK: Duration = Duration::from_millis(1000 / TICKS_PER_SECOND);
/// With nothing read since the last commit, only the clock needs ticks.
const IDLE_TICK: Duration = Duration::from_secs(1);
const QUEUE_BYTES: usize = 16 << 20;
/// Each such chunk has a thread, so this bounds those too.
const LEAST_BYTES_SET_ASIDE: usize = 64 << 10;
const SENDER_TIMEOUT: Duration = Duration::from_secs(10);
/// A queue that has not been empty for this long is a backlog, and not a burst.
const BACKLOG_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Pacing {
    /// A tick ends early at this size for each worker, which bounds what is in flight.
    pub tick_bytes: usize,
    /// Commits for senders who wait are at least this far apart.
    pub early_commit_gap: Duration,
}

impl Default for Pacing {
    fn default() -> Self {
        Self { tick_bytes: 12 << 20, early_commit_gap: Duration::from_millis(250) }
    }
}

type OnCommit = Box<dyn FnOnce(Tally) + Send>;

/// The dataflow has ended or failed, so the source should stop.
#[derive(Debug, thiserror::Error)]
#[error("the dataflow has stopped")]
pub struct Stopped;

#[expect(clippy::large_enum_variant, reason = "it is matched at once, and never kept")]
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

/// A source's way in. It closes with the intake, and when the sources must be read again.
#[derive(Clone)]
pub struct Inlet {
    intake: Arc<Intake>,
    rewinds: u64,
}

impl Inlet {
    /// Blocks while the queue is full.
    pub fn push(&self, chunk: Chunk) -> Result<(), Stopped> {
        self.intake.enqueue(chunk, None, |state| self.is_closed_in(state))
    }

    /// The sources have nothing more, so the dataflow ends once it has committed what is queued. A rewind undoes this.
    pub fn end(&self) {
        let mut state = self.intake.state.lock();
        state.sources_ended |= state.rewinds == self.rewinds;
        state.wake_workers();
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed_in(&self.intake.state.lock())
    }

    fn is_closed_in(&self, state: &State) -> bool {
        state.closed || state.rewinds != self.rewinds
    }
}

struct State {
    queue: VecDeque<Chunk>,
    queued_bytes: usize,
    /// Of the chunks that wait for storage.
    bytes_set_aside: usize,
    last_empty: Instant,
    rewinds: u64,
    closed: bool,
    sources_ended: bool,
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
    /// This process, and how many there are.
    turn: (i64, i64),
    last_arrived: Time,
    last_receipt: Receipt,
    waiting: HashMap<Receipt, OnCommit>,
    workers: Vec<Thread>,
    model_scores: Vec<(String, f64)>,
}

impl State {
    fn wake_workers(&self) {
        self.workers.iter().for_each(Thread::unpark);
    }

    fn tick_ends(&self) -> Instant {
        self.tick_began + if self.has_records || !self.queue.is_empty() { TICK } else { IDLE_TICK }
    }

    fn advance(&mut self, pacing: Pacing, now: Instant) {
        let is_over = now >= self.tick_ends() || self.bytes_in_tick >= pacing.tick_bytes * self.workers.len().max(1);
        if self.is_awaited && now >= self.next_early_commit && (is_over || self.queue.is_empty()) {
            self.begin(last_of_run(self.tick, self.ticks_per_commit) + 1, pacing, now);
        } else if is_over {
            self.begin(self.tick + 1, pacing, now);
        }
    }

    fn pass_arrival(&mut self, Arrival(other): Arrival) {
        let (process, processes) = self.turn;
        let next = self.next_arrival.0.max(other);
        self.next_arrival = Arrival(next + (process - next).rem_euclid(processes));
    }

    fn begin(&mut self, tick: Tick, pacing: Pacing, now: Instant) {
        if tick > last_of_run(self.tick, self.ticks_per_commit) {
            self.has_records = false;
            if std::mem::take(&mut self.is_awaited) {
                self.next_early_commit = now + pacing.early_commit_gap;
            }
        }
        self.tick = tick;
        self.tick_began = now;
        self.bytes_in_tick = 0;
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
            bytes_set_aside: 0,
            last_empty: Instant::now(),
            rewinds: 0,
            closed: false,
            sources_ended: false,
            interrupted: false,
            tick: 0,
            ticks_per_commit: 1,
            tick_began: Instant::now(),
            bytes_in_tick: 0,
            has_records: false,
            is_awaited: false,
            next_early_commit: Instant::now(),
            next_arrival: Arrival(0),
            turn: (0, 1),
            last_arrived: Time(0),
            last_receipt: Receipt(0),
            waiting: HashMap::default(),
            workers: Vec::new(),
            model_scores: Vec::new(),
        };
        Self { state: Mutex::new(state), has_room: Condvar::new(), pacing }
    }

    pub fn inlet(self: &Arc<Self>) -> Inlet {
        Inlet { intake: Arc::clone(self), rewinds: self.state.lock().rewinds }
    }

    /// Hastens the chunk's commit. If the dataflow fails first, `on_commit` is dropped uncalled.
    /// It gives up if the queue stays full for long.
    pub fn push_awaited(&self, chunk: Chunk, on_commit: impl FnOnce(Tally) + Send + 'static) -> Result<(), Stopped> {
        let deadline = Instant::now() + SENDER_TIMEOUT;
        self.enqueue(chunk, Some(Box::new(on_commit)), |state| state.closed || Instant::now() >= deadline)
    }

    fn enqueue(
        &self,
        mut chunk: Chunk,
        on_commit: Option<OnCommit>,
        is_closed: impl Fn(&State) -> bool,
    ) -> Result<(), Stopped> {
        let mut state = self.state.lock();
        while state.queued_bytes >= QUEUE_BYTES && !is_closed(&state) {
            self.has_room.wait_for(&mut state, IDLE_TICK);
        }
        if is_closed(&state) {
            return Err(Stopped);
        }
        if state.queue.is_empty() {
            state.last_empty = Instant::now();
        }
        if let Some(on_commit) = on_commit {
            let receipt = Receipt(state.last_receipt.0 + 1);
            state.last_receipt = receipt;
            chunk.receipt = Some(receipt);
            state.waiting.insert(receipt, on_commit);
        }
        state.queued_bytes += chunk.weight();
        state.queue.push_back(chunk);
        state.wake_workers();
        Ok(())
    }

    /// For a chunk that was taken, and is not read after all. If too many wait so, it returns false and lets the sender go unanswered.
    pub(crate) fn set_aside(&self, chunk: &Chunk) -> bool {
        let mut state = self.state.lock();
        let has_room = state.bytes_set_aside < QUEUE_BYTES;
        match has_room {
            true => state.bytes_set_aside += chunk.weight().max(LEAST_BYTES_SET_ASIDE),
            false => drop(chunk.receipt.and_then(|receipt| state.waiting.remove(&receipt))),
        }
        has_room
    }

    /// Queues it again if it can be read now and its sender still waits. If not, the sender goes unanswered.
    pub(crate) fn take_back(&self, mut chunk: Chunk, can_be_read: bool) {
        let mut state = self.state.lock();
        state.bytes_set_aside -= chunk.weight().max(LEAST_BYTES_SET_ASIDE);
        let on_commit = chunk.receipt.and_then(|receipt| state.waiting.remove(&receipt));
        drop(state);
        chunk.was_set_aside = true;
        if let Some(on_commit) = on_commit.filter(|_| can_be_read) {
            // With a new receipt, since those in the queue are in order. If it is refused, so is its sender.
            drop(self.push_awaited(chunk, on_commit));
        }
    }

    /// By session. They are stored elsewhere, so their owner offers them again to each new dataflow.
    pub fn offer_model_scores(&self, scores: impl IntoIterator<Item = (String, f64)>) {
        self.state.lock().model_scores.extend(scores);
    }

    pub(crate) fn take_model_scores(&self) -> Vec<(String, f64)> {
        let mut state = self.state.lock();
        state.has_records |= !state.model_scores.is_empty();
        std::mem::take(&mut state.model_scores)
    }

    /// The dataflow ends once it has committed what is queued.
    pub fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        state.wake_workers();
        self.has_room.notify_all();
    }

    /// Between two dataflows: closes every inlet, and drops what their sources will send again. A sender
    /// whose chunk was taken and not committed is let go unanswered.
    pub fn rewind(&self) {
        let state = &mut *self.state.lock();
        state.rewinds += 1;
        state.sources_ended = false;
        state.queue.retain(|chunk| chunk.receipt.is_some());
        state.queued_bytes = state.queue.iter().map(Chunk::weight).sum();
        let first_queued = state.queue.front().and_then(|chunk| chunk.receipt);
        state.waiting.retain(|receipt, _| first_queued.is_some_and(|first| receipt.0 >= first.0));
        self.has_room.notify_all();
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

    /// For when no dataflow will take them soon: a rewind that lets every sender go unanswered.
    pub fn abandon(&self) {
        self.state.lock().queue.clear();
        self.rewind();
    }

    /// Between two dataflows: lets the senders in the queue go unanswered, and keeps what sources have read.
    pub fn dismiss_senders(&self) {
        let state = &mut *self.state.lock();
        state.queue.retain(|chunk| chunk.receipt.is_none());
        state.queued_bytes = state.queue.iter().map(Chunk::weight).sum();
        state.waiting.clear();
        self.has_room.notify_all();
    }

    pub(crate) fn acknowledge(&self, receipts: Vec<(Receipt, Tally)>) {
        for (receipt, tally) in receipts {
            let on_commit = self.state.lock().waiting.remove(&receipt);
            if let Some(on_commit) = on_commit {
                on_commit(tally);
            }
        }
    }

    pub(crate) fn resume(&self, tick: Tick, ticks_per_commit: Tick, next_arrival: Arrival, network: &Network) {
        let mut state = self.state.lock();
        state.tick = tick;
        state.ticks_per_commit = ticks_per_commit;
        state.has_records = false;
        state.is_awaited = false;
        state.turn = (network.process() as i64, network.processes() as i64);
        state.pass_arrival(next_arrival);
        state.workers.clear();
    }

    /// Another process has got this far.
    pub(crate) fn catch_up(&self, tick: Tick, arrival: Arrival) {
        let mut state = self.state.lock();
        state.pass_arrival(arrival);
        if tick > state.tick {
            state.begin(tick, self.pacing, Instant::now());
        }
    }

    /// The dataflow has made records of its own, so ticks must not idle until they are committed.
    pub(crate) fn note_records(&self) {
        let mut state = self.state.lock();
        state.has_records = true;
        state.wake_workers();
    }

    pub(crate) fn end_with_first(&self) {
        if self.state.lock().turn.0 > 0 {
            self.interrupt();
        }
    }

    /// Wakes this thread whenever there is something to take.
    pub(crate) fn enlist(&self) {
        self.state.lock().workers.push(std::thread::current());
    }

    /// `has_room` is asked whether the worker may take a chunk at the current tick.
    pub(crate) fn take(&self, has_room: impl FnOnce(Tick) -> bool) -> (Tick, Arrival, Next) {
        let mut state = self.state.lock();
        let now = Instant::now();
        state.advance(self.pacing, now);
        let tick = state.tick;
        let arrival = state.next_arrival;
        if state.interrupted || ((state.closed || state.sources_ended) && state.queue.is_empty()) {
            return (tick, arrival, Next::End);
        }
        let Some(mut chunk) = state.queue.pop_front_if(|_| has_room(tick)) else {
            let early_commit = Some(state.next_early_commit).filter(|at| state.is_awaited && *at > now);
            let next_change = early_commit.into_iter().fold(state.tick_ends(), Instant::min);
            return (tick, arrival, Next::Wait(next_change.saturating_duration_since(now)));
        };
        chunk.first_arrival = arrival;
        chunk.arrival_stride = state.turn.1;
        chunk.arrived = chunk.arrived.max(state.last_arrived);
        state.next_arrival = chunk.next_arrival();
        state.last_arrived = chunk.arrived;
        state.queued_bytes -= chunk.weight();
        state.bytes_in_tick += chunk.weight();
        state.has_records = true;
        state.is_awaited |= chunk.receipt.is_some();
        chunk.is_backlog = now.saturating_duration_since(state.last_empty) >= BACKLOG_AFTER;
        if state.queued_bytes <= QUEUE_BYTES / 2 {
            self.has_room.notify_all();
        }
        (tick, arrival, Next::Chunk(chunk))
    }
}

#[cfg(test)]
mod tests;
