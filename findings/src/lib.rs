//! A kind of failure that keeps happening: what it costs, where it is concentrated, and what its owner can do next.

mod advice;
mod breakdown;
pub mod cohort_panes;
mod comparison;
mod failed_calls;
pub mod failure_panes;
mod fold;
mod impact;
mod loops;
mod low_scores;
mod population;
mod search;
mod totals;

use rrsi_config::{AGENT_MODULE, ReflectorSettings};
use rrsi_model::record::{ErrorKind, FailureClass};
use rrsi_model::time::Time;
use serde::{Deserialize, Serialize};

pub use self::comparison::Variant;
pub use self::failed_calls::Callee;
pub use self::fold::Fold;
pub use self::search::Search;

/// The signature of the errors that are a finding only together.
pub const MANY_ERRORS: &str = "many different errors";

/// One row of `findings`. A model call has a model in place of a tool, and low scores a capability and a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Finding {
    pub agent: String,
    pub tool: Option<String>,
    pub capability: Option<String>,
    pub model: Option<String>,
    pub failure_class: FailureClass,
    pub signature: Option<String>,
    pub steps: i64,
    pub sessions: i64,
    /// Of the tool's or model's calls, of the scored sessions, or for a loop, of all sessions.
    pub share: f64,
    /// Of low scores: among the sessions with no timeout or transient error, if there are 20.
    pub share_without_outages: Option<f64>,
    /// Where the range that these figures cover starts.
    pub since: Time,
    /// Whether the last 24 hours alone make it a finding.
    pub recent: bool,
    /// Whether most of these errors look as if trying again could help.
    pub transient: bool,
    pub last_seen: Time,
    pub example: String,
    pub example_session: String,
    pub next_step: String,
    pub error_kind: Option<ErrorKind>,
    /// Production is one finding, and has this only if all its failures name the same.
    pub environment: Option<String>,
    /// It is shown, and leads to no suggestion or lesson.
    pub non_production: bool,
    /// How many more of its sessions failed than of like sessions without it.
    pub failed_sessions: f64,
    /// What its sessions cost beyond what their successes cost elsewhere.
    pub wasted_usd: Option<f64>,
    /// The larger of those two in sessions, less what chance could explain. Findings are ranked by it.
    pub harm: f64,
    /// The mean scores of its sessions, and of the agent's others.
    pub score: Option<f64>,
    pub score_without: Option<f64>,
    /// Such as `tenant=acme`.
    pub concentrated_in: Option<String>,
    /// How the models, releases and config versions that did the same work fare.
    pub comparison: Option<String>,
}

impl Finding {
    /// `environment` is none for production.
    fn of((agent, environment): (&str, Option<&str>), failure_class: FailureClass) -> Self {
        Self {
            agent: agent.to_owned(),
            environment: environment.map(str::to_owned),
            non_production: environment.is_some(),
            failure_class,
            ..Self::default()
        }
    }

    /// The `target_module` of a suggestion that answers it.
    pub fn module(&self) -> &str {
        self.tool.as_deref().unwrap_or(AGENT_MODULE)
    }

    pub fn is_of_model_calls(&self) -> bool {
        self.model.is_some() && self.failure_class != FailureClass::ScoreLow
    }

    /// Production first, and then the most harmful.
    pub fn rank(&self, other: &Self) -> std::cmp::Ordering {
        (self.non_production.cmp(&other.non_production))
            .then(other.harm.total_cmp(&self.harm))
            .then(other.failed_sessions.total_cmp(&self.failed_sessions))
            .then((other.sessions, other.steps).cmp(&(self.sessions, self.steps)))
    }

    /// Equal for two findings about the same kind of failure.
    pub fn kind(&self) -> impl Ord + use<> {
        let tool = self.tool.clone().filter(|_| self.failure_class != FailureClass::Loop);
        let environment = self.environment.clone().filter(|_| self.non_production);
        let labels = [tool, environment, self.capability.clone(), self.model.clone(), self.signature.clone()];
        (self.agent.clone(), self.failure_class, labels)
    }

    pub fn is_batch(&self, settings: &ReflectorSettings) -> bool {
        self.steps >= settings.batch_steps.into()
            && self.sessions >= settings.batch_sessions.into()
            && self.share >= settings.batch_share.0
    }
}
