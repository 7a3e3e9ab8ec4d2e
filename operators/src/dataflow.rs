//! Wires the operators together and runs them. [`wire`] is the path of every step.

use std::num::NonZeroUsize;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use rrsi_model::batch::Batch;
use rrsi_model::classify::Classifier;
use rrsi_model::config::Config;
use rrsi_model::drift::BaselineResets;
use rrsi_model::history::History;
use rrsi_model::pane::Panes;
use rrsi_model::time::Time;
use timely::dataflow::operators::vec::Map;
use timely::dataflow::operators::{Concat, Probe};
use timely::dataflow::{InputHandleVec, ProbeHandle};
use timely::worker::Worker;

use crate::archive::{Entry, commit_drafts, write_drafts};
use crate::clock::{Clock, clock_readings};
use crate::intake::{Intake, Next, TICK, TICKS_PER_SECOND};
use crate::labels::Labels;
use crate::live::Live;
use crate::panes::fold_into_panes;
use crate::resends::drop_resends;
use crate::run_state::RunState;
use crate::sessions::track_sessions;
use crate::{DataflowError, Flow, Tick, views};

/// Timely has no backpressure, so a worker reads no further ahead of the views.
const TICKS_IN_FLIGHT: Tick = 3;
const WALL_CLOCK_STEP: Duration = Duration::from_secs(1);

/// Replaced while the dataflow runs, as config versions are made.
pub type CurrentClassifier = RwLock<Arc<Classifier>>;

pub struct Dataflow<H> {
    pub history: Arc<H>,
    pub config: Arc<Config>,
    pub classifier: Arc<CurrentClassifier>,
    pub resets: BaselineResets,
    pub clock: Clock,
    pub intake: Arc<Intake>,
    pub live: Arc<Live>,
    pub workers: NonZeroUsize,
}

/// What a restart puts back into the views: the clock, and panes rather than steps.
type Restored = (Time, Panes);

/// Returns a flow whose frontier is the first tick that the views do not yet show.
fn wire<'scope, H: History>(
    batches: Flow<'scope, Rc<Batch>>,
    restored: Flow<'scope, Rc<Panes>>,
    times: Flow<'scope, Time>,
    run: &Arc<RunState<H>>,
) -> Flow<'scope, ()> {
    let accepted = drop_resends(batches, run);
    let sessions = track_sessions(accepted.clone(), run);
    let panes = fold_into_panes(accepted.clone(), run.ticks_per_commit);

    let clock = clock_readings(run.clock, accepted.clone(), times);
    let all_panes = panes.clone().concat(restored);
    let (for_health, for_cost, for_drift) = (Arc::clone(&run.labels), Arc::clone(&run.labels), Arc::clone(&run.labels));
    let new_scores = sessions.clone().map(|changes| changes.scores.clone());
    let scores = new_scores
        .concat(all_panes.clone().map(|panes| panes.scores.clone()))
        .flat_map(move |panes| for_drift.scores(&panes));
    let health =
        views::tool_health(all_panes.clone().flat_map(move |panes| for_health.calls(&panes.calls)), clock.clone(), run);
    let cost = views::cost_ledger(all_panes.flat_map(move |panes| for_cost.ledger(&panes.ledger)), clock.clone(), run);
    let drift = views::drift(scores, clock, run);

    let entries = accepted.map(Entry::Records).concat(panes.map(Entry::Panes)).concat(sessions.map(Entry::Sessions));
    commit_drafts(write_drafts(entries, run), run);
    health.concat(cost).concat(drift)
}

impl<H: History> Dataflow<H> {
    /// Runs until the intake is closed or interrupted and all that was taken is committed, or until a fault.
    pub fn run(self) -> Result<(), DataflowError> {
        let Self { history, config, classifier, resets, clock, intake, live, workers } = self;
        let ticks_per_commit = Tick::from(config.harness.commit_seconds.get()) * TICKS_PER_SECOND;
        let labels = Arc::new(Labels::new(Arc::clone(&config)));
        let (durable_before, fault) = Default::default();
        let run = Arc::new(RunState {
            history,
            config,
            labels,
            resets,
            clock,
            intake,
            live,
            ticks_per_commit,
            durable_before,
            fault,
        });
        if let Err(error) = execute(&run, classifier, workers) {
            run.fail(error);
        }
        run.fault.lock().take().map_or(Ok(()), Err)
    }
}

fn execute<H: History>(
    run: &Arc<RunState<H>>,
    classifier: Arc<CurrentClassifier>,
    workers: NonZeroUsize,
) -> Result<(), DataflowError> {
    let checkpoint = run.history.checkpoint()?;
    let first_tick = (checkpoint.commit as Tick + 1) * run.ticks_per_commit;
    run.intake.resume(first_tick, run.ticks_per_commit, checkpoint.next_arrival);
    let clock = if run.clock == Clock::Wall { Some(Time::now()) } else { checkpoint.newest_step };
    let restored = clock.map(|clock| run.history.panes(clock).map(|panes| (clock, panes)));
    let restored = Mutex::new(restored.transpose()?);

    let shared = Arc::clone(run);
    let guards = timely::execute(timely::Config::process(workers.get()), move |worker| {
        let _stop_on_panic = StopOnPanic(&shared);
        let restored = restored.lock().take();
        work(worker, &shared, &classifier, first_tick, restored);
    });
    guards.map_err(DataflowError::Worker)?.join().into_iter().try_for_each(|end| end.map_err(DataflowError::Worker))
}

fn work<H: History>(
    worker: &mut Worker,
    run: &Arc<RunState<H>>,
    classifier: &CurrentClassifier,
    first_tick: Tick,
    restored: Option<Restored>,
) {
    let (mut batches, mut restore, mut times) = (InputHandleVec::new(), InputHandleVec::new(), InputHandleVec::new());
    let probe = ProbeHandle::new();
    worker.dataflow(|scope| {
        wire(batches.to_stream(scope), restore.to_stream(scope), times.to_stream(scope), run).probe_with(&probe);
    });
    restore.advance_to(first_tick);
    times.advance_to(first_tick);
    if let Some((clock, panes)) = restored {
        times.send(clock);
        restore.send(Rc::new(panes));
    }
    restore.close();

    let (reads_wall_clock, mut last_reading) = (run.clock == Clock::Wall && worker.index() == 0, Time(0));
    run.intake.enlist();
    while !run.has_failed() {
        let (tick, next) = run.intake.take(|tick| !probe.less_than(&tick.saturating_sub(TICKS_IN_FLIGHT)));
        batches.advance_to(tick);
        times.advance_to(tick);
        if reads_wall_clock
            && let now = Time::now().floor(WALL_CLOCK_STEP)
            && now > last_reading
        {
            last_reading = now;
            times.send(now);
        }
        if !probe.less_equal(&first_tick) {
            run.live.is_restored.store(true, Ordering::Release);
        }
        match next {
            Next::Chunk(chunk) => {
                let classifier = Arc::clone(&classifier.read());
                batches.send_batch(&mut vec![Rc::new(Batch::decode(&chunk, &classifier))]);
                worker.step();
            }
            Next::Wait(rest_of_tick) => drop(worker.step_or_park(Some(rest_of_tick))),
            Next::End => break,
        }
    }
    batches.close();
    times.close();
    while !run.has_failed() && worker.step_or_park(Some(TICK)) {}
    worker.installed_dataflows().into_iter().for_each(|dataflow| worker.drop_dataflow(dataflow));
}

/// The other workers would wait for ever for one that has panicked.
struct StopOnPanic<'a, H>(&'a RunState<H>);

impl<H> Drop for StopOnPanic<'_, H> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.fail(DataflowError::Worker("it panicked".into()));
        }
    }
}
