//! What the owner of a finding can do next.

use rrsi_config::{TIMEOUT_MS, Tasks};
use rrsi_formats::classify::FAILED_TESTS;
use rrsi_model::record::{ErrorKind, FailureClass};

use crate::{Finding, MANY_ERRORS};

const MAX_RETRIES: &str = "max_retries";
const MAX_TOKENS: &str = "max_tokens";

impl Finding {
    pub fn advise(&self, tasks: &Tasks) -> String {
        let tool = self.module();
        let declares =
            |parameter| tasks.parameters(&self.agent, tool).is_some_and(|known| known.contains_key(parameter));
        let idempotent = tasks.tool(&self.agent, tool).is_some_and(|tool| tool.idempotent);
        match self.failure_class {
            _ if self.signature.as_deref() == Some(MANY_ERRORS) => {
                "No one error stands out. Group these calls by error_signature in the table steps to see what they share.".into()
            }
            FailureClass::Loop => {
                "Have the agent stop or change course when a call repeats with the same result, and cap its steps.".into()
            }
            FailureClass::Truncated if declares(MAX_TOKENS) => format!("Raise {MAX_TOKENS}, or ask for shorter answers."),
            FailureClass::Truncated => {
                format!("Declare {MAX_TOKENS} for the agent in task_config.yaml, so that it can be raised.")
            }
            FailureClass::ModelError => self.advise_on_model_error(declares(MAX_RETRIES)),
            FailureClass::ToolError if self.tool.is_none() => {
                "The agent itself failed, with no failed call before. Read the example session.".into()
            }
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

    fn advise_on_model_error(&self, declares_retries: bool) -> String {
        match self.error_kind.unwrap_or(ErrorKind::Other) {
            _ if self.transient && declares_retries => {
                format!("Raise {MAX_RETRIES} and the wait between attempts, or get more capacity.")
            }
            _ if self.transient => {
                format!(
                    "This looks transient. Declare {MAX_RETRIES} and retry_delay_ms for the agent in task_config.yaml."
                )
            }
            ErrorKind::ContextLength => {
                "Trim or summarise what the agent sends, or use a model with a longer context.".into()
            }
            ErrorKind::Auth => "Check the provider's key, permissions and credit; a retry will not help.".into(),
            ErrorKind::ContentFilter => "Read the example session to see what the provider's filter stopped.".into(),
            _ => "Read the example session, then mend the request; a retry will not help.".into(),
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
