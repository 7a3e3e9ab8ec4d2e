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
use crate::own_views::{Evaluator, ViewSums};
use crate::resends::Accepted;
use crate::run_state::RunState;
use crate::{Clock, Flow, Tick};

const BACKLOG_TICKS: Tick = TICKS_PER_SECOND;
const INGEST_TICKS: Tick = 3 * TICKS_PER_SECOND;

pub fn fold_into_panes<'scope, H: History>(
    accepted: Flow<'scope, Accepted>,
    run: &Arc<RunState<H>>,
) -> Flow<'scope, Arc<Panes>> {
    let is_live = run.clock == Clock::Wall;
    let evaluator = Evaluator::new(&run.live, run.config.harness.views);
    gather("Panes", accepted, PaneFolder { run: Arc::clone(run), evaluator, is_live, clock: Time(0) })
}

struct PaneFolder<H: History> {
    run: Arc<RunState<H>>,
    evaluator: Evaluator,
    is_live: bool,
    /// Behind the views' clock if anything, since it knows only this worker's steps.
    clock: Time,
}

/// Those of the built-in views and of the user's.
struct Folds {
    built_in: Fold,
    own: ViewSums,
    commit: i64,
}

impl<H: History> Gatherer<Accepted> for PaneFolder<H> {
    type Partial = Folds;
    type Output = Arc<Panes>;

    /// Panes must stay in the commit of their steps.
    fn due(&self, tick: Tick, batches: &Accepted) -> Tick {
        let run = match self.is_live {
            true if batches.iter().any(|batch| batch.is_backlog) => BACKLOG_TICKS,
            true => 1,
            false => INGEST_TICKS,
        };
        last_of_run(tick, run).min(last_of_run(tick, self.run.ticks_per_commit))
    }

    fn begin(&self, due: Tick) -> Folds {
        Folds { built_in: Fold::default(), own: ViewSums::default(), commit: self.run.commit_of(due) }
    }

    fn add(&mut self, folds: &mut Folds, batches: Accepted) {
        self.clock = self.clock.max(newest_step(&batches).unwrap_or_default().min(Time::now()));
        for batch in batches.iter() {
            folds.built_in.add(batch, self.clock);
            self.evaluator.add_records(batch, folds.commit, &mut folds.own);
        }
    }

    fn finish(&mut self, folds: Folds) -> Option<Arc<Panes>> {
        let view_events = self.evaluator.failures();
        Some(Arc::new(Panes { views: folds.own.into_panes(), view_events, ..folds.built_in.into_panes() }))
    }
}
