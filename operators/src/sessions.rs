//! Brings each session's steps and scores together, in whatever order and on whatever worker
//! they were read.

use std::rc::Rc;
use std::sync::Arc;

use rrsi_model::batch::Batch;
use rrsi_model::dictionary::{Dictionary, Renumbering};
use rrsi_model::history::History;
use rrsi_model::pane::Panes;
use rrsi_model::record::LabelField;
use rrsi_model::session::{Session, session_hash};
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::vec::Map;

use crate::Flow;
use crate::by_tick::by_tick;
use crate::resends::Accepted;
use crate::run_state::RunState;
use crate::session_table::{SessionTable, Summary};

/// The sessions that each tick changed, and the score panes that follow from that.
pub fn track_sessions<'scope, H: History>(
    accepted: Flow<'scope, Accepted>,
    run: &Arc<RunState<H>>,
) -> (Flow<'scope, Rc<Vec<Summary>>>, Flow<'scope, Arc<Panes>>) {
    let run = Arc::clone(run);
    let mut table = SessionTable::new(run.config.harness.memory.sessions / accepted.scope().peers());
    let parts = accepted.flat_map(|batches| summarize(&batches));
    let to_owner = Exchange::new(|(id, _): &Summary| session_hash(id));
    let changes = by_tick("Sessions", parts, to_owner, move |tick, parts| {
        let changes = run.or_fail(table.apply(parts, tick, &*run.access.history));
        table.trim(|tick| run.is_durable(tick));
        let shared = |(sessions, scores)| (Rc::new(sessions), Arc::new(Panes { scores, ..Panes::default() }));
        changes.into_iter().map(shared).collect()
    });
    (changes.clone().map(|(sessions, _)| sessions), changes.map(|(_, scores)| scores))
}

/// One summary per session, so that a session crosses between workers once per tick.
fn summarize(batches: &[Batch]) -> Vec<Summary> {
    let (mut ids, mut sessions) = (Dictionary::default(), Vec::new());
    for batch in batches {
        let mut numbers = Renumbering::new(batch.dictionary(), &mut ids);
        for row in batch.rows() {
            let number = numbers.of(row.number(LabelField::SessionId)) as usize;
            if number > sessions.len() {
                sessions.push(Session::default());
            }
            sessions[number - 1].observe(batch, row);
        }
    }
    ids.labels().zip(sessions).map(|(id, session)| (id.into(), Arc::new(session))).collect()
}
