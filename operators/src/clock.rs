//! The time that moves the windows.

use rrsi_model::batch::Batch;
use rrsi_model::time::Time;
use serde::{Deserialize, Serialize};
use timely::dataflow::operators::Concat;
use timely::dataflow::operators::vec::{Broadcast, Map};

use crate::Flow;
use crate::resends::Accepted;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Clock {
    /// For a log that has an end.
    NewestStep,
    /// Windows drain when traffic stops.
    Wall,
}

pub fn newest_step(batches: &[Batch]) -> Option<Time> {
    batches.iter().filter_map(|batch| batch.tally.newest_step()).max()
}

/// Tells every worker each reading; the clock is the latest so far. `given` comes from outside the steps.
pub fn clock_readings<'scope>(
    clock: Clock,
    accepted: Flow<'scope, Accepted>,
    given: Flow<'scope, Time>,
) -> Flow<'scope, Time> {
    match clock {
        Clock::NewestStep => accepted.flat_map(|batches| newest_step(&batches)).concat(given).broadcast(),
        Clock::Wall => given.broadcast(),
    }
}
