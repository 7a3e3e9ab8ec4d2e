//! What the workers of one process share for one run.

use std::num::NonZeroUsize;
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use rrsi_config::Config;
use rrsi_formats::batches::Rules;
use rrsi_formats::classify::Classifier;
use rrsi_judge::drift::BaselineResets;
use rrsi_judge::rollout::Trials;
use rrsi_model::history::{Access, History, HistoryError, HistoryResult};
use rrsi_model::trace::Spans;

use crate::intake::{Intake, TICKS_PER_SECOND};
use crate::live::Live;
use crate::network::Network;
use crate::{Clock, Tick};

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
    /// By worker, until each takes its own.
    pub stored_spans: Mutex<Vec<Spans>>,
    fault: Mutex<Option<DataflowError>>,
}

impl<H: History> Deref for RunState<H> {
    type Target = Dataflow<H>;

    fn deref(&self) -> &Dataflow<H> {
        &self.dataflow
    }
}

impl<H: History> RunState<H> {
    pub fn new(mut dataflow: Dataflow<H>) -> Self {
        let Dataflow { access, config, intake, network, workers, .. } = &mut dataflow;
        let mut shares = std::mem::take(&mut access.recovery.spans).deal(workers.get() * network.processes());
        let of_others =
            shares.chunks_mut(workers.get()).enumerate().filter(|(process, _)| *process != network.process());
        of_others.for_each(|(_, shares)| shares.fill_with(Spans::default));
        let ticks_per_commit = Tick::from(config.harness.commit_seconds.get()) * TICKS_PER_SECOND;
        let checkpoint = access.recovery.checkpoint;
        let first_tick = (RESTORING_COMMITS + checkpoint.commit + 1) as Tick * ticks_per_commit;
        intake.resume(first_tick, ticks_per_commit, checkpoint.next_arrival, network);
        Self { dataflow, ticks_per_commit, first_tick, stored_spans: shares.into(), fault: Mutex::default() }
    }

    pub fn rules<'r>(&'r self, classifier: &'r Classifier) -> Rules<'r> {
        Rules { classifier, settings: &self.config.harness, expired_before: self.access.history.expired_before() }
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

/// Replaced while the dataflow runs, as config versions are made.
pub type CurrentClassifier = RwLock<Arc<Classifier>>;

/// Replaced as rollouts move on. It must know of a split before any session is served it.
pub type CurrentTrials = RwLock<Arc<Trials>>;

/// This process's part of one run.
pub struct Dataflow<H: History> {
    pub access: Access<H>,
    pub config: Arc<Config>,
    pub classifier: Arc<CurrentClassifier>,
    pub trials: Arc<CurrentTrials>,
    pub resets: BaselineResets,
    pub clock: Clock,
    pub intake: Arc<Intake>,
    /// Only the first process's is filled.
    pub live: Arc<Live>,
    pub network: Arc<Network>,
    /// In each process.
    pub workers: NonZeroUsize,
}
