//! Suggestions that the anchors put off meet them again.

use std::collections::HashMap;

use rrsi_decisions::decision::{Decision, Outcome, Verdict};
use rrsi_decisions::suggestion::Stage;
use rrsi_model::time::Time;
use rrsi_store::Workspace;

use super::recording::{Cause, Ruling, record_ruling};
use crate::ControlError::Refused;
use crate::Result;
use crate::examination::{RETRY_AFTER, examine_again, is_declared};

pub struct Retrier {
    /// When each put-off suggestion last met the anchors to no effect.
    last_tries: HashMap<String, Time>,
    /// What was put off before this time is due, since the config that put it off may have changed.
    configured_at: Time,
}

impl Default for Retrier {
    fn default() -> Self {
        Self { last_tries: HashMap::new(), configured_at: Time::now() }
    }
}

impl Retrier {
    /// Decides again on each suggestion that was queued until now, or held by any anchor but `review`.
    pub fn retry_put_off(&mut self, workspace: &mut Workspace) -> Result<Vec<Decision>> {
        let mut changed = Vec::new();
        for earlier in
            [workspace.catalog.journal().decided(Outcome::Queue)?, workspace.catalog.journal().decided(Outcome::Hold)?]
                .concat()
        {
            // One whose agent is missing may only have met the wrong `--config`.
            if !is_declared(workspace, &earlier.candidate.suggestion) || !self.is_due(workspace, &earlier)? {
                continue;
            }
            let _one_decider = workspace.lock_for_deciding()?;
            let decision = examine_again(workspace, &earlier.candidate, Stage::Proposal)?;
            self.last_tries.insert(decision.candidate.id.clone(), decision.snapshot.wall_now);
            if (decision.outcome, decision.retry_at()) != (earlier.outcome, earlier.retry_at())
                || is_fault(&earlier) != is_fault(&decision)
            {
                let ruling = Ruling { decision, replaces: Some(earlier), cause: Cause::Proposal };
                match record_ruling(workspace, &ruling) {
                    Err(Refused(_)) => {}
                    outcome => changed.push(outcome.map(|()| ruling.decision)?),
                }
            }
        }
        Ok(changed)
    }

    fn is_due(&self, workspace: &Workspace, earlier: &Decision) -> Result<bool> {
        let now = workspace.snapshot()?;
        let last_try = *self.last_tries.get(&earlier.candidate.id).unwrap_or(&earlier.snapshot.wall_now);
        let is_rested = now.wall_now >= last_try + RETRY_AFTER;
        Ok(match earlier.retry_at().filter(|at| *at > earlier.snapshot.now) {
            _ if earlier.objections().any(Verdict::is_for_a_person) => false,
            _ if last_try < self.configured_at => true,
            Some(at) => now.now >= at && (last_try < at || is_rested),
            None => is_rested,
        })
    }
}

fn is_fault(decision: &Decision) -> bool {
    decision.objections().any(|verdict| verdict.failed)
}
