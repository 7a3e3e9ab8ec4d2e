//! Takes each rollout from waiting, through its splits, to its end. The statistics are in
//! [`rrsi_judge::rollout`].
//!
//! A person may end a rollout at any moment, without any lock. So a new state is written only
//! if the one that it follows from is still the last.

mod anchoring;
mod checking;
mod evidence;
mod starting;
mod watching;

use std::collections::BTreeSet;

use rrsi_decisions::alert::{Alert, AlertKind};
use rrsi_decisions::decision::{Decision, Outcome};
use rrsi_decisions::suggestion::{Candidate, Stage};
use rrsi_judge::rollout::{Phase, Rollout};
use rrsi_model::time::Time;
use rrsi_store::Workspace;
use rrsi_store::catalog::journal::Recorded;

use crate::ControlError::Refused;
use crate::examination::{RETRY_AFTER, examine_again};
use crate::{Result, people, versions};

pub use self::anchoring::ask_anchors_of_running;
pub use self::checking::RolloutJudge;
pub use self::starting::RolloutStarter;

const CONDITION: &str = "rollout";

/// Does `write` in one transaction, unless the rollout has moved on.
fn unless_moved(workspace: &Workspace, seen: &Recorded<Rollout>, write: impl FnOnce() -> Result<()>) -> Result<()> {
    workspace.catalog.atomically(|| match workspace.catalog.journal().rollout(&seen.value.suggestion_id)? {
        Some(last) if last.entry == seen.entry => write(),
        _ => Ok(()),
    })
}

fn update_rollout(workspace: &Workspace, seen: &Recorded<Rollout>, next: &Rollout) -> Result<()> {
    unless_moved(workspace, seen, || Ok(workspace.catalog.journal().record_rollout(next)?))
}

pub(crate) fn is_base_promoted(workspace: &Workspace, rollout: &Rollout) -> Result<bool> {
    Ok(workspace
        .catalog
        .journal()
        .promoted(&rollout.agent)?
        .is_some_and(|promoted| promoted.value.config.version == rollout.base_version))
}

/// The caller is in a transaction.
pub(crate) fn promote_candidate(workspace: &Workspace, promoted: &Rollout, candidate: &Candidate) -> Result<()> {
    let base = workspace.catalog.journal().promoted(&promoted.agent)?.map(|base| base.value.config);
    versions::promote(&workspace.catalog, promoted, versions::after(&candidate.suggestion, base), workspace.wall_now())
}

/// A hold that only repeats the last is not recorded.
fn ask_anchors_again(workspace: &mut Workspace, seen: &Recorded<Rollout>, stage: Stage) -> Result<Decision> {
    let earlier = people::known(&workspace.catalog, &seen.value.suggestion_id)?;
    let decision = examine_again(workspace, &earlier.candidate, stage)?;
    let repeats =
        !decision.outcome.goes_ahead() && (stage, decision.reason()) == (earlier.candidate.stage, earlier.reason());
    if !repeats {
        unless_moved(workspace, seen, || {
            Ok(workspace.catalog.journal().record_decision(&decision, Some(&workspace.config), None)?)
        })?;
    }
    Ok(decision)
}

/// For a decision that holds or queues.
fn put_off(rollout: &mut Rollout, decision: &Decision) {
    let now = decision.snapshot.wall_now;
    let verb = if decision.outcome == Outcome::Queue { "queued" } else { "held" };
    rollout.reason = format!("{verb} before its {}: {}", decision.candidate.stage, decision.reason());
    rollout.retry_at = Some(decision.retry_at().filter(|at| *at > now).unwrap_or(now + RETRY_AFTER));
}

/// Once for each rollout and `event`.
fn tell_once(workspace: &Workspace, rollout: &Rollout, event: &str, details: &str) -> Result<()> {
    let Rollout { suggestion_id: id, agent, target_module, .. } = rollout;
    let changes = people::known(&workspace.catalog, id)?.candidate.changes_text();
    let body = format!(
        "{id} changes {target_module} of {agent}: {changes}.\n\n{details}\n\n\
         To see more: SELECT * FROM rollout_metrics WHERE suggestion_id = '{id}'\n"
    );
    let alert = Alert::new(AlertKind::Rollout, Some(agent), &format!("{agent}: rollout {id} {event}"), body);
    Ok(workspace.catalog.journal().tell(CONDITION, &[format!("{id} {event}")], &alert, workspace.wall_now())?)
}

pub(crate) fn undecided_rollout(workspace: &Workspace, id: &str) -> Result<Rollout> {
    let rollout = workspace
        .catalog
        .journal()
        .rollout(id)?
        .map(|recorded| recorded.value)
        .filter(|rollout| rollout.started_at.is_some());
    let rollout = rollout.ok_or_else(|| Refused(format!("{id} has not been rolled out to any session")))?;
    if !rollout.phase.is_running() && rollout.phase != Phase::Undecided {
        return Err(Refused(format!("{id} is not undecided: it is {}, {}", rollout.phase.status(), rollout.reason)));
    } else if !is_base_promoted(workspace, &rollout)? {
        return Err(Refused(format!(
            "the config of {} has changed since {id} was tried; propose it again",
            rollout.agent
        )));
    }
    Ok(rollout)
}

/// The rollouts, each with its phase, that have met the anchors under this config.
#[derive(Default)]
struct Attempts(BTreeSet<(String, Phase)>);

impl Attempts {
    /// What was put off under another config is tried once under this one.
    fn is_put_off(&mut self, rollout: &Rollout, now: Time) -> bool {
        let is_first_try = self.0.insert((rollout.suggestion_id.clone(), rollout.phase));
        !is_first_try && rollout.retry_at.is_some_and(|at| now < at)
    }
}

fn renew_lease(workspace: &Workspace, rollout: &Rollout) -> Result<()> {
    let lease = workspace.config.regularization.rollout.of_agent(&rollout.agent).lease();
    Ok(workspace.catalog.mailbox().grant_lease(&rollout.suggestion_id, workspace.wall_now() + lease)?)
}

/// A split that is to be served on.
struct Ongoing {
    next: Rollout,
    widens: bool,
    /// What proves it, if it is to be promoted.
    proof: Option<String>,
}
