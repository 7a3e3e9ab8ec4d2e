//! `tokens`, `tls` and `publish` in `harness_config.yaml`: who may call `serve`, and what it writes to Kafka.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use rrsi_model::named_enum;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::section;

const MIN_TOKEN_BYTES: usize = 16;

named_enum! {
    pub enum Role {
        /// Sends steps and suggestions, fetches config, checks answers.
        Agent = "agent",
        /// Runs SQL, and reads the live views and events.
        Reader = "reader",
        /// Approves, rejects, promotes and rolls back, and does all that the others do.
        Admin = "admin",
    }
}

section! {
    Tokens {
        agent: Option<String> = None,
        reader: Option<String> = None,
        admin: Option<String> = None,
    }
}

impl Tokens {
    /// Whether every route but `/healthz` needs one. Those of the admin always do.
    pub fn are_required(&self) -> bool {
        self.agent.is_some() || self.reader.is_some()
    }

    pub fn by_role(&self) -> impl Iterator<Item = (Role, &str)> {
        let all = [(Role::Agent, &self.agent), (Role::Reader, &self.reader), (Role::Admin, &self.admin)];
        all.into_iter().filter_map(|(role, token)| Some((role, token.as_deref()?)))
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let mut seen = BTreeSet::new();
        for (role, token) in self.by_role() {
            if token.len() < MIN_TOKEN_BYTES || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(format!("tokens.{role} needs at least {MIN_TOKEN_BYTES} ASCII characters, and no spaces"));
            }
            if !seen.insert(token) {
                return Err(format!("tokens.{role} is the same as another token; each role needs its own"));
            }
        }
        Ok(())
    }
}

/// PEM files. A relative path starts in the config folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    /// The server's own first, then any that it needs to be trusted.
    pub certificate: PathBuf,
    pub key: PathBuf,
}

named_enum! {
    /// What can be followed, as server-sent events or on a Kafka topic.
    pub enum Stream {
        ToolHealth = "tool_health",
        ModelHealth = "model_health",
        CostLedger = "cost_ledger",
        Drift = "drift",
        Decisions = "decisions",
        Rollouts = "rollouts",
        Configs = "configs",
        Alerts = "alerts",
    }
}

impl Stream {
    /// The others come from the journal.
    pub fn is_view(self) -> bool {
        self <= Self::Drift
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Publish {
    pub brokers: String,
    /// By the name of a stream, or of a live view of the user's.
    pub topics: BTreeMap<String, String>,
}

impl Publish {
    pub(crate) fn check(&self) -> Result<(), String> {
        if self.brokers.contains('@') {
            return Err("credentials go under `kafka`, not in publish.brokers".into());
        }
        match self.topics.values().find(|topic| !is_topic_name(topic)) {
            Some(topic) => Err(format!("publish.topics: `{topic}` is not a Kafka topic name")),
            None => Ok(()),
        }
    }
}

pub fn is_topic_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}
