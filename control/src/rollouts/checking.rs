//! Judges each running rollout and each promotion under watch, and renews the leases.
//!
//! Every rollout is weighed in every round, before anything else is done about it, whether or not its lease still holds.
//! Harm is acted on first. Promotions come last, since they wait for the anchors.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use rrsi_model::decision::Outcome;
use rrsi_model::query::Sql;
use rrsi_model::rollout::{Call, Phase, Rollout};
use rrsi_model::suggestion::Stage;
use rrsi_model::time::Time;
use rrsi_store::journal::Recorded;

use crate::{Control, Result};

/// Progress is recorded when the sessions have grown by one part in this many.
const GROWTH_TO_RECORD: u64 = 20;
/// A misfit that lasts this long after the first sessions have settled is not the start of a split.
const MISFIT_PATIENCE: Duration = Duration::from_mins(5);

/// A split that is to be served on.
pub(super) struct Ongoing {
    pub next: Rollout,
    pub widens: bool,
    /// What proves it, if it is to be promoted.
    pub proof: Option<String>,
}

impl<S: Sql> Control<S> {
    /// One rollout's failure does not keep the others from being judged.
    pub fn check_rollouts(&mut self) -> Result<()> {
        let (began, snapshot) = (Instant::now(), self.snapshot()?);
        let mut open = self.catalog.open_rollouts()?;
        open.retain(|open| open.value.phase != Phase::Waiting);
        if let Err(error) =
            self.scratch.evidence.catch_up(open.iter().map(|open| &open.value), &self.catalog, snapshot.commit)
        {
            // No lease is renewed, so no session is put at risk while none can be judged.
            let details = format!("Its sessions are not being compared: {error}");
            open.iter().try_for_each(|open| self.tell(&open.value, "cannot be judged", &details))?;
            return Err(error.into());
        }

        let (mut outcome, mut ongoing, is_blind) = (Ok(()), Vec::new(), self.catalog.is_catching_up()?);
        for seen in &open {
            match self.check(seen, snapshot.wall_now, is_blind) {
                Ok(next) => ongoing.extend(next.map(|next| (seen, next))),
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        // A session can be in one split only, and a promoted change that may be doing harm comes first.
        let rechecked = self.catalog.open_rollouts()?.into_iter().filter(|open| open.value.phase == Phase::Recheck);
        let rechecked = BTreeSet::from_iter(rechecked.map(|open| open.value.agent));
        ongoing.retain(|(seen, _)| !seen.value.phase.is_running() || !rechecked.contains(&seen.value.agent));
        self.go_on(&mut ongoing)?;

        for (seen, Ongoing { next, proof, .. }) in ongoing {
            if let Some(proof) = proof {
                outcome = outcome.and(self.try_to_promote(&seen.value.suggestion_id, next, proof));
                // The others are still proven in the next round, which must not wait for them.
                if began.elapsed() >= self.config.regularization.rollout.shortest_check() {
                    break;
                }
            }
        }
        outcome
    }

    /// `None` if it has ended, has no split, or is to lose its lease.
    fn check(&mut self, seen: &Recorded<Rollout>, now: Time, is_blind: bool) -> Result<Option<Ongoing>> {
        let mut next = seen.value.clone();
        let settings = self.config.regularization.rollout.of_agent(&next.agent).into_owned();
        let call = next.weigh(self.scratch.evidence.of(&seen.value), &settings, now);
        if next.phase.is_promoted() {
            return self.watch(seen, next, call, now, is_blind);
        }
        let (age, mut widens, mut proof) = (now.since(next.started_at.unwrap_or(now)), false, None);
        let is_late = age >= next.deadline(&settings);
        let is_held_too_long = is_late && next.retry_at.is_some();
        match call {
            Call::RollBack(harm) => next.end(Phase::RolledBack, harm, now),
            _ if !self.config.tasks.agents.contains_key(&next.agent) => {
                next.end(Phase::Cancelled, "its agent is no longer declared".into(), now);
            }
            Call::Promote(reason) if !is_blind && !is_held_too_long && !self.is_put_off(&next) => proof = Some(reason),
            _ if is_late => {
                let reason = format!("undecided at its deadline: {}", next.reason);
                return self.end_undecided(seen, next, reason).map(|()| None);
            }
            // A split that nobody can see must not go on.
            _ if is_blind => return Ok(None),
            Call::Widen => widens = true,
            // Until the deadline it would keep the agent's other changes waiting.
            Call::Futile(reason) if age >= settings.give_up() => {
                return self.end_undecided(seen, next, reason).map(|()| None);
            }
            Call::Hold(reason) | Call::Futile(reason) => next.reason = reason,
            Call::Misfit(reason) => {
                if next.stretches.last().is_some_and(|last| now >= last.since + settings.settle() + MISFIT_PATIENCE) {
                    self.tell(&next, "is stuck", &format!("It cannot be promoted, because {reason}."))?;
                }
                next.reason = reason;
            }
            Call::Promote(_) | Call::Recheck(_) | Call::Clear(_) => {}
        }
        match next.phase.is_running() {
            true => Ok(Some(Ongoing { next, widens, proof })),
            false => self.update(seen, &next).map(|()| None),
        }
    }

    /// Records their progress and renews their leases, in one transaction.
    fn go_on(&self, ongoing: &mut [(&Recorded<Rollout>, Ongoing)]) -> Result<()> {
        if ongoing.is_empty() {
            return Ok(());
        }
        self.catalog.atomically(|| {
            let (leases, now) = (self.catalog.leases()?, self.wall_now());
            for (seen, Ongoing { next, widens, proof }) in ongoing {
                let proven = proof.take();
                self.unless_moved(seen, || {
                    let lease = leases.get(&next.suggestion_id).copied();
                    if lease.is_none_or(|until| until < now) || next.stretches.is_empty() {
                        next.resume(lease, now);
                    }
                    if *widens {
                        next.widen(now);
                    }
                    if is_news(&seen.value, next) {
                        self.catalog.record_rollout(next)?;
                    }
                    *proof = proven;
                    self.renew(next)
                })?;
            }
            Ok(())
        })
    }

    pub(super) fn renew(&self, rollout: &Rollout) -> Result<()> {
        let lease = self.config.regularization.rollout.of_agent(&rollout.agent).lease();
        Ok(self.catalog.grant_lease(&rollout.suggestion_id, self.wall_now() + lease)?)
    }

    fn try_to_promote(&mut self, id: &str, mut next: Rollout, proof: String) -> Result<()> {
        // Its progress may just have been recorded.
        let Some(seen) = self.catalog.rollout(id)?.filter(|last| last.value.phase == next.phase) else { return Ok(()) };
        let decision = self.ask_anchors_again(&seen, Stage::Promotion)?;
        if decision.outcome.goes_ahead() {
            return self.unless_moved(&seen, || {
                next.promote(proof, self.wall_now());
                self.promote(&next, &decision.candidate)
            });
        }
        match decision.outcome {
            Outcome::Reject => next.end(
                Phase::RolledBack,
                format!("rejected before its promotion: {}", decision.reason()),
                self.wall_now(),
            ),
            _ => self.put_off(&mut next, &decision),
        }
        self.update(&seen, &next)
    }

    fn end_undecided(&self, seen: &Recorded<Rollout>, mut next: Rollout, reason: String) -> Result<()> {
        let id = &seen.value.suggestion_id;
        next.end(Phase::Undecided, reason, self.wall_now());
        let figures: String = next.comparisons.iter().map(|comparison| format!("  {comparison}\n")).collect();
        let details = format!(
            "It was {}. Every session has the promoted config again.\n{figures}\nTo promote it all the same: rrsi promote {id}",
            next.reason
        );
        self.unless_moved(seen, || {
            self.catalog.record_rollout(&next)?;
            self.tell(&next, "ended undecided", &details)
        })
    }
}

/// The journal grows with the logarithm of the sessions, not with the checks.
fn is_news(before: &Rollout, after: &Rollout) -> bool {
    let state = |rollout: &Rollout| (rollout.phase, rollout.stretches.last().copied(), rollout.retry_at);
    let seen = |rollout: &Rollout| rollout.evidence.overall.sessions() + rollout.evidence.overall.left_out();
    state(before) != state(after) || seen(after).abs_diff(seen(before)) > seen(before) / GROWTH_TO_RECORD
}
