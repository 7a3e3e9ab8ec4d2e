//! What the workers of one run share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use rrsi_model::config::Config;
use rrsi_model::drift::BaselineResets;
use rrsi_model::history::{HistoryError, HistoryResult};

use crate::Tick;
use crate::clock::Clock;
use crate::intake::Intake;
use crate::labels::Labels;
use crate::live::Live;

#[derive(Debug, thiserror::Error)]
pub enum DataflowError {
    #[error(transparent)]
    History(#[from] HistoryError),
    #[error("a worker stopped: {0}")]
    Worker(String),
}

pub struct RunState<H> {
    pub history: Arc<H>,
    pub config: Arc<Config>,
    pub labels: Arc<Labels>,
    pub resets: BaselineResets,
    pub clock: Clock,
    pub intake: Arc<Intake>,
    pub live: Arc<Live>,
    pub ticks_per_commit: Tick,
    /// Every tick before this one is in history.
    pub durable_before: AtomicU64,
    pub fault: Mutex<Option<DataflowError>>,
}

impl<H> RunState<H> {
    pub fn commit_of(&self, tick: Tick) -> i64 {
        (tick / self.ticks_per_commit) as i64
    }

    pub fn is_durable(&self, tick: Tick) -> bool {
        tick < self.durable_before.load(Ordering::Acquire)
    }

    pub fn has_failed(&self) -> bool {
        self.fault.lock().is_some()
    }

    /// Stops the run. Nothing is committed afterwards, so an operator may go on with less
    /// than the right answer.
    pub fn fail(&self, error: DataflowError) {
        self.fault.lock().get_or_insert(error);
        self.intake.abandon();
    }

    pub fn or_fail<T>(&self, result: HistoryResult<T>) -> Option<T> {
        result.map_err(|error| self.fail(error.into())).ok()
    }
}
