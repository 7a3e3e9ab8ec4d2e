//! What a person can do that needs no anchor. None of it waits for control or reads the config,
//! so it works when either is broken.

use rrsi_config::{ConfigVersion, OWN_AGENT};
use rrsi_decisions::decision::{Decision, Outcome, Verdict};
use rrsi_decisions::suggestion::Stage;
use rrsi_judge::rollout::{Phase, Rollout};
use rrsi_memory::lesson::{self, LessonStatus};
use rrsi_model::pane::scores::ScoreKey;
use rrsi_model::time::Time;
use rrsi_store::catalog::Catalog;
use rrsi_store::catalog::journal::Promotion;
use serde_json::{Value, json};

use crate::ControlError::Refused;
use crate::{Result, versions};

pub struct Rollback {
    /// The rollout that was stopped, if one ran.
    pub stopped: Option<String>,
    /// What every session gets now.
    pub served: Promotion,
}

impl Rollback {
    pub fn summary(&self) -> Value {
        let ConfigVersion { agent, version, values, overrides } = &self.served.config;
        json!({"agent": agent, "stopped": self.stopped, "version": version, "values": values, "overrides": overrides})
    }
}

/// Stops the agent's running rollout, or if none runs, returns to the config before the promoted one.
pub fn roll_back(catalog: &Catalog, agent: &str, person: &str, why: Option<&str>) -> Result<Rollback> {
    let now = Time::now();
    let reason = with_reason(format!("rolled back by {person}"), why);
    catalog.atomically(|| {
        let served = catalog
            .journal()
            .promoted(agent)?
            .ok_or_else(|| Refused(format!("no agent `{agent}` has been declared")))?
            .value;
        let mut open = catalog.journal().open_rollouts()?.into_iter().map(|open| open.value);
        if let Some(mut running) = open.find(|rollout| rollout.agent == agent && rollout.phase.is_running()) {
            running.end(Phase::RolledBack, reason, now);
            running.by = Some(person.to_owned());
            catalog.journal().record_rollout(&running)?;
            return Ok(Rollback { stopped: Some(running.suggestion_id), served });
        }
        let served = versions::step_back(catalog, agent, Some(person), &reason, now)?;
        let served = served.ok_or_else(|| Refused(format!("{agent} has no running rollout and no earlier config")))?;
        Ok(Rollback { stopped: None, served })
    })
}

/// As [`roll_back`], but only if that undoes this suggestion: a page may be older than the agent's config.
pub fn roll_back_suggestion(catalog: &Catalog, id: &str, person: &str, why: Option<&str>) -> Result<Rollback> {
    catalog.atomically(|| {
        let agent = known(catalog, id)?.candidate.suggestion.agent;
        let mut open = catalog.journal().open_rollouts()?.into_iter().map(|open| open.value);
        let running = open.find(|rollout| rollout.agent == agent && rollout.phase.is_running());
        let in_force = catalog.journal().promoted(&agent)?.and_then(|served| served.value.suggestion_id);
        match (running.map(|rollout| rollout.suggestion_id), in_force.as_deref() == Some(id)) {
            (Some(running), _) if running == id => roll_back(catalog, &agent, person, why),
            (Some(other), true) => Err(Refused(format!("{other} is being tried on top of {id}; roll that back first"))),
            (None, true) => roll_back(catalog, &agent, person, why),
            (_, false) => Err(Refused(format!("{id} is neither running nor the last change of {agent}"))),
        }
    })
}

/// For a suggestion that is held, queued or waiting to start, and for a lesson at any time.
pub fn reject(catalog: &Catalog, id: &str, person: &str, why: Option<&str>) -> Result<Decision> {
    let reason = with_reason(format!("rejected by {person}"), why);
    catalog.atomically(|| {
        let mut decision = known(catalog, id)?;
        match catalog.journal().rollout(id)?.map(|recorded| recorded.value) {
            None if decision.outcome == Outcome::Reject => return Err(Refused(format!("{id} is already rejected"))),
            None => {}
            Some(mut waiting) if waiting.phase == Phase::Waiting => {
                waiting.end(Phase::Cancelled, reason.clone(), Time::now());
                catalog.journal().record_rollout(&Rollout { by: Some(person.to_owned()), ..waiting })?;
            }
            Some(Rollout { phase, agent, .. }) => {
                let hint = if phase.is_open() { format!("; `rrsi rollback {agent}` undoes it") } else { String::new() };
                return Err(Refused(format!("{id} is {}{hint}", phase.status())));
            }
        }
        if catalog.journal().tunings()?.iter().any(|tuning| tuning.suggestion_id == id) {
            return Err(Refused(format!(
                "{id} has been applied; `rrsi rollback {OWN_AGENT}` undoes the last such change"
            )));
        } else if let Some(mut state) = lesson::find(catalog, id)? {
            let was_served = state.status >= LessonStatus::Trial;
            state.end(if was_served { LessonStatus::Withdrawn } else { LessonStatus::Rejected }, reason.clone());
            lesson::save(catalog, &state, Some(person))?;
        }
        decision.verdicts.push(Verdict::of_person(Outcome::Reject, reason));
        decision.outcome = Outcome::Reject;
        decision.candidate.stage = Stage::Proposal;
        decision.snapshot = catalog.snapshot()?;
        catalog.journal().record_decision(&decision, None, Some(person))?;
        Ok(decision)
    })
}

/// The baselines are learned anew from the sessions that end from now on. Returns when that is.
pub fn reset_baselines(catalog: &Catalog, keys: &[ScoreKey], person: &str) -> Result<Time> {
    let now = catalog.snapshot()?.now;
    catalog.atomically(|| keys.iter().try_for_each(|key| catalog.journal().record_baseline_reset(key, now, person)))?;
    Ok(now)
}

pub(crate) fn known(catalog: &Catalog, id: &str) -> Result<Decision> {
    catalog.journal().last_decision(id)?.ok_or_else(|| Refused(format!("there is no suggestion `{id}`")))
}

fn with_reason(what: String, why: Option<&str>) -> String {
    why.map_or(what.clone(), |why| format!("{what}: {why}"))
}
