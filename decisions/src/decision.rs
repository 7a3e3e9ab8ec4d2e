//! What the anchors say about a suggestion, and what follows from it.

use rrsi_model::named_enum;
use rrsi_model::time::Time;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::query::Snapshot;
use crate::suggestion::{Candidate, Subject};

/// What every anchor must return.
pub const ANCHOR_COLUMNS: [&str; 2] = ["outcome", "reason"];

/// What a person's verdict is listed under.
pub const PERSON: &str = "person";
/// The one anchor whose hold a person's approval lifts by itself.
const REVIEW: &str = "review";
const UNAPPROVED: &str = "a lesson is served only once a person has approved it";

named_enum! {
    /// Ordered from least to most severe.
    pub enum Outcome {
        Approve = "approve",
        Canary = "canary",
        Queue = "queue",
        Hold = "hold",
        Reject = "reject",
    }
}

impl Outcome {
    /// Whether a decision books its spend and gets a rollout.
    pub fn goes_ahead(self) -> bool {
        self <= Self::Canary
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Verdict {
    pub anchor: String,
    pub outcome: Outcome,
    pub reason: String,
    /// The rows that the anchor returned.
    #[schema(value_type = Vec<Object>)]
    pub evidence: Vec<Map<String, Value>>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub retry_at: Option<Time>,
    /// The anchor did not run to its end, which holds the suggestion.
    pub failed: bool,
    /// It is only recorded.
    pub shadow: bool,
}

impl Verdict {
    pub fn awaits_approval(&self) -> bool {
        self.anchor == PERSON && self.reason == UNAPPROVED
    }

    /// Whether it is a hold that an approval lifts.
    pub fn is_for_a_person(&self) -> bool {
        (self.anchor == REVIEW && self.outcome == Outcome::Hold && !self.failed) || self.awaits_approval()
    }

    pub fn of_person(outcome: Outcome, reason: String) -> Self {
        Self {
            anchor: PERSON.into(),
            outcome,
            reason,
            evidence: Vec::new(),
            retry_at: None,
            failed: false,
            shadow: false,
        }
    }
}

/// A lesson waits for a person even if `review` is switched off or replaced.
pub fn await_approval(candidate: &Candidate, verdicts: &mut Vec<Verdict>) {
    verdicts.retain(|verdict| !verdict.awaits_approval());
    let is_unread = matches!(candidate.suggestion.subject, Subject::Lesson(_)) && candidate.approved_by.is_none();
    if is_unread && decide(verdicts) < Outcome::Hold {
        verdicts.push(Verdict::of_person(Outcome::Hold, UNAPPROVED.into()));
    }
}

/// The most severe verdict that is not in shadow.
pub fn decide(verdicts: &[Verdict]) -> Outcome {
    verdicts.iter().filter(|verdict| !verdict.shadow).map(|verdict| verdict.outcome).max().unwrap_or(Outcome::Approve)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub candidate: Candidate,
    pub snapshot: Snapshot,
    pub outcome: Outcome,
    pub verdicts: Vec<Verdict>,
}

impl Decision {
    /// The verdicts that made the decision what it is.
    pub fn objections(&self) -> impl Iterator<Item = &Verdict> {
        let enforced = self.verdicts.iter().filter(|verdict| !verdict.shadow);
        enforced.filter(|verdict| verdict.outcome == self.outcome && verdict.outcome != Outcome::Approve)
    }

    pub fn reason(&self) -> String {
        let objections: Vec<_> =
            self.objections().map(|verdict| format!("{}: {}", verdict.anchor, verdict.reason)).collect();
        if objections.is_empty() { "no anchor objects".into() } else { objections.join("; ") }
    }

    /// When the anchors that queued it said to ask again.
    pub fn retry_at(&self) -> Option<Time> {
        self.objections().filter_map(|verdict| verdict.retry_at).max()
    }
}
