//! Brings each session's steps and scores together, in whatever order and on whatever worker
//! they were read.

use std::rc::Rc;
use std::sync::Arc;

use rrsi_model::history::History;
use rrsi_model::pane::Panes;
use rrsi_model::session::{session_hash, summarize};
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::Concat;
use timely::dataflow::operators::OkErr;
use timely::dataflow::operators::vec::Filter;
use timely::dataflow::operators::vec::Map;

use crate::Flow;
use crate::Summary;
use crate::by_tick::by_tick;
use crate::own_views::Evaluator;
use crate::resends::Accepted;
use crate::run_state::RunState;
use crate::session_table::{SessionChanges, SessionTable};

/// The sessions that each tick changed, and the score and arm panes that follow from that.
/// `model_scores` are summaries that hold nothing but a score of the evaluator.
pub fn track_sessions<'scope, H: History>(
    accepted: Flow<'scope, Accepted>,
    model_scores: Flow<'scope, Summary>,
    run: &Arc<RunState<H>>,
) -> (Flow<'scope, Rc<SessionChanges>>, Flow<'scope, Arc<Panes>>) {
    let reader = Arc::clone(run);
    let run = Arc::clone(run);
    let [mut of_steps, mut of_sessions] = [(); 2].map(|()| Evaluator::new(&run.live, run.config.harness.views));
    let mut table = SessionTable::new(run.config.harness.memory.sessions / accepted.scope().peers());
    // One summary per session, so that a session crosses between workers once per tick.
    let parts = by_tick("Summarize", accepted, Pipeline, move |tick, accepted| {
        let trials = Arc::clone(&reader.trials.read());
        let summarize = |batches: Accepted| {
            let mut parts = summarize(&batches, &reader.config.prices);
            of_steps.add_metrics(&batches, reader.commit_of(tick), &mut parts, &trials);
            (parts, Arc::new(Panes { view_events: of_steps.failures(), ..Panes::default() }))
        };
        accepted.into_iter().map(summarize).flat_map(|(parts, failures)| [Ok(parts), Err(failures)]).collect()
    });
    let (parts, failures): (Flow<'scope, _>, Flow<'scope, _>) = parts.ok_err(|output| output);
    let parts = parts.flat_map(|parts| parts);
    let failures = failures.filter(|panes| !panes.view_events.is_empty());
    let to_owner = Exchange::new(|(id, _): &Summary| session_hash(id));
    let changes = by_tick("Sessions", parts.concat(model_scores), to_owner, move |tick, parts| {
        let trials = Arc::clone(&run.trials.read());
        let changes =
            run.or_fail(table.apply(parts, tick, run.commit_of(tick), &trials, &mut of_sessions, &*run.access.history));
        table.trim(|tick| run.is_durable(tick));
        let changes = changes.into_iter().filter(|(sessions, _)| !sessions.changed.is_empty());
        changes.map(|(sessions, panes)| (Rc::new(sessions), Arc::new(panes))).collect()
    });
    (changes.clone().map(|(sessions, _)| sessions), changes.map(|(_, panes)| panes).concat(failures))
}
