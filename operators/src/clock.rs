//! The time of the newest step, which moves the windows.

use rrsi_model::batch::Batch;
use rrsi_model::time::Time;
use timely::dataflow::operators::vec::{Broadcast, Map};

use crate::Flow;
use crate::resends::Accepted;

pub fn newest_step(batches: &[Batch]) -> Option<Time> {
    batches.iter().flat_map(Batch::steps).map(|step| step.facts.ts).max()
}

/// Tells every worker each worker's newest step of each tick. The clock is the latest so far.
pub fn clock_readings(accepted: Flow<'_, Accepted>) -> Flow<'_, Time> {
    accepted.flat_map(|batches| newest_step(&batches)).broadcast()
}
