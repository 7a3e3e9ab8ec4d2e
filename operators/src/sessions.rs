//! Brings each session's steps and scores together, in whatever order and on whatever worker
//! they were read.

use std::rc::Rc;
use std::sync::Arc;

use rrsi_model::history::History;
use rrsi_model::pane::Panes;
use rrsi_model::session::{session_hash, summarize};
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::Concat;
use timely::dataflow::operators::vec::Map;

use crate::Flow;
use crate::by_tick::by_tick;
use crate::resends::Accepted;
use crate::run_state::RunState;
use crate::session_table::{SessionTable, Summary};

/// The sessions that each tick changed, and the score and arm panes that follow from that.
/// `model_scores` are summaries that hold nothing but a score of the evaluator.
pub fn track_sessions<'scope, H: History>(
    accepted: Flow<'scope, Accepted>,
    model_scores: Flow<'scope, Summary>,
    run: &Arc<RunState<H>>,
) -> (Flow<'scope, Rc<Vec<Summary>>>, Flow<'scope, Arc<Panes>>) {
    let (run, config) = (Arc::clone(run), Arc::clone(&run.config));
    let mut table = SessionTable::new(run.config.harness.memory.sessions / accepted.scope().peers());
    // One summary per session, so that a session crosses between workers once per tick.
    let parts = accepted.flat_map(move |batches| summarize(&batches, &config.prices));
    let to_owner = Exchange::new(|(id, _): &Summary| session_hash(id));
    let changes = by_tick("Sessions", parts.concat(model_scores), to_owner, move |tick, parts| {
        let trials = Arc::clone(&run.trials.read());
        let changes = run.or_fail(table.apply(parts, tick, &trials, &*run.access.history));
        table.trim(|tick| run.is_durable(tick));
        let changes = changes.into_iter().filter(|(sessions, _)| !sessions.is_empty());
        changes.map(|(sessions, panes)| (Rc::new(sessions), Arc::new(panes))).collect()
    });
    (changes.clone().map(|(sessions, _)| sessions), changes.map(|(_, panes)| panes))
}
