//! A lesson is a suggestion until it has passed the anchors and a person. Then its trial begins,
//! which takes no agent's turn for rollouts.

use rrsi_config::LessonSettings;
use rrsi_decisions::decision::{Decision, Outcome, Verdict};
use rrsi_model::time::Time;
use rrsi_store::catalog::Catalog;
use rrsi_store::{StoreError, Workspace};
use serde::Deserialize;

use super::{Lesson, LessonState, LessonStatus, stored};
use crate::MemoryError::Refused;
use crate::Result;

/// The caller is in the transaction of the decision.
pub fn follow_decision(
    workspace: &Workspace,
    lesson: &serde_json::Value,
    decision: &Decision,
    person: Option<&str>,
) -> Result<()> {
    let candidate = &decision.candidate;
    let now = decision.snapshot.wall_now;
    let lesson = Lesson::deserialize(lesson).map_err(StoreError::from)?;
    let waiting = || LessonState::waiting(candidate.id.clone(), lesson, &candidate.source, now);
    let mut state = stored::find(&workspace.catalog, &candidate.id)?.unwrap_or_else(waiting);
    match decision.outcome {
        Outcome::Approve | Outcome::Canary => state.begin_trial(&workspace.config.regularization.lessons, now),
        Outcome::Hold if decision.objections().all(Verdict::is_for_a_person) => {
            state.reason = "a person must read it".into()
        }
        Outcome::Queue | Outcome::Hold => state.reason = decision.reason(),
        Outcome::Reject => state.end(LessonStatus::Rejected, decision.reason()),
    }
    Ok(stored::save(&workspace.catalog, &state, person)?)
}

/// Lets every tenant of its agent have a lesson. What it did for one proves nothing of the others, so its trial starts again.
pub fn widen(catalog: &Catalog, id: &str, person: &str, settings: &LessonSettings) -> Result<LessonState> {
    catalog.atomically(|| {
        let mut state = stored::find(catalog, id)?.ok_or_else(|| Refused(format!("there is no lesson `{id}`")))?;
        if let Some(other) = &state.widened_by {
            return Err(Refused(format!("{id} was already widened by {other}")));
        } else if state.is_served() {
            state.begin_trial(settings, Time::now());
        } else if state.status != LessonStatus::Waiting {
            return Err(Refused(format!("{id} is {}", state.status)));
        }
        state.widened_by = Some(person.to_owned());
        stored::save(catalog, &state, Some(person))?;
        Ok(state)
    })
}
