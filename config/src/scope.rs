//! The sessions that a change is for.

use std::collections::BTreeSet;
use std::fmt;

use rrsi_model::record::DEFAULT_LABEL;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const MAX_NAMES: usize = 1000;

/// An empty list is no limit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default)]
pub struct Scope {
    /// A name, or a list of names.
    #[schema(value_type = Names)]
    pub tenant: BTreeSet<String>,
    #[schema(value_type = Names)]
    pub capability: BTreeSet<String>,
}

#[derive(Deserialize, utoipa::ToSchema)]
#[serde(untagged)]
enum Names {
    One(String),
    Several(BTreeSet<String>),
}

impl Scope {
    /// As a proposer writes it. A slip must not widen a change to everyone, so nothing is passed over.
    pub fn read(written: Value) -> Result<Self, String> {
        let Value::Object(members) = written else {
            return Err("expected an object with `tenant` or `capability`".into());
        };
        let mut scope = Self::default();
        for (key, value) in members {
            let list = match key.as_str() {
                "tenant" => &mut scope.tenant,
                "capability" => &mut scope.capability,
                _ => return Err(format!("unknown key `{key}`; expected `tenant` or `capability`")),
            };
            *list = match serde_json::from_value(value) {
                Ok(Names::One(name)) => [name].into(),
                Ok(Names::Several(names)) => names,
                Err(_) => BTreeSet::new(),
            };
            if !(1..=MAX_NAMES).contains(&list.len()) || list.contains("") {
                return Err(format!("`{key}` must be a name, or a list of 1 to {MAX_NAMES} names"));
            }
        }
        Ok(scope)
    }

    pub fn is_everyone(&self) -> bool {
        self.tenant.is_empty() && self.capability.is_empty()
    }

    #[inline]
    pub fn covers(&self, tenant: Option<&str>, capability: Option<&str>) -> bool {
        (self.tenant.is_empty() || tenant.is_some_and(|tenant| self.tenant.contains(tenant)))
            && (self.capability.is_empty() || self.capability.contains(capability.unwrap_or(DEFAULT_LABEL)))
    }

    /// The tenant and capability of one session that it covers.
    pub fn example(&self) -> (Option<&str>, Option<&str>) {
        (self.tenant.first().map(String::as_str), self.capability.first().map(String::as_str))
    }
}

/// "tenant acme, globex and capability refunds"
impl fmt::Display for Scope {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lists = [("tenant", &self.tenant), ("capability", &self.capability)].into_iter();
        let part = |(key, names): (&str, &BTreeSet<String>)| {
            format!("{key} {}", Vec::from_iter(names.iter().map(String::as_str)).join(", "))
        };
        formatter.pad(&Vec::from_iter(lists.filter(|(_, names)| !names.is_empty()).map(part)).join(" and "))
    }
}
