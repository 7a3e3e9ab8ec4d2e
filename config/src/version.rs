//! The values of all of an agent's parameters, named by their content.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::{AGENT_MODULE, AgentConfig, Parameter, Scope, TIMEOUT_MS, same_value};

/// By module, then by parameter.
pub type ConfigValues = BTreeMap<String, BTreeMap<String, Value>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConfigVersion {
    pub agent: String,
    /// What the agent logs as `config_version`.
    pub version: String,
    pub values: ConfigValues,
    /// Of those that cover a session, the last wins.
    #[serde(default)]
    pub overrides: Vec<Override>,
}

/// The value of one parameter for some tenants or capabilities.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Override {
    pub scope: Scope,
    pub module: String,
    pub parameter: String,
    pub value: Value,
}

impl ConfigVersion {
    pub fn declared(agent: &str, config: &AgentConfig) -> Self {
        let defaults = config.modules().filter(|(_, parameters)| !parameters.is_empty()).map(|(module, parameters)| {
            (
                module.to_owned(),
                parameters.iter().map(|(name, declared)| (name.clone(), declared.default.clone())).collect(),
            )
        });
        Self::new(agent, defaults.collect(), Vec::new())
    }

    pub fn with_changes(&self, module: &str, changes: &Map<String, Value>, scope: &Scope) -> Self {
        let mut values = self.values.clone();
        let mut overrides = self.overrides.clone();
        if scope.is_everyone() {
            values.entry(module.to_owned()).or_default().extend(changes.clone());
        } else {
            overrides
                .retain(|old| !(old.scope == *scope && old.module == module && changes.contains_key(&old.parameter)));
            let scoped =
                |(parameter, value)| Override { scope: scope.clone(), module: module.to_owned(), parameter, value };
            overrides.extend(changes.clone().into_iter().map(scoped));
        }
        Self::new(&self.agent, values, overrides)
    }

    /// With the values that a session of this tenant and capability gets. It keeps its name.
    pub fn for_session(&self, (tenant, capability): (Option<&str>, Option<&str>)) -> Self {
        let mut values = self.values.clone();
        for scoped in self.overrides.iter().filter(|scoped| scoped.scope.covers(tenant, capability)) {
            values.entry(scoped.module.clone()).or_default().insert(scoped.parameter.clone(), scoped.value.clone());
        }
        Self { agent: self.agent.clone(), version: self.version.clone(), values, overrides: Vec::new() }
    }

    /// This config once its declaration has been edited. A promoted value is kept, so that an
    /// edit elsewhere does not undo a proven fix, unless the edit is about that value.
    pub fn after_edit(&self, before: &AgentConfig, after: &AgentConfig) -> Self {
        let old_defaults = Self::declared(&self.agent, before);
        let survives = |module: &str, name: &str, value: &Value| {
            let is_idempotent = |config: &AgentConfig| config.tools.get(module).is_some_and(|tool| tool.idempotent);
            let declared =
                after.modules().find(|(known, _)| *known == module).and_then(|(_, parameters)| parameters.get(name));
            let is_same = |declared: &Parameter| {
                old_defaults.value(module, name).is_some_and(|old| same_value(old, &declared.default))
            };
            (is_idempotent(after) || !is_idempotent(before))
                && declared.is_some_and(|declared| is_same(declared) && declared.admits(value))
        };
        let mut values = Self::declared(&self.agent, after).values;
        for (module, parameters) in &mut values {
            for (name, value) in parameters {
                if let Some(kept) = self.value(module, name).filter(|kept| survives(module, name, kept)) {
                    value.clone_from(kept);
                }
            }
        }
        let overrides =
            self.overrides.iter().filter(|scoped| survives(&scoped.module, &scoped.parameter, &scoped.value));
        Self::new(&self.agent, values, overrides.cloned().collect())
    }

    fn new(agent: &str, values: ConfigValues, overrides: Vec<Override>) -> Self {
        // Names are stored and logged, so a version with no overrides must always hash as just these two.
        let content = if overrides.is_empty() { json!([agent, values]) } else { json!([agent, values, overrides]) };
        let hash = xxh3_64(content.to_string().as_bytes());
        Self { agent: agent.to_owned(), version: format!("v-{:012x}", hash >> 16), values, overrides }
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
