//! Judges each running rollout and each promotion under watch, and renews the leases.

use std::collections::HashMap;
use std::time::Duration;

use rrsi_model::decision::Outcome;
use rrsi_model::query::{Snapshot, Sql};
use rrsi_model::rollout::{Call, Evidence, Phase, Rollout, Stretch};
use rrsi_model::suggestion::Stage;
use rrsi_store::journal::Recorded;

use crate::{Control, ControlError, Result, versions};

/// A stretch ends at this many sessions, which bounds what one check reads.
const STRETCH_SESSIONS: u64 = 200_000;
/// A stretch of the watch ends at this many times the control arm: more would add no precision.
const WATCH_FACTOR: u64 = 10;
/// Progress is recorded when the sessions have grown by one part in this many.
const GROWTH_TO_RECORD: u64 = 20;
/// A misfit that lasts this long after the first sessions have settled is not the start of a split.
const MISFIT_PATIENCE: Duration = Duration::from_mins(5);

/// By suggestion, with all that the evidence depends on. An idle check then runs no query.
pub(crate) type EvidenceCache = HashMap<String, ((Stretch, [i64; 4]), Evidence)>;

impl<S: Sql> Control<S> {
    /// One rollout's failure does not keep the others from being judged.
    pub fn check_rollouts(&mut self) -> Result<()> {
        let mut open = self.catalog.open_rollouts()?;
        open.retain(|open| open.value.phase != Phase::Waiting);
        self.scratch.evidence.retain(|id, _| open.iter().any(|open| open.value.suggestion_id == *id));
        let mut outcome = Ok(());
        for seen in &open {
            let checked = if seen.value.phase == Phase::Watch { self.watch(seen) } else { self.check(seen) };
            if let Err(error @ ControlError::Query(_)) = &checked {
                self.tell(&seen.value, "cannot be judged", &format!("Its sessions are not being compared: {error}"))?;
            }
            outcome = outcome.and(checked);
        }
        outcome
    }

    fn check(&mut self, seen: &Recorded<Rollout>) -> Result<()> {
        let (mut next, snapshot, settings) = (seen.value.clone(), self.snapshot()?, self.config.regularization.rollout);
        let (id, now) = (&seen.value.suggestion_id, snapshot.wall_now);
        let age = now.since(next.started_at.unwrap_or(now));
        if !self.config.tasks.agents.contains_key(&next.agent) {
            next.end(Phase::Cancelled, "its agent is no longer declared".into(), now);
            return self.update(seen, &next);
        } else if age >= settings.deadline() {
            let reason = format!("undecided at its deadline: {}", next.reason);
            return self.end_undecided(seen, next, reason);
        }
        let (is_blind, has_lapsed) = (self.catalog.is_catching_up()?, !self.has_lease(id)?);
        if has_lapsed && !is_blind {
            return self.resume(seen, snapshot);
        }

        let stretch = self.evidence(&next, snapshot)?;
        match next.weigh(&stretch, &settings) {
            Call::RollBack(harm) => next.end(Phase::RolledBack, harm, now),
            // The lease is not renewed either: a split that nobody can see must not go on.
            _ if is_blind => return Ok(()),
            Call::Widen => next.widen(snapshot),
            Call::Promote(proof) if !self.is_put_off(&next) => return self.try_to_promote(seen, next, proof),
            Call::Promote(_) => {}
            // Until the deadline it would keep the agent's other changes waiting.
            Call::Futile(reason) if age >= settings.give_up() => return self.end_undecided(seen, next, reason),
            Call::Hold(reason) | Call::Futile(reason) => next.reason = reason,
            Call::Misfit(reason) => {
                if now >= next.stretch.since + settings.settle() + MISFIT_PATIENCE {
                    self.tell(&next, "is stuck", &format!("It cannot be promoted, because {reason}."))?;
                }
                next.reason = reason;
            }
        }
        if next.phase == seen.value.phase && stretch.overall.sessions() >= STRETCH_SESSIONS {
            next.begin_stretch(snapshot);
        }
        self.go_on(seen, &next)
    }

    /// Sessions during the lapse all had the promoted config, so they are passed over.
    fn resume(&mut self, seen: &Recorded<Rollout>, snapshot: Snapshot) -> Result<()> {
        let mut next = seen.value.clone();
        next.begin_stretch(snapshot);
        // No session is put at risk while the query that would judge it fails.
        self.evidence(&next, snapshot)?;
        next.begin_stretch(self.snapshot()?);
        self.unless_moved(seen, || {
            self.catalog.record_rollout(&next)?;
            self.renew(&next)
        })
    }

    fn go_on(&self, seen: &Recorded<Rollout>, next: &Rollout) -> Result<()> {
        self.unless_moved(seen, || {
            if is_news(&seen.value, next) {
                self.catalog.record_rollout(next)?;
            }
            // One that lapsed while this check ran has a gap, which the next check must see.
            if self.has_lease(&next.suggestion_id)? { self.renew(next) } else { Ok(()) }
        })
    }

    fn has_lease(&self, id: &str) -> Result<bool> {
        Ok(self.catalog.leases()?.get(id).is_some_and(|until| *until >= self.wall_now()))
    }

    fn renew(&self, rollout: &Rollout) -> Result<()> {
        Ok(self
            .catalog
            .grant_lease(&rollout.suggestion_id, self.wall_now() + self.config.regularization.rollout.lease())?)
    }

    fn try_to_promote(&mut self, seen: &Recorded<Rollout>, mut next: Rollout, proof: String) -> Result<()> {
        let decision = self.ask_anchors_again(seen, Stage::Promotion)?;
        if decision.outcome.goes_ahead() {
            return self.unless_moved(seen, || {
                next.promote(proof, self.snapshot()?);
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
        self.go_on(seen, &next)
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

    fn watch(&mut self, seen: &Recorded<Rollout>) -> Result<()> {
        let (mut next, snapshot, settings) = (seen.value.clone(), self.snapshot()?, self.config.regularization.rollout);
        if next.ended_at.is_none_or(|promoted_at| snapshot.wall_now >= promoted_at + settings.watch()) {
            next.keep();
            return self.update(seen, &next);
        }
        let stretch = self.evidence(&next, snapshot)?;
        if let Call::RollBack(harm) = next.weigh(&stretch, &settings) {
            let reason = format!("after its promotion, {harm}");
            return self.unless_moved(seen, || {
                self.catalog.record_rollout(&next)?;
                versions::step_back(&self.catalog, &next.agent, None, &reason, self.wall_now())?;
                self.tell(
                    &next,
                    "was rolled back after its promotion",
                    &format!("The config before it is back: {harm}."),
                )
            });
        }
        let control_sessions = next.earlier.overall.control.sessions.max(settings.min_sessions.get().into());
        if stretch.overall.sessions() < (WATCH_FACTOR * control_sessions).min(STRETCH_SESSIONS) {
            return Ok(());
        }
        next.begin_stretch(snapshot);
        self.update(seen, &next)
    }

    fn evidence(&mut self, rollout: &Rollout, snapshot: Snapshot) -> Result<Evidence> {
        let settings = &self.config.regularization.rollout;
        let last_commit_by = |age| self.catalog.last_commit_by(snapshot.wall_now - age);
        let inputs = (
            rollout.stretch,
            [
                snapshot.commit,
                last_commit_by(settings.settle())?,
                last_commit_by(settings.max_session())?,
                self.catalog.last_model_score()?,
            ],
        );
        if let Some((_, evidence)) =
            self.scratch.evidence.get(&rollout.suggestion_id).filter(|(known, _)| *known == inputs)
        {
            return Ok(evidence.clone());
        }
        let evidence = self.sql.evidence(rollout, snapshot)?;
        self.scratch.evidence.insert(rollout.suggestion_id.clone(), (inputs, evidence.clone()));
        Ok(evidence)
    }
}

/// The journal grows with the logarithm of the sessions, not with the checks.
fn is_news(before: &Rollout, after: &Rollout) -> bool {
    let state = |rollout: &Rollout| (rollout.phase, rollout.stretch, rollout.retry_at);
    let seen = |rollout: &Rollout| rollout.evidence.overall.sessions() + rollout.evidence.overall.left_out();
    state(before) != state(after) || seen(after).abs_diff(seen(before)) > seen(before) / GROWTH_TO_RECORD
}
