//! `mappings` in `harness_config.yaml`: where another JSON log keeps the fields of a record.

use std::borrow::Cow;
use std::collections::BTreeMap;

use rrsi_model::named_enum;
use rrsi_model::record::Field;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::ScoreRange;

named_enum! {
    pub enum TimeUnit {
        Seconds = "s",
        Milliseconds = "ms",
        Microseconds = "us",
        Nanoseconds = "ns",
    }
}

impl TimeUnit {
    /// It is ten to this power in nanoseconds.
    pub fn exponent(self) -> i32 {
        9 - 3 * self as i32
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mapping {
    /// Part of a file's path or a topic's address, or `http`. Without it, any source.
    pub source: Option<String>,
    pub fields: BTreeMap<Field, FieldRule>,
}

/// Keys joined by dots. Of several, the first that the record has is used.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a path, or a list of paths")]
pub enum Paths {
    #[default]
    None,
    One(String),
    Several(Vec<String>),
}

impl Paths {
    pub fn all(&self) -> &[String] {
        match self {
            Self::None => &[],
            Self::One(path) => std::slice::from_ref(path),
            Self::Several(paths) => paths,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    pub path: Paths,
    /// For a record that has neither the path nor the field.
    pub value: Option<Value>,
    /// Of a timestamp or a duration.
    pub unit: Option<TimeUnit>,
    /// For a duration: the path of its start. `path` is then its end.
    pub since: Option<String>,
    /// Of a score.
    pub range: Option<ScoreRange>,
    /// The values that mean an error.
    pub when: Option<Vec<Value>>,
    /// The values that mean none.
    pub unless: Option<Vec<Value>>,
}

/// A whole rule, or only its `path`.
#[derive(Clone, Debug, Serialize)]
pub struct FieldRule(pub Rule);

impl<'de> Deserialize<'de> for FieldRule {
    /// By hand, since an untagged enum would not name a misspelt key.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;
        impl<'de> Visitor<'de> for Either {
            type Value = Rule;

            fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.write_str("a path (quote one such as `n` or `no`), a list of paths, or a rule with `path`")
            }

            fn visit_str<E>(self, path: &str) -> Result<Rule, E> {
                Ok(Rule { path: Paths::One(path.into()), ..Rule::default() })
            }

            fn visit_seq<A: SeqAccess<'de>>(self, paths: A) -> Result<Rule, A::Error> {
                Ok(Rule {
                    path: Paths::Several(Vec::deserialize(SeqAccessDeserializer::new(paths))?),
                    ..Rule::default()
                })
            }

            fn visit_map<A: MapAccess<'de>>(self, rule: A) -> Result<Rule, A::Error> {
                Rule::deserialize(MapAccessDeserializer::new(rule))
            }
        }
        deserializer.deserialize_any(Either).map(Self)
    }
}

impl JsonSchema for FieldRule {
    fn schema_name() -> Cow<'static, str> {
        "FieldRule".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [generator.subschema_for::<Paths>(), generator.subschema_for::<Rule>()]})
    }
}

impl Mapping {
    pub(crate) fn check(&self) -> Result<(), String> {
        for (field, FieldRule(rule)) in &self.fields {
            if rule.path.all().is_empty() && rule.value.is_none() {
                return Err(format!("mappings: {field} needs a `path` or a `value`"));
            }
            let is_flag = matches!(field, Field::IsError | Field::ModelIsError);
            for (key, is_set, fits) in [
                ("unit", rule.unit.is_some(), *field == Field::Timestamp || field.is_duration()),
                ("since", rule.since.is_some(), field.is_duration()),
                ("range", rule.range.is_some(), *field == Field::EvalScore),
                ("when", rule.when.is_some(), is_flag),
                ("unless", rule.unless.is_some(), is_flag),
            ] {
                if is_set && !fits {
                    return Err(format!("mappings: `{key}` is not for {field}"));
                }
            }
            if rule.when.is_some() && rule.unless.is_some() {
                return Err(format!("mappings: {field} takes `when` or `unless`, not both"));
            }
        }
        Ok(())
    }
}
