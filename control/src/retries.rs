//! Suggestions that the anchors put off meet them again.

use std::collections::HashMap;
use std::time::Duration;

use rrsi_model::decision::{Decision, Outcome};
use rrsi_model::query::Sql;
use rrsi_model::suggestion::Stage;
use rrsi_model::time::Time;

use crate::ControlError::Refused;
use crate::anchor::is_for_a_person;
use crate::regulator::{Cause, Ruling};
use crate::{Control, Result};

/// For an anchor that queues without saying until when, or that fails.
pub(crate) const RETRY_AFTER: Duration = Duration::from_mins(10);

/// When each put-off suggestion last met the anchors to no effect.
pub(crate) type Retries = HashMap<String, Time>;

impl<S: Sql> Control<S> {
    /// Decides again on each suggestion that was queued until now, or held by any anchor but `review`.
    pub fn retry_put_off(&mut self) -> Result<Vec<Decision>> {
        let mut changed = Vec::new();
        for earlier in [self.catalog.decided(Outcome::Queue)?, self.catalog.decided(Outcome::Hold)?].concat() {
            // One whose agent is missing may only have met the wrong `--config`.
            if !self.is_declared(&earlier.candidate.suggestion) || !self.is_due(&earlier)? {
                continue;
            }
            let _one_decider = self.catalog.folder().lock_for_deciding()?;
            let decision = self.examine_again(&earlier.candidate, Stage::Proposal)?;
            self.scratch.retries.insert(decision.candidate.id.clone(), decision.snapshot.wall_now);
            if (decision.outcome, decision.retry_at()) != (earlier.outcome, earlier.retry_at())
                || is_fault(&earlier) != is_fault(&decision)
            {
                let ruling = Ruling { decision, replaces: Some(earlier), cause: Cause::Proposal };
                match self.record(&ruling) {
                    Err(Refused(_)) => {}
                    outcome => changed.push(outcome.map(|()| ruling.decision)?),
                }
            }
        }
        Ok(changed)
    }

    fn is_due(&self, earlier: &Decision) -> Result<bool> {
        let now = self.snapshot()?;
        let last_try = *self.scratch.retries.get(&earlier.candidate.id).unwrap_or(&earlier.snapshot.wall_now);
        let is_rested = now.wall_now >= last_try + RETRY_AFTER;
        Ok(match earlier.retry_at().filter(|at| *at > earlier.snapshot.now) {
            _ if earlier.objections().any(is_for_a_person) => false,
            _ if last_try < self.configured_at => true,
            Some(at) => now.now >= at && (last_try < at || is_rested),
            None => is_rested,
        })
    }
}

fn is_fault(decision: &Decision) -> bool {
    decision.objections().any(|verdict| verdict.failed)
}
