//! Judges each running rollout and each promotion under watch, and renews the leases.
//!
//! Every rollout is weighed in every round, before anything else is done about it, whether or not its lease still holds.
//! Harm is acted on first. Promotions come last, since they wait for the anchors.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use rrsi_config::SqlKind;
use rrsi_decisions::decision::Outcome;
use rrsi_decisions::suggestion::Stage;
use rrsi_judge::rollout::OwnMetric;
use rrsi_judge::rollout::{Judgement, Phase, Rollout};
use rrsi_model::time::Time;
use rrsi_store::Workspace;
use rrsi_store::catalog::journal::Recorded;

use super::evidence::EvidenceCache;
use super::watching::watch_promotion;
use super::{
    Attempts, Ongoing, ask_anchors_again, promote_candidate, put_off, renew_lease, tell_once, unless_moved,
    update_rollout,
};
use crate::Result;

/// Progress is recorded when the sessions have grown by one part in this many.
const GROWTH_TO_RECORD: u64 = 20;
/// A sample-ratio mismatch that lasts this long after the first sessions have settled is not the start of a split.
const MISMATCH_TIMEOUT: Duration = Duration::from_mins(5);

#[derive(Default)]
pub struct RolloutJudge {
    evidence: EvidenceCache,
    attempts: Attempts,
}

impl RolloutJudge {
    /// One rollout's failure does not keep the others from being judged.
    pub fn check_rollouts(&mut self, workspace: &mut Workspace) -> Result<()> {
        let began = Instant::now();
        let snapshot = workspace.snapshot()?;
        let mut open = workspace.catalog.journal().open_rollouts()?;
        open.retain(|open| open.value.phase != Phase::Waiting);
        if let Err(error) =
            self.evidence.catch_up(open.iter().map(|open| &open.value), &workspace.catalog, snapshot.commit)
        {
            // No lease is renewed, so no session is put at risk while none can be judged.
            let details = format!("Its sessions are not being compared: {error}");
            open.iter().try_for_each(|open| tell_once(workspace, &open.value, "cannot be judged", &details))?;
            return Err(error.into());
        }

        let mut outcome = Ok(());
        let mut ongoing = Vec::new();
        let is_lagging = workspace.catalog.mailbox().is_catching_up()?;
        for seen in &open {
            match self.check(workspace, seen, snapshot.wall_now, is_lagging) {
                Ok(next) => ongoing.extend(next.map(|next| (seen, next))),
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        // A session can be in one split only, and a promoted change that may be doing harm comes first.
        let rechecked =
            workspace.catalog.journal().open_rollouts()?.into_iter().filter(|open| open.value.phase == Phase::Recheck);
        let rechecked = BTreeSet::from_iter(rechecked.map(|open| open.value.agent));
        ongoing.retain(|(seen, _)| !seen.value.phase.is_running() || !rechecked.contains(&seen.value.agent));
        go_on(workspace, &mut ongoing)?;

        for (seen, Ongoing { next, proof, .. }) in ongoing {
            if let Some(proof) = proof {
                outcome = outcome.and(try_to_promote(workspace, &seen.value.suggestion_id, next, proof));
                // The others are still proven in the next round, which must not wait for them.
                if began.elapsed() >= workspace.config.regularization.rollout.shortest_check() {
                    break;
                }
            }
        }
        outcome
    }

    /// `None` if it has ended, has no split, or is to lose its lease.
    fn check(
        &mut self,
        workspace: &Workspace,
        seen: &Recorded<Rollout>,
        now: Time,
        is_lagging: bool,
    ) -> Result<Option<Ongoing>> {
        let mut next = seen.value.clone();
        let settings = workspace.config.regularization.rollout.of_agent(&next.agent).into_owned();
        let evidence = self.evidence.of(&seen.value);
        evidence.judge_by(&OwnMetric::all(&workspace.config).into());
        let call = next.weigh(evidence, &settings, now);
        if next.phase.is_promoted() {
            return watch_promotion(workspace, seen, next, call, now, is_lagging);
        }
        let call = match call {
            Judgement::Promote(_) if let Some(problem) = unmeasured_metric(workspace)? => {
                tell_once(workspace, &next, "lacks a metric", &format!("It cannot be promoted, because {problem}."))?;
                Judgement::Hold(problem)
            }
            call => call,
        };
        let age = now.since(next.started_at.unwrap_or(now));
        let mut widens = false;
        let mut proof = None;
        let is_late = age >= next.deadline(&settings);
        let is_held_too_long = is_late && next.retry_at.is_some();
        match call {
            Judgement::RollBack(harm) => next.end(Phase::RolledBack, harm, now),
            _ if !workspace.config.tasks.agents.contains_key(&next.agent) => {
                next.end(Phase::Cancelled, "its agent is no longer declared".into(), now);
            }
            Judgement::Promote(reason)
                if !is_lagging && !is_held_too_long && !self.attempts.is_put_off(&next, workspace.wall_now()) =>
            {
                proof = Some(reason)
            }
            _ if is_late => {
                let reason = format!("undecided at its deadline: {}", next.reason);
                return end_undecided(workspace, seen, next, reason).map(|()| None);
            }
            // A split that nobody can see must not go on.
            _ if is_lagging => return Ok(None),
            Judgement::Widen => widens = true,
            // Until the deadline it would keep the agent's other changes waiting.
            Judgement::Futile(reason) if age >= settings.give_up() => {
                return end_undecided(workspace, seen, next, reason).map(|()| None);
            }
            Judgement::Hold(reason) | Judgement::Futile(reason) => next.reason = reason,
            Judgement::RatioMismatch(reason) => {
                if next.windows.last().is_some_and(|last| now >= last.since + settings.settle() + MISMATCH_TIMEOUT) {
                    tell_once(workspace, &next, "is stuck", &format!("It cannot be promoted, because {reason}."))?;
                }
                next.reason = reason;
            }
            Judgement::Promote(_) | Judgement::Recheck(_) | Judgement::Clear(_) => {}
        }
        match next.phase.is_running() {
            true => Ok(Some(Ongoing { next, widens, proof })),
            false => update_rollout(workspace, seen, &next).map(|()| None),
        }
    }
}

/// Records their progress and renews their leases, in one transaction.
fn go_on(workspace: &Workspace, ongoing: &mut [(&Recorded<Rollout>, Ongoing)]) -> Result<()> {
    if ongoing.is_empty() {
        return Ok(());
    }
    workspace.catalog.atomically(|| {
        let leases = workspace.catalog.mailbox().leases()?;
        let now = workspace.wall_now();
        for (seen, Ongoing { next, widens, proof }) in ongoing {
            let proven = proof.take();
            unless_moved(workspace, seen, || {
                let lease = leases.get(&next.suggestion_id).copied();
                if lease.is_none_or(|until| until < now) || next.windows.is_empty() {
                    next.resume(lease, now);
                }
                if *widens {
                    next.widen(now);
                }
                if is_news(&seen.value, next) {
                    workspace.catalog.journal().record_rollout(next)?;
                }
                *proof = proven;
                renew_lease(workspace, next)
            })?;
        }
        Ok(())
    })
}

/// A guardrail with no values is waived, which must not be because it has failed.
fn unmeasured_metric(workspace: &Workspace) -> Result<Option<String>> {
    let kept = workspace.catalog.manifest().kept_views()?;
    let problem = |file: String| match kept.iter().find(|kept| kept.file == file) {
        Some(kept) => kept.failure.as_ref().map(|cause| format!("{file} has failed: {cause}")),
        None => Some(format!("{file} is not being measured; see `rrsi metrics check`")),
    };
    Ok(workspace.config.regularization.metrics.keys().map(|name| SqlKind::Metric.path(name)).find_map(problem))
}

fn try_to_promote(workspace: &mut Workspace, id: &str, mut next: Rollout, proof: String) -> Result<()> {
    // Its progress may just have been recorded.
    let Some(seen) = workspace.catalog.journal().rollout(id)?.filter(|last| last.value.phase == next.phase) else {
        return Ok(());
    };
    let decision = ask_anchors_again(workspace, &seen, Stage::Promotion)?;
    if decision.outcome.goes_ahead() {
        return unless_moved(workspace, &seen, || {
            next.promote(proof, workspace.wall_now());
            promote_candidate(workspace, &next, &decision.candidate)
        });
    }
    match decision.outcome {
        Outcome::Reject => next.end(
            Phase::RolledBack,
            format!("rejected before its promotion: {}", decision.reason()),
            workspace.wall_now(),
        ),
        _ => put_off(&mut next, &decision),
    }
    update_rollout(workspace, &seen, &next)
}

fn end_undecided(workspace: &Workspace, seen: &Recorded<Rollout>, mut next: Rollout, reason: String) -> Result<()> {
    let id = &seen.value.suggestion_id;
    next.end(Phase::Undecided, reason, workspace.wall_now());
    let figures: String = next.comparisons.iter().map(|comparison| format!("  {comparison}\n")).collect();
    let details = format!(
        "It was {}. Every session has the promoted config again.\n{figures}\nTo promote it all the same: rrsi promote {id}",
        next.reason
    );
    unless_moved(workspace, seen, || {
        workspace.catalog.journal().record_rollout(&next)?;
        tell_once(workspace, &next, "ended undecided", &details)
    })
}

/// The journal grows with the logarithm of the sessions, not with the checks.
fn is_news(before: &Rollout, after: &Rollout) -> bool {
    let state = |rollout: &Rollout| (rollout.phase, rollout.windows.last().copied(), rollout.retry_at);
    let seen = |rollout: &Rollout| rollout.evidence.overall.sessions() + rollout.evidence.overall.left_out();
    state(before) != state(after) || seen(after).abs_diff(seen(before)) > seen(before) / GROWTH_TO_RECORD
}
