//! The values of all of an agent's parameters, named by their content.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use xxhash_rust::xxh3::xxh3_64;

use super::{AGENT_MODULE, AgentConfig, TIMEOUT_MS, same_value};

/// By module, then by parameter.
pub type ConfigValues = BTreeMap<String, BTreeMap<String, Value>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConfigVersion {
    pub agent: String,
    /// What the agent logs as `config_version`.
    pub version: String,
    pub values: ConfigValues,
}

impl ConfigVersion {
    pub fn declared(agent: &str, config: &AgentConfig) -> Self {
        let defaults = config.modules().filter(|(_, parameters)| !parameters.is_empty()).map(|(module, parameters)| {
            (
                module.to_owned(),
                parameters.iter().map(|(name, declared)| (name.clone(), declared.default.clone())).collect(),
            )
        });
        Self::new(agent, defaults.collect())
    }

    pub fn with_changes(&self, module: &str, changes: &Map<String, Value>) -> Self {
        let mut values = self.values.clone();
        values.entry(module.to_owned()).or_default().extend(changes.clone());
        Self::new(&self.agent, values)
    }

    /// This config once its declaration has been edited. A promoted value is kept, so that an
    /// edit elsewhere does not undo a proven fix, unless the edit is about that value.
    pub fn after_edit(&self, before: &AgentConfig, after: &AgentConfig) -> Self {
        let (old_defaults, mut values) =
            (Self::declared(&self.agent, before), Self::declared(&self.agent, after).values);
        for (module, parameters) in after.modules() {
            let is_idempotent = |config: &AgentConfig| config.tools.get(module).is_some_and(|tool| tool.idempotent);
            if is_idempotent(before) && !is_idempotent(after) {
                continue;
            }
            for (name, declared) in parameters {
                let has_same_default =
                    old_defaults.value(module, name).is_some_and(|old| same_value(old, &declared.default));
                if let Some(kept) = self.value(module, name).filter(|value| has_same_default && declared.admits(value))
                {
                    values.entry(module.to_owned()).or_default().insert(name.clone(), kept.clone());
                }
            }
        }
        Self::new(&self.agent, values)
    }

    fn new(agent: &str, values: ConfigValues) -> Self {
        let hash = xxh3_64(serde_json::json!([agent, values]).to_string().as_bytes());
        Self { agent: agent.to_owned(), version: format!("v-{:012x}", hash >> 16), values }
    }

    /// As agents get it: `agent` is there even if the agent has no parameters of its own.
    pub fn as_served(&self) -> ConfigValues {
        let mut values = self.values.clone();
        values.entry(AGENT_MODULE.to_owned()).or_default();
        values
    }

    pub fn value(&self, module: &str, parameter: &str) -> Option<&Value> {
        self.values.get(module)?.get(parameter)
    }

    pub fn timeout_ms(&self, tool: &str) -> Option<f64> {
        self.value(tool, TIMEOUT_MS)?.as_f64()
    }
}
