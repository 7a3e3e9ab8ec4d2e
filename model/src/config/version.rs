//! The values of all of an agent's parameters, named by their content.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use xxhash_rust::xxh3::xxh3_64;

use super::{AgentConfig, TIMEOUT_MS};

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

    fn new(agent: &str, values: ConfigValues) -> Self {
        let hash = xxh3_64(serde_json::json!([agent, values]).to_string().as_bytes());
        Self { agent: agent.to_owned(), version: format!("v-{:012x}", hash >> 16), values }
    }

    pub fn value(&self, module: &str, parameter: &str) -> Option<&Value> {
        self.values.get(module)?.get(parameter)
    }

    pub fn timeout_ms(&self, tool: &str) -> Option<f64> {
        self.value(tool, TIMEOUT_MS)?.as_f64()
    }
}
