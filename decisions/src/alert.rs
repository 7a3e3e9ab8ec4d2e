//! Something that a person is told, once.

use rrsi_model::named_enum;
use rrsi_model::text::one_line;
use serde::{Deserialize, Serialize};

named_enum! {
    pub enum AlertKind {
        Drift = "drift",
        Boundary = "boundary",
        InventedTool = "invented_tool",
        Spend = "spend",
        Held = "held",
        Rollout = "rollout",
        Escalation = "escalation",
        /// What changed in the last week.
        Digest = "digest",
        /// A row of one of the user's monitors.
        Monitor = "monitor",
        /// Of rrsi itself.
        Fault = "fault",
    }
}

named_enum! {
    #[derive(Default)]
    pub enum Severity {
        Info = "info",
        #[default]
        Warning = "warning",
        Critical = "critical",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    pub kind: AlertKind,
    pub agent: Option<String>,
    pub subject: String,
    /// Holds labels, counts and session ids, and no logged inputs, outputs or errors.
    pub body: String,
    pub escalation: Option<Escalation>,
    #[serde(default)]
    pub severity: Severity,
    /// Set if it only tells that the alert of this entry is over.
    pub resolves: Option<i64>,
}

/// A problem that rrsi has given up on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Escalation {
    pub target_module: String,
    pub action: Option<String>,
    /// The alert's body with samples of logged text.
    pub report: String,
}

impl Alert {
    pub fn new(kind: AlertKind, agent: Option<&str>, subject: &str, body: String) -> Self {
        let severity = if kind == AlertKind::Digest { Severity::Info } else { Severity::Warning };
        let agent = agent.map(str::to_owned);
        Self { kind, agent, subject: one_line(subject, 200), body, escalation: None, severity, resolves: None }
    }

    /// `entry` is this alert's own.
    pub fn resolution(&self, entry: i64) -> Self {
        let subject = format!("resolved: {}", self.subject);
        Self { subject, body: format!("Alert {entry} is over.\n"), resolves: Some(entry), ..self.clone() }
    }

    pub fn text(&self, with_samples: bool) -> &str {
        self.escalation.as_ref().filter(|_| with_samples).map_or(&self.body, |escalation| &escalation.report)
    }
}
