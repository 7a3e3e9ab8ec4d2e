//! `task_config.yaml`: the agents and tools that exist, and what may be changed about them.

use std::collections::BTreeMap;

use rrsi_model::named_enum;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Pattern, Share, section};

/// The `target_module` of an agent's own parameters.
pub const AGENT_MODULE: &str = "agent";
/// The agent whose parameters are the settings that rrsi tunes itself.
pub const OWN_AGENT: &str = "@rrsi";
/// The parameter of an agent that names its model.
pub const MODEL: &str = "model";
/// The parameter that is a tool's time limit.
pub const TIMEOUT_MS: &str = "timeout_ms";

pub type Parameters = BTreeMap<String, Parameter>;

section! {
    Tasks {
        agents: BTreeMap<String, AgentConfig> = BTreeMap::new(),
    }
}

section! {
    AgentConfig {
        capabilities: BTreeMap<String, CapabilityConfig> = BTreeMap::new(),
        parameters: Parameters = Parameters::new(),
        tools: BTreeMap<String, ToolConfig> = BTreeMap::new(),
    }
}

section! {
    CapabilityConfig {
        baseline: Option<Share> = None,
    }
}

section! {
    ToolConfig {
        idempotent: bool = false,
        empty_ok: bool = false,
        /// An output that matches is an error.
        error_patterns: Vec<Pattern> = Vec::new(),
        /// An output that matches is not an error, whatever else it looks like.
        ok_patterns: Vec<Pattern> = Vec::new(),
        parameters: Parameters = Parameters::new(),
    }
}

impl Tasks {
    pub fn tool(&self, agent: &str, tool: &str) -> Option<&ToolConfig> {
        self.agents.get(agent)?.tools.get(tool)
    }

    pub fn parameters(&self, agent: &str, module: &str) -> Option<&Parameters> {
        self.agents.get(agent)?.modules().find(|(name, _)| *name == module).map(|(_, parameters)| parameters)
    }

    pub fn baseline(&self, agent: &str, capability: &str) -> Option<f64> {
        self.agents.get(agent)?.capabilities.get(capability)?.baseline.map(f64::from)
    }

    /// What no single key can tell.
    pub(crate) fn check(&self) -> Result<(), String> {
        if self.agents.contains_key(OWN_AGENT) {
            return Err(format!("`{OWN_AGENT}` is the name under which rrsi keeps its own settings"));
        }
        for (agent, config) in &self.agents {
            for (tool, declared) in &config.tools {
                if tool == AGENT_MODULE && !declared.parameters.is_empty() {
                    return Err(format!(
                        "{agent}: a tool named `{tool}` can have no parameters; the name is the agent's own"
                    ));
                }
                if declared.parameters.get(TIMEOUT_MS).is_some_and(|limit| limit.default.as_f64() <= Some(0.0)) {
                    return Err(format!(
                        "{agent}.{tool}: `{TIMEOUT_MS}` must be a number above 0; for no limit, leave it out"
                    ));
                }
            }
        }
        Ok(())
    }
}

impl AgentConfig {
    /// The agent itself, then its tools.
    pub fn modules(&self) -> impl Iterator<Item = (&str, &Parameters)> {
        let tools = self.tools.iter().filter(|(name, _)| *name != AGENT_MODULE);
        [(AGENT_MODULE, &self.parameters)]
            .into_iter()
            .chain(tools.map(|(name, tool)| (name.as_str(), &tool.parameters)))
    }
}

named_enum! {
    pub enum ParameterType {
        Integer = "integer",
        Number = "number",
        Boolean = "boolean",
        Choice = "choice",
        Text = "text",
        List = "list",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(remote = "Self", deny_unknown_fields)]
#[schemars(!remote)]
pub struct Parameter {
    #[serde(rename = "type")]
    pub kind: ParameterType,
    pub default: Value,
    pub min: Option<f64>,
    pub max: Option<f64>,
    /// The values of a choice, or the items that a list may hold.
    #[serde(default)]
    pub choices: Vec<Value>,
}

impl Parameter {
    pub fn text() -> Self {
        Self { kind: ParameterType::Text, default: "".into(), min: None, max: None, choices: Vec::new() }
    }

    pub fn has_type_of(&self, value: &Value) -> bool {
        match self.kind {
            ParameterType::Integer => value.as_f64().is_some_and(|number| number.fract() == 0.0),
            ParameterType::Number => value.is_number(),
            ParameterType::Boolean => value.is_boolean(),
            ParameterType::Choice => value.is_string() || value.is_number() || value.is_boolean(),
            ParameterType::Text => value.is_string(),
            ParameterType::List => value.is_array(),
        }
    }

    /// True also where no choices are declared.
    pub fn is_among_choices(&self, value: &Value) -> bool {
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        self.choices.is_empty() || items.iter().all(|item| self.choices.iter().any(|choice| same_value(choice, item)))
    }

    pub fn admits(&self, value: &Value) -> bool {
        Self { default: value.clone(), ..self.clone() }.check().is_ok()
    }

    fn check(&self) -> Result<(), String> {
        let default = &self.default;
        let number = default.as_f64();
        if !self.has_type_of(default) {
            Err(format!("`default` is {default}, which is not of type {}", self.kind))
        } else if self.kind == ParameterType::Choice && self.choices.is_empty() {
            Err("a parameter of type choice needs `choices`".into())
        } else if !self.is_among_choices(default) {
            Err(format!("`default` is {default}, which is not among `choices`"))
        } else if number.is_none() && self.min.or(self.max).is_some() {
            Err(format!("`min` and `max` are for numbers, not for type {}", self.kind))
        } else if number < self.min || self.max.is_some_and(|max| number > Some(max)) {
            Err(format!("`default` is {default}, which is not from `min` to `max`"))
        } else {
            Ok(())
        }
    }
}

/// Equality in which 5000 and 5000.0 are the same.
pub fn same_value(a: &Value, b: &Value) -> bool {
    a == b || (a.is_number() && a.as_f64() == b.as_f64())
}

impl Serialize for Parameter {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

/// Checked while parsing, so that the error carries the line.
impl<'de> Deserialize<'de> for Parameter {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parameter = Self::deserialize(deserializer)?;
        parameter.check().map_err(serde::de::Error::custom)?;
        Ok(parameter)
    }
}
