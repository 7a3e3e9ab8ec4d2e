//! What proposers and people ask of the regulator.

use rrsi_model::decision::{Decision, Outcome};
use rrsi_model::query::Sql;
use rrsi_model::rollout::{Phase, Rollout};
use rrsi_model::suggestion::{Candidate, Stage};
use serde::{Deserialize, Serialize};

use crate::ControlError::Refused;
use crate::candidate::Proposal;
use crate::regulator::{Cause, Ruling};
use crate::{Control, ControlError, Result, people};

/// What needs the anchors, and so goes through the inbox while `serve` runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    Propose { proposal: Box<Proposal>, dry_run: bool },
    Approve { id: String, person: String },
    Promote { id: String, person: String },
}

pub type Reply = std::result::Result<Decision, String>;

impl<S: Sql> Control<S> {
    /// A dry run writes nothing.
    pub fn handle(&mut self, request: Request) -> Result<Decision> {
        self.handle_and(request, |_, _| Ok(()))
    }

    /// Answers the oldest request, in the transaction of its decision. False if there is none.
    pub fn answer_next(&mut self) -> Result<bool> {
        let Some((ticket, request)) = self.catalog.next_request()? else { return Ok(false) };
        let answer = |control: &Self, reply: Reply| Ok(control.catalog.answer(ticket, &reply)?);
        match self.handle_and(request, |control, decision| answer(control, Ok(decision.clone()))) {
            Err(error @ (Refused(_) | ControlError::Query(_))) => answer(self, Err(error.to_string()))?,
            outcome => drop(outcome?),
        }
        Ok(true)
    }

    fn handle_and(&mut self, request: Request, also: impl FnOnce(&Self, &Decision) -> Result<()>) -> Result<Decision> {
        let is_dry_run = matches!(request, Request::Propose { dry_run: true, .. });
        // Held to the end, so the spend that the anchors see is all there is.
        let _one_decider = (!is_dry_run).then(|| self.catalog.folder().lock_for_deciding()).transpose()?;
        let ruling = match request {
            Request::Propose { proposal, .. } => {
                let id = if is_dry_run { "dry-run".into() } else { self.next_id(&proposal.suggestion.subject)? };
                let candidate = Candidate { id, ..self.prepare(*proposal)? };
                Ruling { decision: self.examine(candidate)?, replaces: None, cause: Cause::Proposal }
            }
            Request::Approve { id, person } => self.approve(&id, person)?,
            Request::Promote { id, person } => self.examine_for_promotion(&id, person)?,
        };
        if is_dry_run {
            also(self, &ruling.decision)?;
        } else {
            self.catalog.atomically(|| self.record(&ruling).and_then(|()| also(self, &ruling.decision)))?;
        }
        Ok(ruling.decision)
    }

    /// A forgotten `--config` must not get a suggestion rejected for good.
    fn of_declared_agent(&self, id: &str) -> Result<Decision> {
        let earlier = people::known(&self.catalog, id)?;
        let agent = &earlier.candidate.suggestion.agent;
        if earlier.outcome != Outcome::Reject && !self.is_declared(&earlier.candidate.suggestion) {
            return Err(Refused(format!("this config does not declare {agent}; is --config the right folder?")));
        }
        Ok(earlier)
    }

    fn approve(&mut self, id: &str, person: String) -> Result<Ruling> {
        let earlier = self.of_declared_agent(id)?;
        let ended = self.catalog.rollout(id)?.map(|rollout| rollout.value.phase).filter(|phase| *phase >= Phase::Watch);
        if let Some(phase) = ended {
            return Err(Refused(format!("{id} is not held: it is {}", phase.status())));
        } else if earlier.outcome != Outcome::Hold {
            return Err(Refused(format!("{id} is not held: the decision on it is {}", earlier.outcome)));
        }
        let approved = Candidate { approved_by: Some(person.clone()), ..earlier.candidate.clone() };
        let decision = self.examine_again(&approved, approved.stage)?;
        Ok(Ruling { decision, replaces: Some(earlier), cause: Cause::Approval(person) })
    }

    fn examine_for_promotion(&mut self, id: &str, person: String) -> Result<Ruling> {
        let earlier = self.of_declared_agent(id)?;
        self.undecided_rollout(id)?;
        let approved = Candidate { approved_by: Some(person.clone()), ..earlier.candidate.clone() };
        let decision = self.examine_again(&approved, Stage::Promotion)?;
        Ok(Ruling { decision, replaces: Some(earlier), cause: Cause::Promotion(person) })
    }

    pub(crate) fn undecided_rollout(&self, id: &str) -> Result<Rollout> {
        let rollout =
            self.catalog.rollout(id)?.map(|recorded| recorded.value).filter(|rollout| rollout.started_at.is_some());
        let rollout = rollout.ok_or_else(|| Refused(format!("{id} has not been rolled out to any session")))?;
        if !rollout.phase.is_running() && rollout.phase != Phase::Undecided {
            return Err(Refused(format!(
                "{id} is not undecided: it is {}, {}",
                rollout.phase.status(),
                rollout.reason
            )));
        } else if !self.is_base_promoted(&rollout)? {
            return Err(Refused(format!(
                "the config of {} has changed since {id} was tried; propose it again",
                rollout.agent
            )));
        }
        Ok(rollout)
    }
}
