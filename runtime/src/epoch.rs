//! One epoch is one dataflow, from a commit until it ends. The leader and each member run their share of it alike.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use rrsi_model::intake::Offsets;
use rrsi_operators::{Dataflow, DataflowError};
use rrsi_sources::{ReadSettings, Readers, Source, Topology};
use rrsi_store::history::FileHistory;

pub const LOOK_EVERY: Duration = Duration::from_millis(100);

/// The dataflow must have its network. `sources` come with their places.
pub fn start_readers(
    dataflow: &Dataflow<FileHistory>,
    sources: &[(usize, Source)],
    settings: &ReadSettings,
    offsets: &Offsets,
) -> Readers {
    let Dataflow { network, workers, intake, .. } = dataflow;
    let topology = Topology { process: network.process(), processes: network.processes(), workers: workers.get() };
    Readers::start(sources, settings, topology, &intake.inlet(), offsets)
}

/// Runs the dataflow to its end, and meanwhile calls `look` every [`LOOK_EVERY`].
pub fn run_watched(dataflow: Dataflow<FileHistory>, mut look: impl FnMut()) -> Result<(), DataflowError> {
    let (ended, outcome) = mpsc::channel();
    std::thread::spawn(move || ended.send(dataflow.run()));
    loop {
        match outcome.recv_timeout(LOOK_EVERY) {
            Ok(outcome) => return outcome,
            Err(RecvTimeoutError::Timeout) => look(),
            Err(RecvTimeoutError::Disconnected) => return Err(DataflowError::Worker("it panicked".into())),
        }
    }
}
