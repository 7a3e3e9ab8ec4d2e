//! `tokens` and `publish` in `harness_config.yaml`: who may call `serve`, and what it writes to Kafka.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::section;
use crate::named_enum;

const MIN_TOKEN_BYTES: usize = 16;

section! {
    /// Once either is set, every route but `/healthz` needs its own.
    Tokens {
        /// Sends steps and suggestions, fetches config, checks answers.
        agent: Option<String> = None,
        /// Runs SQL, and reads the live views and events.
        reader: Option<String> = None,
    }
}

impl Tokens {
    pub fn are_required(&self) -> bool {
        self.agent.is_some() || self.reader.is_some()
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let is_usable = |token: &String| token.len() >= MIN_TOKEN_BYTES && token.bytes().all(|b| b.is_ascii_graphic());
        match self.agent.iter().chain(&self.reader).all(is_usable) {
            true => Ok(()),
            false => Err(format!("a token needs at least {MIN_TOKEN_BYTES} ASCII characters, and no spaces")),
        }
    }
}

named_enum! {
    /// What can be followed, as server-sent events or on a Kafka topic.
    pub enum Stream {
        ToolHealth = "tool_health",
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Publish {
    pub brokers: String,
    pub topics: BTreeMap<Stream, String>,
}

impl Publish {
    pub(super) fn check(&self) -> Result<(), String> {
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
