//! What the records and sessions of one commit add to the panes of findings.

use std::sync::Arc;

use rrsi_model::Label;
use rrsi_model::batch::Batch;
use rrsi_model::pane::{Pane, PaneSums};
use rrsi_model::session::Session;
use rrsi_model::time::Time;

use crate::cohort_panes::{CohortKey, CohortPane, CohortSums, add_session};
use crate::failure_panes::{FailureKey, FailurePane, Failures, add_failures, failure_pane_start};

#[derive(Default)]
pub struct Fold {
    failures: PaneSums<FailureKey, Failures>,
    cohorts: PaneSums<CohortKey, CohortSums>,
    /// Behind the clock of any query that sees this commit, if anything.
    clock: Time,
}

impl Fold {
    pub fn add_records(&mut self, batch: &Batch) {
        let newest = batch.steps().map(|step| step.facts.ts).max().unwrap_or_default();
        self.clock = self.clock.max(newest.min(Time::now()));
        add_failures(batch, self.clock, &mut self.failures);
    }

    pub fn add_sessions(&mut self, sessions: &[(Label, Arc<Session>)]) {
        sessions.iter().for_each(|(id, session)| add_session(id, session, 1, &mut self.cohorts));
    }

    pub fn take_back(&mut self, id: &Label, session: &Session) {
        add_session(id, session, -1, &mut self.cohorts);
    }

    /// Each the oldest first, so that a query can skip those before its range.
    pub fn into_panes(self) -> (Vec<FailurePane>, Vec<CohortPane>) {
        let mut widened = PaneSums::default();
        for pane in self.failures.into_panes() {
            widened.absorb(Pane { start: failure_pane_start(pane.start, self.clock), ..pane });
        }
        let mut failures = widened.into_panes();
        let mut cohorts = self.cohorts.into_panes();
        failures.sort_unstable_by_key(|pane| pane.start);
        cohorts.sort_unstable_by_key(|pane| pane.start);
        (failures, cohorts)
    }
}
