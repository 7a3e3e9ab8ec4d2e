//! The bounded queue between sources and workers, and the keeper of the current tick.
//!
//! A chunk gets its tick and its arrival numbers as it leaves the queue. So however workers
//! share a file, the chunks up to any tick are a prefix of it, and one position describes them.

use std::collections::VecDeque;
use std::thread::Thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rrsi_model::intake::Chunk;
use rrsi_model::record::Arrival;
use rrsi_model::time::Time;

use crate::Tick;

pub(crate) const TICKS_PER_SECOND: Tick = 10;
pub(crate) const TICK: Duration = Duration::from_millis(1000 / TICKS_PER_SECOND);
const QUEUE_BYTES: usize = 16 << 20;
/// A tick ends early at this size, which bounds what is in flight.
const TICK_BYTES: usize = 24 << 20;

/// The dataflow has failed, so the source should stop.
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
    tick_bytes: usize,
}

struct State {
    queue: VecDeque<Chunk>,
    queued_bytes: usize,
    closed: bool,
    tick: Tick,
    tick_began: Instant,
    bytes_in_tick: usize,
    next_arrival: Arrival,
    last_arrived: Time,
    workers: Vec<Thread>,
}

impl Default for Intake {
    fn default() -> Self {
        Self::with_tick_bytes(TICK_BYTES)
    }
}

impl Intake {
    pub fn with_tick_bytes(tick_bytes: usize) -> Self {
        let state = State {
            queue: VecDeque::new(),
            queued_bytes: 0,
            closed: false,
            tick: 0,
            tick_began: Instant::now(),
            bytes_in_tick: 0,
            next_arrival: Arrival(0),
            last_arrived: Time(0),
            workers: Vec::new(),
        };
        Self { state: Mutex::new(state), has_room: Condvar::new(), tick_bytes }
    }

    /// Blocks while the queue is full.
    pub fn push(&self, chunk: Chunk) -> Result<(), Stopped> {
        let mut state = self.state.lock();
        self.has_room.wait_while(&mut state, |state| state.queued_bytes >= QUEUE_BYTES && !state.closed);
        if state.closed {
            return Err(Stopped);
        }
        state.queued_bytes += chunk.weight();
        state.queue.push_back(chunk);
        state.workers.iter().for_each(Thread::unpark);
        Ok(())
    }

    /// The dataflow ends once it has committed what is queued.
    pub fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        state.workers.iter().for_each(Thread::unpark);
        self.has_room.notify_all();
    }

    pub(crate) fn resume(&self, tick: Tick, next_arrival: Arrival) {
        let mut state = self.state.lock();
        (state.tick, state.next_arrival) = (tick, next_arrival);
    }

    /// Wakes this thread whenever there is something to take.
    pub(crate) fn enlist(&self) {
        self.state.lock().workers.push(std::thread::current());
    }

    /// `has_room` is asked whether the worker may take a chunk at the current tick.
    pub(crate) fn take(&self, has_room: impl FnOnce(Tick) -> bool) -> (Tick, Next) {
        let mut state = self.state.lock();
        if state.tick_began.elapsed() >= TICK || state.bytes_in_tick >= self.tick_bytes {
            (state.tick, state.tick_began, state.bytes_in_tick) = (state.tick + 1, Instant::now(), 0);
            // A tick completes only when every worker has moved past it.
            state.workers.iter().for_each(Thread::unpark);
        }
        if state.closed && state.queue.is_empty() {
            return (state.tick, Next::End);
        }
        let tick = state.tick;
        let Some(mut chunk) = state.queue.pop_front_if(|_| has_room(tick)) else {
            return (tick, Next::Wait(TICK.saturating_sub(state.tick_began.elapsed())));
        };
        chunk.first_arrival = state.next_arrival;
        chunk.arrived = chunk.arrived.max(state.last_arrived);
        (state.next_arrival, state.last_arrived) = (chunk.next_arrival(), chunk.arrived);
        state.queued_bytes -= chunk.weight();
        state.bytes_in_tick += chunk.weight();
        chunk.is_backlog = state.queued_bytes >= self.tick_bytes.min(QUEUE_BYTES / 4);
        if state.queued_bytes <= QUEUE_BYTES / 2 {
            self.has_room.notify_all();
        }
        (tick, Next::Chunk(chunk))
    }
}
