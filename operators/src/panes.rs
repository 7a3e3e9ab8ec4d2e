//! Folds each worker's steps into panes, so that only sums are exchanged.
//!
//! A tick's panes go on at once. While the pipeline is catching up they are gathered for a few
//! seconds first: nobody waits for those ticks, and the views then do a fraction of the work.

use std::rc::Rc;

use rrsi_model::batch::Batch;
use rrsi_model::pane::Panes;
use rrsi_model::pane::fold::Fold;
use rrsi_model::time::Time;

use crate::clock::newest_step;
use crate::gather::{Gatherer, gather, last_of_run};
use crate::intake::TICKS_PER_SECOND;
use crate::resends::Accepted;
use crate::{Flow, Tick};

const BACKLOG_TICKS: Tick = 3 * TICKS_PER_SECOND;

pub fn fold_into_panes(accepted: Flow<'_, Accepted>, ticks_per_commit: Tick) -> Flow<'_, Rc<Panes>> {
    gather("Panes", accepted, Folder { ticks_per_commit, clock: Time(0) })
}

struct Folder {
    ticks_per_commit: Tick,
    /// Behind the views' clock if anything, since it knows only this worker's steps.
    clock: Time,
}

impl Gatherer<Accepted> for Folder {
    type Partial = Fold;
    type Output = Rc<Panes>;

    /// Panes must stay in the commit of their steps.
    fn due(&self, tick: Tick, batches: &Accepted) -> Tick {
        let run = if batches.iter().any(|batch| batch.is_backlog) { BACKLOG_TICKS } else { 1 };
        last_of_run(tick, run).min(last_of_run(tick, self.ticks_per_commit))
    }

    fn begin(&self, _: Tick) -> Fold {
        Fold::default()
    }

    fn add(&mut self, fold: &mut Fold, batches: Accepted) {
        self.clock = self.clock.max(newest_step(&batches).unwrap_or_default().min(Time::now()));
        fold.add(batches.iter().flat_map(Batch::steps), self.clock);
    }

    fn finish(&mut self, fold: Fold) -> Option<Rc<Panes>> {
        Some(Rc::new(fold.into_panes()))
    }
}
