//! Folds each worker's steps into panes, so that only sums are exchanged.
//!
//! A tick's panes go on at once. While the pipeline is catching up, as `ingest` always is, they are
//! gathered for some time first: nobody waits for those ticks, and the views then do a fraction of the work.

use std::sync::Arc;

use rrsi_model::history::History;
use rrsi_model::pane::Panes;
use rrsi_model::time::Time;

use crate::clock::newest_step;
use crate::fold::Fold;
use crate::gather::{Gatherer, gather, last_of_run};
use crate::intake::TICKS_PER_SECOND;
use crate::resends::Accepted;
use crate::run_state::RunState;
use crate::{Clock, Flow, Tick};

const BACKLOG_TICKS: Tick = TICKS_PER_SECOND;
const INGEST_TICKS: Tick = 3 * TICKS_PER_SECOND;

pub fn fold_into_panes<'scope, H: History>(
    accepted: Flow<'scope, Accepted>,
    run: &RunState<H>,
) -> Flow<'scope, Arc<Panes>> {
    let is_live = run.clock == Clock::Wall;
    gather("Panes", accepted, PaneFolder { ticks_per_commit: run.ticks_per_commit, is_live, clock: Time(0) })
}

struct PaneFolder {
    ticks_per_commit: Tick,
    is_live: bool,
    /// Behind the views' clock if anything, since it knows only this worker's steps.
    clock: Time,
}

impl Gatherer<Accepted> for PaneFolder {
    type Partial = Fold;
    type Output = Arc<Panes>;

    /// Panes must stay in the commit of their steps.
    fn due(&self, tick: Tick, batches: &Accepted) -> Tick {
        let run = match self.is_live {
            true if batches.iter().any(|batch| batch.is_backlog) => BACKLOG_TICKS,
            true => 1,
            false => INGEST_TICKS,
        };
        last_of_run(tick, run).min(last_of_run(tick, self.ticks_per_commit))
    }

    fn begin(&self, _: Tick) -> Fold {
        Fold::default()
    }

    fn add(&mut self, fold: &mut Fold, batches: Accepted) {
        self.clock = self.clock.max(newest_step(&batches).unwrap_or_default().min(Time::now()));
        batches.iter().for_each(|batch| fold.add(batch, self.clock));
    }

    fn finish(&mut self, fold: Fold) -> Option<Arc<Panes>> {
        Some(Arc::new(fold.into_panes()))
    }
}
