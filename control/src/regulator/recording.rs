//! Records a decision, with all that follows from it.

use rrsi_decisions::decision::Decision;
use rrsi_decisions::suggestion::{Candidate, Stage, Subject};
use rrsi_judge::rollout::Rollout;
use rrsi_memory::lesson::follow_decision;
use rrsi_store::Workspace;

use crate::ControlError::Refused;
use crate::examination::{examine, next_id};
use crate::rollouts::{promote_candidate, undecided_rollout};
use crate::tuning::begin_tuning;
use crate::{Result, versions};

/// A decision that is not yet recorded. Asking the anchors takes long, and recording must not.
pub(crate) struct Ruling {
    pub decision: Decision,
    /// The last decision on this suggestion when the anchors were asked.
    pub replaces: Option<Decision>,
    pub cause: Cause,
}

pub(crate) enum Cause {
    Proposal,
    /// These two name the person.
    Approval(String),
    Promotion(String),
}

/// The caller holds the decider's lock.
pub(crate) fn regulate(workspace: &mut Workspace, candidate: Candidate) -> Result<Decision> {
    let decision =
        examine(workspace, Candidate { id: next_id(workspace, &candidate.suggestion.subject)?, ..candidate })?;
    let ruling = Ruling { decision, replaces: None, cause: Cause::Proposal };
    record_ruling(workspace, &ruling)?;
    Ok(ruling.decision)
}

/// A decision, its spend and its rollout are one transaction.
pub(crate) fn record_ruling(workspace: &Workspace, Ruling { decision, replaces, cause }: &Ruling) -> Result<()> {
    let candidate = &decision.candidate;
    let id = &decision.candidate.id;
    workspace.catalog.atomically(|| {
        let last = workspace.catalog.journal().last_decision(id)?;
        if last.map(|last| last.snapshot) != replaces.as_ref().map(|earlier| earlier.snapshot) {
            return Err(Refused(format!("{id} was decided again meanwhile; look at it once more")));
        }
        let person =
            if let Cause::Approval(person) | Cause::Promotion(person) = cause { Some(&**person) } else { None };
        workspace.catalog.journal().record_decision(decision, Some(&workspace.config), person)?;
        match &candidate.suggestion.subject {
            Subject::Lesson(lesson) => return Ok(follow_decision(workspace, lesson, decision, person)?),
            Subject::Tuning if decision.outcome.goes_ahead() => return begin_tuning(workspace, candidate),
            Subject::Tuning | Subject::Config => {}
        }
        match (candidate.stage, cause) {
            _ if !decision.outcome.goes_ahead() => Ok(()),
            (Stage::Proposal, _) => await_rollout(workspace, decision),
            (_, Cause::Promotion(person)) => {
                let mut rollout = undecided_rollout(workspace, id)?;
                rollout.promote(format!("promoted by {person}, unproven: {}", rollout.reason), workspace.wall_now());
                promote_candidate(workspace, &Rollout { by: Some(person.clone()), ..rollout }, candidate)
            }
            _ => match workspace.catalog.journal().rollout(id)? {
                Some(held) => {
                    Ok(workspace.catalog.journal().record_rollout(&Rollout { retry_at: None, ..held.value })?)
                }
                None => Ok(()),
            },
        }
    })
}

fn await_rollout(workspace: &Workspace, Decision { candidate, snapshot, .. }: &Decision) -> Result<()> {
    let version = versions::after(
        &candidate.suggestion,
        workspace.catalog.journal().current_version(&workspace.config, &candidate.suggestion.agent)?,
    );
    workspace.catalog.journal().record_rollout(&candidate.rollout(&version, snapshot.wall_now))?;
    Ok(workspace.catalog.journal().keep_version(&version, Some(&candidate.id), snapshot.now)?)
}
