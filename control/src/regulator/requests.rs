//! What proposers and people ask of the regulator.

use rrsi_decisions::decision::{Decision, Outcome};
use rrsi_decisions::suggestion::{Candidate, Stage};
use rrsi_judge::rollout::Phase;
use rrsi_store::Workspace;
use serde::{Deserialize, Serialize};

use super::recording::{Cause, Ruling, record_ruling};
use crate::ControlError::{self, Refused};
use crate::candidate::Proposal;
use crate::examination::{examine, examine_again, is_declared, next_id, prepare_candidate};
use crate::rollouts::undecided_rollout;
use crate::{Result, people};

/// What needs the anchors, and so goes through the inbox while `serve` runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    Propose { proposal: Box<Proposal>, dry_run: bool },
    Approve { id: String, person: String },
    Promote { id: String, person: String },
}

pub type Reply = std::result::Result<Decision, String>;

/// A dry run writes nothing.
pub fn handle_request(workspace: &mut Workspace, request: Request) -> Result<Decision> {
    handle_and(workspace, request, |_, _| Ok(()))
}

/// Answers the oldest request, in the transaction of its decision. False if there is none.
pub fn answer_next(workspace: &mut Workspace) -> Result<bool> {
    let Some((ticket, request)) = workspace.catalog.mailbox().next_request()? else { return Ok(false) };
    let answer = |workspace: &Workspace, reply: Reply| Ok(workspace.catalog.mailbox().answer(ticket, &reply)?);
    match handle_and(workspace, request, |workspace, decision| answer(workspace, Ok(decision.clone()))) {
        Err(error @ (Refused(_) | ControlError::Query(_))) => answer(workspace, Err(error.to_string()))?,
        outcome => drop(outcome?),
    }
    Ok(true)
}

fn handle_and(
    workspace: &mut Workspace,
    request: Request,
    also: impl FnOnce(&Workspace, &Decision) -> Result<()>,
) -> Result<Decision> {
    let is_dry_run = matches!(request, Request::Propose { dry_run: true, .. });
    // Held to the end, so the spend that the anchors see is all there is.
    let _one_decider = (!is_dry_run).then(|| workspace.lock_for_deciding()).transpose()?;
    let ruling = match request {
        Request::Propose { proposal, .. } => {
            let id = if is_dry_run { "dry-run".into() } else { next_id(workspace, &proposal.suggestion.subject)? };
            let candidate = Candidate { id, ..prepare_candidate(workspace, *proposal)? };
            Ruling { decision: examine(workspace, candidate)?, replaces: None, cause: Cause::Proposal }
        }
        Request::Approve { id, person } => approve(workspace, &id, person)?,
        Request::Promote { id, person } => examine_for_promotion(workspace, &id, person)?,
    };
    if is_dry_run {
        also(workspace, &ruling.decision)?;
    } else {
        workspace
            .catalog
            .atomically(|| record_ruling(workspace, &ruling).and_then(|()| also(workspace, &ruling.decision)))?;
    }
    Ok(ruling.decision)
}

/// A forgotten `--config` must not get a suggestion rejected for good.
fn of_declared_agent(workspace: &Workspace, id: &str) -> Result<Decision> {
    let earlier = people::known(&workspace.catalog, id)?;
    let agent = &earlier.candidate.suggestion.agent;
    if earlier.outcome != Outcome::Reject && !is_declared(workspace, &earlier.candidate.suggestion) {
        return Err(Refused(format!("this config does not declare {agent}; is --config the right folder?")));
    }
    Ok(earlier)
}

fn approve(workspace: &mut Workspace, id: &str, person: String) -> Result<Ruling> {
    let earlier = of_declared_agent(workspace, id)?;
    let ended = workspace
        .catalog
        .journal()
        .rollout(id)?
        .map(|rollout| rollout.value.phase)
        .filter(|phase| *phase >= Phase::Watch);
    if let Some(phase) = ended {
        return Err(Refused(format!("{id} is not held: it is {}", phase.status())));
    } else if earlier.outcome != Outcome::Hold {
        return Err(Refused(format!("{id} is not held: the decision on it is {}", earlier.outcome)));
    }
    let approved = Candidate { approved_by: Some(person.clone()), ..earlier.candidate.clone() };
    let decision = examine_again(workspace, &approved, approved.stage)?;
    Ok(Ruling { decision, replaces: Some(earlier), cause: Cause::Approval(person) })
}

fn examine_for_promotion(workspace: &mut Workspace, id: &str, person: String) -> Result<Ruling> {
    let earlier = of_declared_agent(workspace, id)?;
    undecided_rollout(workspace, id)?;
    let approved = Candidate { approved_by: Some(person.clone()), ..earlier.candidate.clone() };
    let decision = examine_again(workspace, &approved, Stage::Promotion)?;
    Ok(Ruling { decision, replaces: Some(earlier), cause: Cause::Promotion(person) })
}
