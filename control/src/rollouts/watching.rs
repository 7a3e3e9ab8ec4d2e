//! After a promotion. The watch compares across time, so any fault of that day looks like harm. It therefore only opens
//! the split again, and it takes that comparison of the same hours to undo the change.

use rrsi_model::query::Sql;
use rrsi_model::rollout::{Call, Harm, Phase, Rollout};
use rrsi_model::time::Time;
use rrsi_store::journal::Recorded;

use super::checking::Ongoing;
use crate::{Control, Result, versions};

impl<S: Sql> Control<S> {
    /// `next` has been weighed, and `call` is what came of it. Returns a recheck that goes on.
    pub(super) fn watch(
        &self,
        seen: &Recorded<Rollout>,
        mut next: Rollout,
        call: Call,
        now: Time,
        is_blind: bool,
    ) -> Result<Option<Ongoing>> {
        let length = self.config.regularization.rollout.of_agent(&next.agent).watch();
        let since = if next.phase == Phase::Recheck { next.reopened_at } else { next.ended_at };
        let is_over = since.is_none_or(|since| now >= since + length);
        match (next.phase, call) {
            (_, Call::RollBack(harm)) => self.undo(seen, &next, &harm)?,
            (Phase::Recheck, _) if is_over => self.end_recheck_undecided(seen, next)?,
            _ if is_over => {
                next.keep();
                self.update(seen, &next)?;
            }
            _ if is_blind => {}
            (_, Call::Recheck(suspicion)) => self.reopen(seen, next, suspicion)?,
            (_, Call::Clear(finding)) => {
                next.clear(&finding, self.wall_now());
                self.update(seen, &next)?;
            }
            (Phase::Recheck, Call::Hold(reason) | Call::Misfit(reason)) => {
                return Ok(Some(Ongoing { next: Rollout { reason, ..next }, widens: false, proof: None }));
            }
            _ => {}
        }
        Ok(None)
    }

    fn reopen(&self, seen: &Recorded<Rollout>, mut next: Rollout, suspicion: Harm) -> Result<()> {
        self.unless_moved(seen, || {
            let (now, leases) = (self.wall_now(), self.catalog.leases()?);
            let others = self.catalog.open_rollouts()?.into_iter().map(|open| open.value);
            for running in others.filter(|other| other.agent == next.agent && other.phase.is_running()) {
                let until = leases.get(&running.suggestion_id).map_or(now, |until| now.min(*until));
                self.catalog.grant_lease(&running.suggestion_id, Time(until.0 - 1))?;
                self.catalog.record_rollout(&Rollout {
                    reason: format!("paused while {} is rechecked", next.suggestion_id),
                    ..running
                })?;
            }
            next.reopen(suspicion, now);
            self.catalog.record_rollout(&next)?;
            self.renew(&next)
        })
    }

    fn undo(&self, seen: &Recorded<Rollout>, next: &Rollout, harm: &str) -> Result<()> {
        self.unless_moved(seen, || {
            self.catalog.record_rollout(next)?;
            versions::step_back(
                &self.catalog,
                &next.agent,
                None,
                &format!("after its promotion, {harm}"),
                self.wall_now(),
            )?;
            self.tell(next, "was rolled back after its promotion", &format!("The config before it is back: {harm}."))
        })
    }

    fn end_recheck_undecided(&self, seen: &Recorded<Rollout>, mut next: Rollout) -> Result<()> {
        let suspicion = next.suspicion.as_ref().map(ToString::to_string).unwrap_or_default();
        let details = format!(
            "After its promotion it looked worse{suspicion}. A new split has neither proven that nor cleared it, and every \
             session has the change again.\nTo undo it: rrsi rollback {}",
            next.agent
        );
        next.reason = format!("kept after a recheck that was undecided; it had looked worse{suspicion}");
        next.keep();
        self.unless_moved(seen, || {
            self.catalog.record_rollout(&next)?;
            self.tell(&next, "could not be cleared", &details)
        })
    }
}
