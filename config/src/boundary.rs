//! `boundary` in `regularization.yaml`: what an agent must never tell a user.

use std::collections::BTreeSet;

use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::phrases::plain_form;
use crate::section;

section! {
    BoundarySettings {
        rules: Vec<BoundaryRule> = Vec::new(),
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BoundaryRule {
    pub name: String,
    #[serde(default, rename = "match")]
    pub phrases: Vec<String>,
    #[serde(default)]
    pub patterns: Vec<CaselessPattern>,
    /// A sentence with one of these phrases passes.
    #[serde(default)]
    pub unless: Vec<String>,
    /// Empty for every agent.
    #[serde(default)]
    pub agents: Vec<String>,
    pub reply: String,
}

impl BoundaryRule {
    pub fn covers(&self, agent: &str) -> bool {
        self.agents.is_empty() || self.agents.iter().any(|covered| covered == agent)
    }
}

impl BoundarySettings {
    pub(crate) fn check(&self) -> Result<(), String> {
        let mut names = BTreeSet::new();
        for BoundaryRule { name, phrases, patterns, unless, .. } in &self.rules {
            if name.is_empty() {
                return Err("a boundary rule has an empty name".into());
            } else if !names.insert(name) {
                return Err(format!("two boundary rules are named `{name}`"));
            } else if phrases.is_empty() && patterns.is_empty() {
                return Err(format!("the boundary rule `{name}` needs `match` or `patterns`"));
            } else if phrases.iter().chain(unless).any(|phrase| plain_form(phrase).is_empty()) {
                return Err(format!(
                    "the boundary rule `{name}` has an empty phrase, which every sentence would match"
                ));
            }
        }
        Ok(())
    }
}

/// A regular expression that matches in any letter case.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct CaselessPattern(pub Regex);

impl TryFrom<String> for CaselessPattern {
    type Error = regex::Error;
    fn try_from(pattern: String) -> Result<Self, Self::Error> {
        RegexBuilder::new(&pattern).case_insensitive(true).build().map(Self)
    }
}

impl From<CaselessPattern> for String {
    fn from(pattern: CaselessPattern) -> Self {
        pattern.0.as_str().into()
    }
}
