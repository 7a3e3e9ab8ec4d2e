//! Takes each rollout from waiting, through its splits, to its end. The statistics are in
//! [`rrsi_model::rollout`].
//!
//! A person may end a rollout at any moment, without any lock. So a new state is written only
//! if the one that it follows from is still the last.

mod checking;
mod evidence;
mod planning;
mod starting;
mod watching;

use rrsi_model::alert::{Alert, AlertKind};
use rrsi_model::decision::{Decision, Outcome};
use rrsi_model::query::Sql;
use rrsi_model::rollout::Rollout;
use rrsi_model::suggestion::{Candidate, Stage};
use rrsi_store::journal::Recorded;

pub(crate) use self::evidence::EvidenceCache;
use crate::retries::RETRY_AFTER;
use crate::{Control, Result, people, versions};

const CONDITION: &str = "rollout";

impl<S: Sql> Control<S> {
    /// Does `write` in one transaction, unless the rollout has moved on.
    fn unless_moved(&self, seen: &Recorded<Rollout>, write: impl FnOnce() -> Result<()>) -> Result<()> {
        self.catalog.atomically(|| match self.catalog.rollout(&seen.value.suggestion_id)? {
            Some(last) if last.entry == seen.entry => write(),
            _ => Ok(()),
        })
    }

    fn update(&self, seen: &Recorded<Rollout>, next: &Rollout) -> Result<()> {
        self.unless_moved(seen, || Ok(self.catalog.record_rollout(next)?))
    }

    pub(crate) fn is_base_promoted(&self, rollout: &Rollout) -> Result<bool> {
        Ok(self
            .catalog
            .promoted(&rollout.agent)?
            .is_some_and(|promoted| promoted.value.config.version == rollout.base_version))
    }

    /// The caller is in a transaction.
    pub(crate) fn promote(&self, promoted: &Rollout, candidate: &Candidate) -> Result<()> {
        let base = self.catalog.promoted(&promoted.agent)?.map(|base| base.value.config);
        versions::promote(&self.catalog, promoted, versions::after(&candidate.suggestion, base), self.wall_now())
    }

    /// A hold that only repeats the last is not recorded.
    fn ask_anchors_again(&mut self, seen: &Recorded<Rollout>, stage: Stage) -> Result<Decision> {
        let earlier = people::known(&self.catalog, &seen.value.suggestion_id)?;
        let decision = self.examine_again(&earlier.candidate, stage)?;
        let repeats =
            !decision.outcome.goes_ahead() && (stage, decision.reason()) == (earlier.candidate.stage, earlier.reason());
        if !repeats {
            self.unless_moved(seen, || Ok(self.catalog.record_decision(&decision, Some(&self.config), None)?))?;
        }
        Ok(decision)
    }

    /// For a decision that holds or queues.
    fn put_off(&self, rollout: &mut Rollout, decision: &Decision) {
        let now = decision.snapshot.wall_now;
        let verb = if decision.outcome == Outcome::Queue { "queued" } else { "held" };
        rollout.reason = format!("{verb} before its {}: {}", decision.candidate.stage, decision.reason());
        rollout.retry_at = Some(decision.retry_at().filter(|at| *at > now).unwrap_or(now + RETRY_AFTER));
    }

    /// What was put off under another config is tried once under this one.
    fn is_put_off(&mut self, rollout: &Rollout) -> bool {
        let now = self.wall_now();
        let was_tried =
            self.scratch.retries.insert(format!("{} {}", rollout.suggestion_id, rollout.phase), now).is_some();
        was_tried && rollout.retry_at.is_some_and(|at| now < at)
    }

    /// Once for each rollout and `event`.
    fn tell(&self, rollout: &Rollout, event: &str, details: &str) -> Result<()> {
        let Rollout { suggestion_id: id, agent, target_module, .. } = rollout;
        let changes = people::known(&self.catalog, id)?.candidate.changes_text();
        let body = format!(
            "{id} changes {target_module} of {agent}: {changes}.\n\n{details}\n\n\
             To see more: SELECT * FROM rollout_metrics WHERE suggestion_id = '{id}'\n"
        );
        let alert = Alert::new(AlertKind::Rollout, Some(agent), &format!("{agent}: rollout {id} {event}"), body);
        Ok(self.catalog.tell(CONDITION, &[format!("{id} {event}")], &alert, self.wall_now())?)
    }
}
