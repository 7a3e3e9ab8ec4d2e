//! Brings each session's steps and scores together, in whatever order and on whatever worker
//! they were read.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use rrsi_model::Label;
use rrsi_model::batch::Batch;
use rrsi_model::history::History;
use rrsi_model::record::Text;
use rrsi_model::session::{Session, session_hash};
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::vec::Map;

use crate::Flow;
use crate::by_tick::by_tick;
use crate::resends::Accepted;
use crate::run_state::RunState;
use crate::session_table::{SessionChanges, SessionTable};

pub fn track_sessions<'scope, H: History>(
    accepted: Flow<'scope, Accepted>,
    run: &Arc<RunState<H>>,
) -> Flow<'scope, Rc<SessionChanges>> {
    let run = Arc::clone(run);
    let mut table = SessionTable::new(run.config.harness.memory.sessions / accepted.scope().peers());
    let parts = accepted.flat_map(|batches| summarize(&batches));
    let to_owner = Exchange::new(|(id, _): &(Label, Session)| session_hash(id));
    by_tick("Sessions", parts, to_owner, move |tick, parts| {
        let changes = run.or_fail(table.apply(parts, tick, &*run.history));
        table.trim(|tick| run.is_durable(tick));
        changes.into_iter().map(Rc::new).collect()
    })
}

/// One summary per session, so that a session crosses between workers once per tick.
fn summarize(batches: &[Batch]) -> Vec<(Label, Session)> {
    let mut places: HashMap<&str, usize> = HashMap::default();
    let mut parts: Vec<(Label, Session)> = Vec::new();
    for batch in batches {
        for record in batch.records() {
            let id = record.label(Text::SessionId);
            let place = *places.entry(id).or_insert_with(|| {
                parts.push((id.into(), Session::default()));
                parts.len() - 1
            });
            parts[place].1.observe(record);
        }
    }
    parts
}
