//! Folds each worker's steps into panes, so that only sums are exchanged.
//!
//! A tick's panes go on at once. While the pipeline is catching up they are gathered for a
//! second first: nobody waits for those ticks, and the views then do a tenth of the work.

use std::rc::Rc;

use rrsi_model::batch::Batch;
use rrsi_model::pane::calls::CallFold;
use rrsi_model::pane::ledger::{Bill, LedgerKey};
use rrsi_model::pane::{PaneSums, Panes};
use rrsi_model::time::Time;

use crate::clock::newest_step;
use crate::gather::{Gatherer, gather, last_of_run};
use crate::intake::TICKS_PER_SECOND;
use crate::resends::Accepted;
use crate::{Flow, Tick};

pub fn fold_into_panes(accepted: Flow<'_, Accepted>) -> Flow<'_, Rc<Panes>> {
    gather("Panes", accepted, Folder { clock: Time(0) })
}

struct Folder {
    /// Behind the views' clock if anything, since it knows only this worker's steps.
    clock: Time,
}

impl Gatherer<Accepted> for Folder {
    type Partial = (CallFold, PaneSums<LedgerKey, Bill>, Time);
    type Output = Rc<Panes>;

    /// A commit covers whole seconds, so the panes stay in the commit of their steps.
    fn due(&self, tick: Tick, batches: &Accepted) -> Tick {
        if batches.iter().any(|batch| batch.is_backlog) { last_of_run(tick, TICKS_PER_SECOND) } else { tick }
    }

    fn begin(&self, _: Tick) -> Self::Partial {
        Default::default()
    }

    fn add(&mut self, (calls, ledger, clock): &mut Self::Partial, batches: Accepted) {
        self.clock = self.clock.max(newest_step(&batches).unwrap_or_default().min(Time::now()));
        *clock = self.clock;
        for step in batches.iter().flat_map(Batch::steps) {
            calls.add(step, self.clock);
            ledger.add_step(step);
        }
    }

    fn finish(&mut self, (calls, ledger, clock): Self::Partial) -> Option<Rc<Panes>> {
        Some(Rc::new(Panes { calls: calls.into_panes(clock), ledger: ledger.into_panes(), scores: Vec::new() }))
    }
}
