//! A kind of failure that keeps happening, and what its owner can do next.

use serde::{Deserialize, Serialize};

use crate::classify::FAILED_TESTS;
use crate::config::{AGENT_MODULE, ReflectorSettings, TIMEOUT_MS, Tasks};
use crate::record::FailureClass;
use crate::time::Time;

const MAX_RETRIES: &str = "max_retries";

/// One row of `findings`. Low scores have a capability and a model in place of a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub agent: String,
    pub tool: Option<String>,
    pub capability: Option<String>,
    pub model: Option<String>,
    pub failure_class: FailureClass,
    pub signature: Option<String>,
    pub steps: i64,
    pub sessions: i64,
    /// Of the tool's calls, or of the scored sessions.
    pub share: f64,
    /// Of low scores: among the sessions with no timeout or transient error, if there are 20.
    #[serde(default)]
    pub share_without_outages: Option<f64>,
    /// Where the range that these figures cover starts.
    pub since: Time,
    /// Whether the last 24 hours alone make it a finding.
    #[serde(default)]
    pub recent: bool,
    /// Whether most of these errors look as if trying again could help.
    pub transient: bool,
    pub last_seen: Time,
    pub example: String,
    pub example_session: String,
    #[serde(default)]
    pub next_step: String,
}

impl Finding {
    /// The `target_module` of a suggestion that answers it.
    pub fn module(&self) -> &str {
        self.tool.as_deref().unwrap_or(AGENT_MODULE)
    }

    /// Equal for two findings about the same kind of failure.
    pub fn kind(&self) -> impl Ord + use<> {
        let labels = [&self.tool, &self.capability, &self.model, &self.signature].map(Clone::clone);
        (self.agent.clone(), self.failure_class, labels)
    }

    pub fn is_batch(&self, settings: &ReflectorSettings) -> bool {
        self.steps >= settings.batch_steps.into()
            && self.sessions >= settings.batch_sessions.into()
            && self.share >= settings.batch_share.0
    }

    pub fn advise(&self, tasks: &Tasks) -> String {
        let tool = self.module();
        let declares =
            |parameter| tasks.parameters(&self.agent, tool).is_some_and(|known| known.contains_key(parameter));
        let idempotent = tasks.tool(&self.agent, tool).is_some_and(|tool| tool.idempotent);
        match self.failure_class {
            FailureClass::Timeout if declares(TIMEOUT_MS) => {
                format!("Raise {TIMEOUT_MS} of {tool} within its declared range, or make these calls quicker.")
            }
            FailureClass::Timeout => {
                format!("Declare {TIMEOUT_MS} for {tool} in task_config.yaml, so that it can be tuned.")
            }
            FailureClass::ToolError if self.signature.as_deref() == Some(FAILED_TESTS) => {
                format!(
                    "If failing tests are part of this agent's work, match their output with ok_patterns of {tool}."
                )
            }
            FailureClass::ToolError if !self.transient => self.advise_on_lasting_error(tool),
            FailureClass::ToolError if !idempotent => {
                format!("This looks transient. If {tool} is safe to repeat, declare it idempotent, with {MAX_RETRIES}.")
            }
            FailureClass::ToolError if !declares(MAX_RETRIES) => {
                format!("This looks transient. Declare {MAX_RETRIES} for {tool} in task_config.yaml.")
            }
            FailureClass::ToolError => {
                format!("This looks transient. Raise {MAX_RETRIES}, or mend what {tool} depends on.")
            }
            FailureClass::EmptyOutput => {
                format!(
                    "If blank output is normal for {tool}, declare it empty_ok; if not, make it say why it has nothing."
                )
            }
            _ if self.share_without_outages.is_some_and(|spared| spared < self.share / 2.0) => {
                "Sessions with no timeout or transient error score far better: mend the failing tools first.".into()
            }
            _ if declares("model") => "Read the example session; if the model is at fault, try a stronger one.".into(),
            _ => "Read the example session. Declare a model parameter for the agent to let another be tried.".into(),
        }
    }

    fn advise_on_lasting_error(&self, tool: &str) -> String {
        let example = self.example.to_lowercase();
        let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| example.contains(phrase));
        if mentions(&["no module named", "command not found", "cannot find module", "importerror", "environment"]) {
            "Mend the agent's environment, or say in its prompt how to set it up; a retry will not help.".into()
        } else if mentions(&["permission", "denied", "unauthori", "forbidden", "authentic", "not permitted"]) {
            format!("Check the credentials of {tool}, or tell the agent that this is off limits.")
        } else if mentions(&["validation", "argument", "parameter", "format", "invalid"]) {
            format!("The agent calls {tool} wrongly: put the expected input in the tool's description.")
        } else if mentions(&["not found", "no such", "not exist", " found"]) {
            format!(
                "The agent asks {tool} for what is not there: have it look first, or have the tool offer near matches."
            )
        } else {
            format!(
                "Read the example session, then mend {tool} or tell the agent how to avoid this; a retry will not help."
            )
        }
    }
}
