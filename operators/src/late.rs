//! Keeps a posted late record from holding up all others while the storage that it needs does not answer.
//!
//! Only stored fingerprints can tell whether it is a resend, and a tick cannot complete while a worker reads them. So its
//! chunk waits outside the dataflow until that storage has answered. A source's chunk cannot: the chunks up to a tick must be a prefix of it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use rrsi_model::batch::Batch;
use rrsi_model::history::{FINGERPRINT_SLICE, History};
use rrsi_model::intake::Chunk;

use crate::run_state::RunState;

/// The fingerprints of a newer record are in memory.
const LATE_AFTER: Duration = Duration::from_mins(1);

/// Whether it was set aside. It is then queued again later, or its sender is let go unanswered.
pub fn set_aside<H: History>(chunk: Chunk, batch: &Batch, run: &RunState<H>) -> bool {
    if chunk.receipt.is_none() || chunk.was_set_aside {
        return false;
    }
    let late = batch.rows().iter().filter_map(|row| row.facts.stated_ts).filter(|ts| *ts < chunk.arrived - LATE_AFTER);
    let slices = BTreeSet::from_iter(late.map(|ts| ts.floor(FINGERPRINT_SLICE)));
    let Some(probe) = (!slices.is_empty()).then(|| run.access.history.probe(&slices)).flatten() else { return false };
    let intake = Arc::clone(&run.intake);
    if intake.set_aside(&chunk) {
        std::thread::spawn(move || {
            let answer = probe().inspect_err(|error| tracing::warn!(%error, "a late record was refused: {error}"));
            intake.take_back(chunk, answer.is_ok());
        });
    }
    true
}
