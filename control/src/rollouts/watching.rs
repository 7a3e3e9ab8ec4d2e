//! After a promotion. The watch compares across time, so any fault of that day looks like harm. It therefore only opens
//! the split again, and it takes that comparison of the same hours to undo the change.

use rrsi_judge::rollout::{Harm, Judgement, Phase, Rollout};
use rrsi_model::time::Time;
use rrsi_store::Workspace;
use rrsi_store::catalog::journal::Recorded;

use super::{Ongoing, renew_lease, tell_once, unless_moved, update_rollout};
use crate::{Result, versions};

/// `next` has been weighed, and `call` is what came of it. Returns a recheck that goes on.
pub(super) fn watch_promotion(
    workspace: &Workspace,
    seen: &Recorded<Rollout>,
    mut next: Rollout,
    call: Judgement,
    now: Time,
    is_lagging: bool,
) -> Result<Option<Ongoing>> {
    let length = workspace.config.regularization.rollout.of_agent(&next.agent).watch();
    let since = if next.phase == Phase::Recheck { next.reopened_at } else { next.ended_at };
    let is_over = since.is_none_or(|since| now >= since + length);
    match (next.phase, call) {
        (_, Judgement::RollBack(harm)) => undo(workspace, seen, &next, &harm)?,
        (Phase::Recheck, _) if is_over => end_recheck_undecided(workspace, seen, next)?,
        _ if is_over => {
            next.keep();
            update_rollout(workspace, seen, &next)?;
        }
        _ if is_lagging => {}
        (_, Judgement::Recheck(suspicion)) => reopen(workspace, seen, next, suspicion)?,
        (_, Judgement::Clear(finding)) => {
            next.clear(&finding, workspace.wall_now());
            update_rollout(workspace, seen, &next)?;
        }
        (Phase::Recheck, Judgement::Hold(reason) | Judgement::RatioMismatch(reason)) => {
            return Ok(Some(Ongoing { next: Rollout { reason, ..next }, widens: false, proof: None }));
        }
        _ => {}
    }
    Ok(None)
}

fn reopen(workspace: &Workspace, seen: &Recorded<Rollout>, mut next: Rollout, suspicion: Harm) -> Result<()> {
    unless_moved(workspace, seen, || {
        let now = workspace.wall_now();
        let leases = workspace.catalog.mailbox().leases()?;
        let others = workspace.catalog.journal().open_rollouts()?.into_iter().map(|open| open.value);
        for running in others.filter(|other| other.agent == next.agent && other.phase.is_running()) {
            let until = leases.get(&running.suggestion_id).map_or(now, |until| now.min(*until));
            workspace.catalog.mailbox().grant_lease(&running.suggestion_id, Time(until.0 - 1))?;
            workspace.catalog.journal().record_rollout(&Rollout {
                reason: format!("paused while {} is rechecked", next.suggestion_id),
                ..running
            })?;
        }
        next.reopen(suspicion, now);
        workspace.catalog.journal().record_rollout(&next)?;
        renew_lease(workspace, &next)
    })
}

fn undo(workspace: &Workspace, seen: &Recorded<Rollout>, next: &Rollout, harm: &str) -> Result<()> {
    unless_moved(workspace, seen, || {
        workspace.catalog.journal().record_rollout(next)?;
        versions::step_back(
            &workspace.catalog,
            &next.agent,
            None,
            &format!("after its promotion, {harm}"),
            workspace.wall_now(),
        )?;
        tell_once(
            workspace,
            next,
            "was rolled back after its promotion",
            &format!("The config before it is back: {harm}."),
        )
    })
}

fn end_recheck_undecided(workspace: &Workspace, seen: &Recorded<Rollout>, mut next: Rollout) -> Result<()> {
    let suspicion = next.suspicion.as_ref().map(ToString::to_string).unwrap_or_default();
    let details = format!(
        "After its promotion it looked worse{suspicion}. A new split has neither proven that nor cleared it, and every \
         session has the change again.\nTo undo it: rrsi rollback {}",
        next.agent
    );
    next.reason = format!("kept after a recheck that was undecided; it had looked worse{suspicion}");
    next.keep();
    unless_moved(workspace, seen, || {
        workspace.catalog.journal().record_rollout(&next)?;
        tell_once(workspace, &next, "could not be cleared", &details)
    })
}
