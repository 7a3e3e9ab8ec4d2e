//! A proposed change of config, and what anchors are told about it.

use std::collections::BTreeMap;

use rrsi_config::MAX_NAME_BYTES;
use rrsi_config::{Budget, Config, ConfigVersion, Effort, Parameter, ParameterType, Scope, same_value};
use rrsi_findings::Finding;
use rrsi_judge::rollout::{Plan, Rollout};
use rrsi_model::money::Nanos;
use rrsi_model::named_enum;
use rrsi_model::text::value_text;
use rrsi_model::time::Time;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::tuning;

/// The `source` of the suggestions that rrsi makes itself.
pub const REFLECTOR: &str = "reflector";
/// The journal wraps a suggestion in more JSON, and must be able to read it back.
const MAX_DEPTH: usize = 32;

named_enum! {
    /// When the anchors are asked.
    pub enum Stage {
        Proposal = "proposal",
        Start = "start",
        /// At each check of its rollout. Only the user's own anchors are asked then.
        Running = "running",
        Promotion = "promotion",
    }
}

/// What a suggestion is about. Only the first can come from [`Suggestion::from_object`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Subject {
    /// An agent's declared parameters.
    #[default]
    Config,
    /// Its JSON, which only the crate `memory` reads.
    Lesson(Value),
    /// A setting of rrsi itself.
    Tuning,
}

impl Subject {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Config => "config",
            Self::Lesson(_) => "lesson",
            Self::Tuning => "tuning",
        }
    }

    /// Each kind is numbered by itself.
    pub fn id_prefix(&self) -> char {
        match self {
            Self::Config => 's',
            Self::Lesson(_) => 'l',
            Self::Tuning => 't',
        }
    }
}

/// As its proposer wrote it. Any object is a suggestion, so that every proposer gets a
/// decision: what is missing is empty, and what cannot be read is listed in `malformed`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default)]
pub struct Suggestion {
    pub agent: String,
    pub target_module: String,
    pub action: String,
    #[schema(value_type = Object)]
    pub parameters: Map<String, Value>,
    pub trigger: String,
    pub expected_gain: String,
    pub risk: String,
    pub verification: String,
    pub justification: String,
    pub budget: Budget,
    pub estimated_cost_usd: f64,
    pub dependencies: Vec<String>,
    #[serde(default)]
    pub scope: Scope,
    #[schema(ignore)]
    pub malformed: Vec<String>,
    #[schema(ignore, value_type = String)]
    pub subject: Subject,
}

impl Suggestion {
    pub fn from_object(object: Map<String, Value>) -> Self {
        fn read<T: serde::de::DeserializeOwned>(slot: &mut T, value: Value) -> Result<(), String> {
            serde_json::from_value(value).map(|value| *slot = value).map_err(|error| error.to_string())
        }
        let mut new = Self::default();
        for (field, value) in object.into_iter().filter(|(_, value)| !value.is_null()) {
            let outcome = match field.as_str() {
                "agent" => read(&mut new.agent, value),
                "target_module" => read(&mut new.target_module, value),
                "action" => read(&mut new.action, value),
                "parameters" if depth(&value) > MAX_DEPTH => Err(format!("nested over {MAX_DEPTH} levels deep")),
                "parameters" => read(&mut new.parameters, value),
                "trigger" => read(&mut new.trigger, value),
                "expected_gain" => read(&mut new.expected_gain, value),
                "risk" => read(&mut new.risk, value),
                "verification" => read(&mut new.verification, value),
                "justification" => read(&mut new.justification, value),
                "budget" => read(&mut new.budget, value),
                "dependencies" => read(&mut new.dependencies, value),
                "estimated_cost_usd" => (value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()))
                    .filter(|dollars| *dollars >= 0.0)
                    .map(|dollars| new.estimated_cost_usd = dollars.min(Nanos::MAX_AMOUNT.dollars() * 1000.0))
                    .ok_or_else(|| "expected dollars, zero or more".to_owned()),
                "scope" => Scope::read(value).map(|scope| new.scope = scope),
                // It may be a misspelt limit, without which the change would go further than it was meant to.
                _ => Err("there is no such key".into()),
            };
            new.malformed.extend(outcome.err().map(|problem| format!("{field:.80}: {problem:.200}")));
        }
        new
    }

    /// Shannon entropy of the keys and scalar leaves of `parameters`, one symbol each.
    pub fn entropy_bits(&self) -> f64 {
        let mut counts: BTreeMap<String, f64> = BTreeMap::new();
        let root = Value::Object(self.parameters.clone());
        let mut pending = vec![&root];
        while let Some(value) = pending.pop() {
            match value {
                Value::Array(items) => pending.extend(items),
                Value::Object(members) => {
                    members.keys().for_each(|key| *counts.entry(key.clone()).or_default() += 1.0);
                    pending.extend(members.values());
                }
                scalar => *counts.entry(value_text(scalar)).or_default() += 1.0,
            }
        }
        let total: f64 = counts.values().sum();
        counts.values().map(|count| count / total * (total / count).log2()).sum::<f64>().max(0.0)
    }

    pub fn changes(&self, config: &Config, base: Option<&ConfigVersion>) -> Vec<Change> {
        let own = match self.subject {
            Subject::Config => None,
            Subject::Lesson(_) => Some(self.parameters.keys().map(|name| (name.clone(), Parameter::text())).collect()),
            Subject::Tuning => {
                tuning::declaration(&config.harness).tools.remove(&self.target_module).map(|module| module.parameters)
            }
        };
        let declared = own.as_ref().or(config.tasks.parameters(&self.agent, &self.target_module));
        let base = base.map(|base| base.for_session(self.scope.example()));
        let change = |(parameter, new): (&String, &Value)| {
            let declared = declared.and_then(|declared| declared.get(parameter));
            let old = base.as_ref().and_then(|base| base.value(&self.target_module, parameter));
            Change {
                parameter: parameter.clone(),
                old: old.cloned(),
                new: new.clone(),
                declared_type: declared.map(|declared| declared.kind),
                fits_type: declared.is_some_and(|declared| declared.has_type_of(new)),
                fits_choices: declared.is_some_and(|declared| declared.is_among_choices(new)),
                min_number: declared.and_then(|declared| declared.min),
                max_number: declared.and_then(|declared| declared.max),
            }
        };
        self.parameters.iter().map(change).collect()
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// One row of `changes`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub parameter: String,
    pub old: Option<Value>,
    pub new: Value,
    /// `None` if the parameter is not declared.
    pub declared_type: Option<ParameterType>,
    pub fits_type: bool,
    pub fits_choices: bool,
    pub min_number: Option<f64>,
    pub max_number: Option<f64>,
}

impl Change {
    pub fn changes_something(&self) -> bool {
        !self.old.as_ref().is_some_and(|old| same_value(old, &self.new))
    }

    pub fn old_number(&self) -> Option<f64> {
        self.old.as_ref()?.as_f64()
    }
}

/// A suggestion with all that the regulator has worked out about it: what anchors see.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    pub id: String,
    /// Who proposed it.
    pub source: String,
    pub suggestion: Suggestion,
    /// What the reflector made it from.
    pub finding: Option<Finding>,
    /// The config that it would change; `None` for an unknown agent.
    pub base_version: Option<String>,
    pub changes: Vec<Change>,
    pub high_risk: bool,
    pub effort: Effort,
    /// The larger of the proposer's estimate and the regulator's own.
    pub cost: Nanos,
    pub stage: Stage,
    /// The person who has read and released it.
    pub approved_by: Option<String>,
    /// Of its rollout, as last worked out.
    pub plan: Option<Plan>,
}

impl Candidate {
    /// Its rollout, which waits to start. `version` is the config with its changes.
    pub fn rollout(&self, version: &ConfigVersion, now: Time) -> Rollout {
        let Suggestion { agent, target_module, verification, scope, .. } = self.suggestion.clone();
        Rollout {
            // With the anchor `schema` switched off it may be any text. A name that nothing measures is never proven.
            verification: verification[..verification.floor_char_boundary(MAX_NAME_BYTES)].to_owned(),
            base_version: self.base_version.clone().unwrap_or_default(),
            version: version.version.clone(),
            scope,
            plan: self.plan,
            ..Rollout::waiting(self.id.clone(), agent, target_module, now)
        }
    }

    /// Null for a parameter that is not declared.
    pub fn old_values(&self) -> Map<String, Value> {
        self.changes.iter().map(|change| (change.parameter.clone(), change.old.clone().into())).collect()
    }

    /// "timeout_ms 5000 → 7500". It goes into logs and alerts, so it leaves out a lesson's text, which may be logged text.
    pub fn changes_text(&self) -> String {
        if let Subject::Lesson(lesson) = &self.suggestion.subject {
            return format!("a new {}", value_text(&lesson["kind"]).replace('_', " "));
        }
        let describe = |Change { parameter, old, new, .. }: &Change| match old {
            Some(old) => format!("{parameter} {:.200} → {:.200}", value_text(old), value_text(new)),
            None => format!("{parameter} → {:.200}", value_text(new)),
        };
        let changes = self.changes.iter().map(describe).collect::<Vec<_>>().join(", ");
        let scope = &self.suggestion.scope;
        if scope.is_everyone() { changes } else { format!("{changes}, for {scope:.200}") }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn suggestion(json: Value) -> Suggestion {
        Suggestion::from_object(json.as_object().unwrap().clone())
    }

    #[test]
    fn entropy_counts_keys_and_leaves() {
        let bits = |parameters| suggestion(json!({"parameters": parameters})).entropy_bits();
        assert_eq!(bits(json!({})), 0.0);
        assert_eq!(bits(json!({"timeout_ms": 8000, "max_retries": 2})), 2.0);
        assert_eq!(bits(json!({"a": 1, "b": 1})), 1.5);
        assert_eq!(bits(json!({"a": [1, {"b": 2}]})), 2.0);
    }

    #[test]
    fn unreadable_fields_are_listed_and_the_rest_is_kept() {
        let read = suggestion(json!({"agent": "a", "parameters": [], "budget": "petty", "estimated_cost_usd": -1}));
        let fields: Vec<_> = read.malformed.iter().map(|problem| problem.split(':').next().unwrap()).collect();
        assert_eq!((read.agent.as_str(), fields), ("a", vec!["parameters", "budget", "estimated_cost_usd"]));
    }
}
