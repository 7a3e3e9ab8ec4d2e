//! What the workers of one process share for one run.

use std::ops::Deref;

use parking_lot::Mutex;
use rrsi_model::history::{History, HistoryError, HistoryResult};

use crate::Tick;
use crate::dataflow::Dataflow;
use crate::intake::TICKS_PER_SECOND;

/// The ticks of this many commits come before the first, for the stored panes.
const RESTORING_COMMITS: i64 = 1 << 24;

#[derive(Debug, thiserror::Error)]
pub enum DataflowError {
    #[error(transparent)]
    History(#[from] HistoryError),
    #[error("a worker stopped: {0}")]
    Worker(String),
    /// All that was read since the last commit must be read again.
    #[error("a process of the cluster was lost")]
    Lost,
}

pub struct RunState<H: History> {
    dataflow: Dataflow<H>,
    pub ticks_per_commit: Tick,
    pub first_tick: Tick,
    fault: Mutex<Option<DataflowError>>,
}

impl<H: History> Deref for RunState<H> {
    type Target = Dataflow<H>;

    fn deref(&self) -> &Dataflow<H> {
        &self.dataflow
    }
}

impl<H: History> RunState<H> {
    pub fn new(dataflow: Dataflow<H>) -> Self {
        let Dataflow { access, config, intake, network, .. } = &dataflow;
        let ticks_per_commit = Tick::from(config.harness.commit_seconds.get()) * TICKS_PER_SECOND;
        let checkpoint = access.opening.checkpoint;
        let first_tick = (RESTORING_COMMITS + checkpoint.commit + 1) as Tick * ticks_per_commit;
        intake.resume(first_tick, ticks_per_commit, checkpoint.next_arrival, network);
        Self { dataflow, ticks_per_commit, first_tick, fault: Mutex::default() }
    }

    pub fn commit_of(&self, tick: Tick) -> i64 {
        (tick / self.ticks_per_commit) as i64 - RESTORING_COMMITS
    }

    /// Whether this process's lookups see all of the tick.
    pub fn is_durable(&self, tick: Tick) -> bool {
        self.commit_of(tick) <= self.access.history.last_commit()
    }

    /// The network is cut for any fault, here or elsewhere.
    pub fn has_failed(&self) -> bool {
        self.network.is_cut()
    }

    /// Stops the run. Nothing is committed afterwards, so an operator may go on with less
    /// than the right answer.
    pub fn fail(&self, error: DataflowError) {
        self.fault.lock().get_or_insert(error);
        self.network.cut();
        self.intake.abandon();
    }

    pub fn or_fail<T>(&self, result: HistoryResult<T>) -> Option<T> {
        result.map_err(|error| self.fail(error.into())).ok()
    }

    pub fn outcome(&self) -> Result<(), DataflowError> {
        self.fault.lock().take().or(self.has_failed().then_some(DataflowError::Lost)).map_or(Ok(()), Err)
    }
}
