//! One worker's loop: it puts the stored panes back, and then takes chunks until the intake ends.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use rrsi_formats::batches;
use rrsi_model::batch::Batch;
use rrsi_model::history::{History, HistoryResult};
use rrsi_model::pane::Panes;
use rrsi_model::pane::views::ViewEvent;
use rrsi_model::record::Arrival;
use rrsi_model::session::Session;
use rrsi_model::time::Time;
use serde::{Deserialize, Serialize};
use timely::dataflow::operators::vec::Broadcast;
use timely::dataflow::operators::{Inspect, Probe};
use timely::dataflow::{InputHandleVec, ProbeHandle};
use timely::worker::Worker;

use crate::Summary;
use crate::dataflow::wire;
use crate::intake::{Next, TICK};
use crate::run_state::RunState;
use crate::traces::{Parcel, parcels};
use crate::{Clock, Dataflow, DataflowError, Tick, late};

/// Timely has no backpressure, so a worker reads no further ahead of the views.
const TICKS_IN_FLIGHT: Tick = 3;
const WALL_CLOCK_STEP: Duration = Duration::from_secs(1);

/// What keeps the intakes of several processes in step.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum News {
    /// A tick completes only when every process has moved past it, so all follow the one that is furthest.
    Reached(Tick, Arrival),
    /// Sources that are followed have no end of their own.
    FirstHasEnded,
}

struct Inputs {
    batches: InputHandleVec<Tick, Rc<Batch>>,
    spans: InputHandleVec<Tick, Parcel>,
    model_scores: InputHandleVec<Tick, Summary>,
    fills: InputHandleVec<Tick, Arc<Panes>>,
    times: InputHandleVec<Tick, Time>,
    news: InputHandleVec<Tick, News>,
}

impl Inputs {
    fn advance_to(&mut self, tick: Tick) {
        self.batches.advance_to(tick);
        self.spans.advance_to(tick);
        self.model_scores.advance_to(tick);
        self.fills.advance_to(tick);
        self.times.advance_to(tick);
        self.news.advance_to(tick);
    }
}

fn has_room(shown: &ProbeHandle<Tick>, tick: Tick) -> bool {
    !shown.less_than(&tick.saturating_sub(TICKS_IN_FLIGHT))
}

pub(crate) fn work<H: History>(worker: &mut Worker, run: &Arc<RunState<H>>) {
    let batches = Default::default();
    let spans = Default::default();
    let model_scores = Default::default();
    let fills = Default::default();
    let times = Default::default();
    let news = Default::default();
    let mut inputs = Inputs { batches, spans, model_scores, fills, times, news };
    let mut stored = InputHandleVec::new();
    let shown = ProbeHandle::new();
    worker.dataflow(|scope| {
        let batches = inputs.batches.to_stream(scope);
        let spans = inputs.spans.to_stream(scope);
        let model_scores = inputs.model_scores.to_stream(scope);
        let fills = inputs.fills.to_stream(scope);
        wire(batches, spans, model_scores, stored.to_stream(scope), fills, inputs.times.to_stream(scope), run)
            .probe_with(&shown);
        let intake = Arc::clone(&run.intake);
        inputs.news.to_stream(scope).broadcast().inspect(move |news| match *news {
            News::Reached(tick, arrival) => intake.catch_up(tick, arrival),
            News::FirstHasEnded => intake.end_with_first(),
        });
    });
    run.access.recovery.clock.into_iter().filter(|_| worker.index() == 0).for_each(|clock| inputs.times.send(clock));
    inputs.advance_to(run.first_tick);
    if let Some(own) = run.live.own.get().filter(|_| worker.index() == 0) {
        let filled = own.all.iter().filter(|view| view.fill_up_to.is_none());
        let view_events = filled.map(|view| (view.id, ViewEvent::Filled)).collect();
        stored.send(Arc::new(Panes { view_events, ..Panes::default() }));
    }
    run.or_fail(restore(worker, run, &mut stored, &shown));
    stored.close();

    take_chunks(worker, run, inputs, &shown);
    while !run.has_failed() && worker.step_or_park(Some(TICK)) {}
    worker.installed_dataflows().into_iter().for_each(|dataflow| worker.drop_dataflow(dataflow));
}

/// A restart loads panes, not steps. The workers share the files, and each piece has a tick before the first.
fn restore<H: History>(
    worker: &mut Worker,
    run: &RunState<H>,
    stored: &mut InputHandleVec<Tick, Arc<Panes>>,
    shown: &ProbeHandle<Tick>,
) -> HistoryResult<()> {
    for file in run.access.recovery.pane_files.iter().skip(worker.index()).step_by(worker.peers()) {
        for panes in run.access.history.panes(file)?.take_while(|_| !run.has_failed()) {
            stored.send(Arc::new(panes?));
            stored.advance_to(stored.time() + 1);
            worker.step();
            while !run.has_failed() && !has_room(shown, *stored.time()) {
                worker.step_or_park(Some(TICK));
            }
        }
    }
    Ok(())
}

fn take_chunks<H: History>(worker: &mut Worker, run: &RunState<H>, mut inputs: Inputs, shown: &ProbeHandle<Tick>) {
    let is_first = worker.index() == 0;
    let processes = run.network.processes();
    let tells_others = processes > 1 && worker.index().is_multiple_of(worker.peers() / processes);
    let mut last_reading = Time(0);
    run.intake.enlist();
    while !run.has_failed() {
        let (tick, arrival, next) = run.intake.take(|tick| has_room(shown, tick));
        if tells_others && tick > *inputs.news.time() {
            inputs.news.send(News::Reached(tick, arrival));
        }
        inputs.advance_to(tick);
        if is_first
            && run.clock == Clock::Wall
            && let now = Time::now().floor(WALL_CLOCK_STEP)
            && now > last_reading
        {
            last_reading = now;
            inputs.times.send(now);
        }
        if is_first {
            for fill in run.live.own.get().map(|own| std::mem::take(&mut *own.fills.lock())).unwrap_or_default() {
                inputs.fills.send(Arc::new(fill));
                run.intake.note_records();
            }
            for (session_id, score) in run.intake.take_model_scores() {
                inputs.model_scores.send((session_id.into(), Arc::new(Session::of_model_score(score))));
            }
        }
        if !shown.less_than(&run.first_tick) {
            run.live.is_restored.store(true, Ordering::Release);
        }
        match next {
            Next::Chunk(chunk) => {
                let classifier = Arc::clone(&run.classifier.read());
                let (batch, spans) = batches::decode(&chunk, run.rules(&classifier));
                let is_backlog = chunk.is_backlog;
                if late::set_aside(chunk, &batch, run) {
                    continue;
                }
                if !spans.is_empty() {
                    inputs.spans.send_batch(&mut parcels(spans, is_backlog, worker.peers()));
                }
                inputs.batches.send_batch(&mut vec![Rc::new(batch)]);
                worker.step();
            }
            Next::Wait(rest_of_tick) => drop(worker.step_or_park(Some(rest_of_tick))),
            Next::End => break,
        }
    }
    if is_first && tells_others && run.clock == Clock::Wall {
        inputs.news.send(News::FirstHasEnded);
    }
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
