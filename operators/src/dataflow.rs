//! Wires the operators together and runs them. [`wire`] is the path of every step.

use std::num::NonZeroUsize;
use std::rc::Rc;
use std::sync::Arc;

use parking_lot::RwLock;
use rrsi_model::batch::Batch;
use rrsi_model::classify::Classifier;
use rrsi_model::config::Config;
use rrsi_model::drift::BaselineResets;
use rrsi_model::history::{Access, History};
use rrsi_model::pane::Panes;
use rrsi_model::rollout::Trials;
use rrsi_model::time::Time;
use timely::dataflow::operators::Concat;
use timely::dataflow::operators::vec::Map;

use crate::archive::{Entry, commit_drafts, write_drafts};
use crate::clock::{Clock, clock_readings};
use crate::intake::Intake;
use crate::labels::cap;
use crate::live::Live;
use crate::network::Network;
use crate::panes::fold_into_panes;
use crate::resends::drop_resends;
use crate::run_state::RunState;
use crate::session_table::Summary;
use crate::sessions::track_sessions;
use crate::traces::{Parcel, join_traces};
use crate::worker::work;
use crate::{DataflowError, Flow, views};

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

/// Returns a flow whose frontier is the first tick that the views do not yet show.
pub(crate) fn wire<'scope, H: History>(
    batches: Flow<'scope, Rc<Batch>>,
    spans: Flow<'scope, Parcel>,
    model_scores: Flow<'scope, Summary>,
    restored: Flow<'scope, Arc<Panes>>,
    times: Flow<'scope, Time>,
    run: &Arc<RunState<H>>,
) -> Flow<'scope, ()> {
    let (of_spans, traces) = join_traces(spans, run);
    let accepted = drop_resends(batches.concat(of_spans), run);
    let (sessions, of_sessions) = track_sessions(accepted.clone(), model_scores, run);
    let panes = fold_into_panes(accepted.clone(), run).concat(of_sessions);

    let clock = clock_readings(run.clock, accepted.clone(), times);
    let all_panes = panes.clone().concat(restored);
    let health = views::health(cap(all_panes.clone(), &run.config), clock.clone(), run);
    let cost = views::cost_ledger(cap(all_panes.clone(), &run.config), clock.clone(), run);
    let drift = views::drift(cap(all_panes, &run.config), clock, run);

    let entries = accepted.map(Entry::Records).concat(panes.map(Entry::Panes)).concat(sessions.map(Entry::Sessions));
    commit_drafts(write_drafts(entries.concat(traces.map(Entry::Traces)), run), run);
    health.concat(cost).concat(drift)
}

impl<H: History> Dataflow<H> {
    /// Runs until the intake is closed or interrupted and all that was taken is committed, or until a fault.
    pub fn run(self) -> Result<(), DataflowError> {
        let run = Arc::new(RunState::new(self));
        if let Err(problem) = execute(&run) {
            run.fail(DataflowError::Worker(problem));
        }
        run.outcome()
    }
}

fn execute<H: History>(run: &Arc<RunState<H>>) -> Result<(), String> {
    let (allocators, connections) = run.network.allocators(run.workers.get())?;
    let run = Arc::clone(run);
    let guards = timely::execute::execute_from(allocators, connections, Default::default(), move |worker| {
        let _stop_on_panic = StopOnPanic(&run);
        work(worker, &run);
    });
    guards?.join().into_iter().collect()
}

/// The other workers would wait for ever for one that has panicked.
struct StopOnPanic<'a, H: History>(&'a RunState<H>);

impl<H: History> Drop for StopOnPanic<'_, H> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.fail(DataflowError::Worker("it panicked".into()));
        }
    }
}
