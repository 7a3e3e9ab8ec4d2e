//! A lesson is a suggestion until it has passed the anchors and a person. Then its trial begins,
//! which takes no agent's turn for rollouts.

mod drafting;

use rrsi_model::decision::{Decision, Outcome};
use rrsi_model::lesson::{Lesson, LessonState, LessonStatus};
use rrsi_model::query::Sql;

pub(crate) use self::drafting::{Attempts, SESSIONS_PER_ERROR};
use crate::anchor::is_for_a_person;
use crate::{Control, Result};

impl<S: Sql> Control<S> {
    /// The caller is in the transaction of the decision.
    pub(crate) fn follow_decision(&self, lesson: &Lesson, decision: &Decision, person: Option<&str>) -> Result<()> {
        let (candidate, now) = (&decision.candidate, decision.snapshot.wall_now);
        let waiting = || LessonState::waiting(candidate.id.clone(), lesson.clone(), &candidate.source, now);
        let mut state = self.catalog.lesson(&candidate.id)?.unwrap_or_else(waiting);
        match decision.outcome {
            Outcome::Approve | Outcome::Canary => state.begin_trial(&self.config.regularization.lessons, now),
            Outcome::Hold if decision.objections().all(is_for_a_person) => {
                state.reason = "a person must read it".into()
            }
            Outcome::Queue | Outcome::Hold => state.reason = decision.reason(),
            Outcome::Reject => state.end(LessonStatus::Rejected, decision.reason()),
        }
        Ok(self.catalog.record_lesson(&state, person)?)
    }
}
