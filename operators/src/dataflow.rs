//! Wires the operators together. [`wire`] is the path of every step.

use std::rc::Rc;
use std::sync::Arc;

use rrsi_model::batch::Batch;
use rrsi_model::history::History;
use rrsi_model::pane::Panes;
use rrsi_model::time::Time;
use timely::dataflow::operators::Concat;
use timely::dataflow::operators::vec::Map;

use crate::Summary;
use crate::archive::{ArchiveItem, commit_files, stage_files};
use crate::clock::clock_readings;
use crate::labels::cap;
use crate::own_views::keep_views;
use crate::panes::fold_into_panes;
use crate::resends::drop_resends;
use crate::run_state::RunState;
use crate::sessions::track_sessions;
use crate::traces::{Parcel, join_traces};
use crate::{Flow, views};

/// Returns a flow whose frontier is the first tick that the views do not yet show.
pub(crate) fn wire<'scope, H: History>(
    batches: Flow<'scope, Rc<Batch>>,
    spans: Flow<'scope, Parcel>,
    model_scores: Flow<'scope, Summary>,
    restored: Flow<'scope, Arc<Panes>>,
    fills: Flow<'scope, Arc<Panes>>,
    times: Flow<'scope, Time>,
    run: &Arc<RunState<H>>,
) -> Flow<'scope, ()> {
    let (of_spans, traces) = join_traces(spans, run);
    let accepted = drop_resends(batches.concat(of_spans), run);
    let (sessions, of_sessions) = track_sessions(accepted.clone(), model_scores, run);
    let panes = fold_into_panes(accepted.clone(), run).concat(of_sessions).concat(fills);

    let clock = clock_readings(run.clock, accepted.clone(), times);
    let all_panes = panes.clone().concat(restored);
    let health = views::health(cap(all_panes.clone(), &run.config), clock.clone(), run);
    let cost = views::cost_ledger(cap(all_panes.clone(), &run.config), clock.clone(), run);
    let (own, failures) = keep_views(all_panes.clone(), clock.clone(), run);
    let drift = views::drift(cap(all_panes, &run.config), clock, run);

    let entries = accepted
        .map(ArchiveItem::Records)
        .concat(panes.concat(failures).map(ArchiveItem::Panes))
        .concat(sessions.map(ArchiveItem::Sessions));
    commit_files(stage_files(entries.concat(traces.map(ArchiveItem::Traces)), run), run);
    health.concat(cost).concat(drift).concat(own)
}
