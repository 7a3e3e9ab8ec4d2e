//! Which config each session gets. It is answered from memory, so a slow store delays no agent.

use std::collections::BTreeMap;

use anyhow::Result;
use rrsi_config::{Config, ConfigVersion, Scope};
use rrsi_judge::rollout::{Phase, Rollout, Split};
use rrsi_model::time::Time;
use rrsi_store::catalog::Catalog;
use serde_json::{Value, json};

/// A session, as OFREP's context gives it.
pub struct Target {
    pub session_id: String,
    pub tenant: Option<String>,
    pub capability: Option<String>,
}

struct ServedConfig {
    config: ConfigVersion,
    /// What a session gets unless an override covers it.
    usual_value: Value,
}

impl ServedConfig {
    fn of(config: &ConfigVersion) -> Self {
        Self { config: config.clone(), usual_value: json!(config.as_served()) }
    }

    /// `None` for a session that no override covers.
    fn scoped_value(&self, target: &Target) -> Option<Value> {
        let tenant = target.tenant.as_deref();
        let capability = target.capability.as_deref();
        let is_covered = self.config.overrides.iter().any(|scoped| scoped.scope.covers(tenant, capability));
        is_covered.then(|| json!(self.config.for_session((tenant, capability)).as_served()))
    }
}

/// A split between the promoted config and one other.
struct ServedSplit {
    suggestion_id: String,
    other: ServedConfig,
    /// In a recheck the change is the promoted config, and it is the control arm that gets the other.
    is_recheck: bool,
    scope: Scope,
    split: Split,
    lease: Option<Time>,
}

impl ServedSplit {
    fn of(rollout: &Rollout, promoted: &str, versions: &[ConfigVersion]) -> Option<Self> {
        let is_recheck = rollout.phase == Phase::Recheck;
        let (ours, other) = if is_recheck {
            (&rollout.version, &rollout.base_version)
        } else {
            (&rollout.base_version, &rollout.version)
        };
        let other = versions.iter().filter(|_| ours == promoted).find(|known| known.version == *other)?;
        Some(Self {
            suggestion_id: rollout.suggestion_id.clone(),
            other: ServedConfig::of(other),
            is_recheck,
            scope: rollout.scope.clone(),
            split: rollout.split(),
            lease: None,
        })
    }
}

struct Flag {
    promoted: ServedConfig,
    trial: Option<ServedSplit>,
}

/// By agent.
#[derive(Default)]
pub struct Flags(BTreeMap<String, Flag>);

impl Flags {
    /// No split is served before [`Self::set_leases`].
    pub fn read(catalog: &Catalog, config: &Config, open: &[Rollout], versions: &[ConfigVersion]) -> Result<Self> {
        let mut flags = BTreeMap::new();
        for agent in config.tasks.agents.keys() {
            let Some(promoted) =
                catalog.journal().promoted(agent)?.map(|promoted| ServedConfig::of(&promoted.value.config))
            else {
                continue;
            };
            let splits = open.iter().filter(|rollout| rollout.phase.has_split() && rollout.agent == *agent);
            let trial = splits
                .filter_map(|rollout| ServedSplit::of(rollout, &promoted.config.version, versions))
                .max_by_key(|trial| trial.is_recheck);
            flags.insert(agent.clone(), Flag { promoted, trial });
        }
        Ok(Self(flags))
    }

    pub fn set_leases(&mut self, leases: &BTreeMap<String, Time>) {
        for trial in self.0.values_mut().filter_map(|flag| flag.trial.as_mut()) {
            trial.lease = leases.get(&trial.suggestion_id).copied();
        }
    }

    pub fn agents(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// As OFREP answers it.
    pub fn evaluate(&self, agent: &str, target: &Target) -> Option<Value> {
        let flag = self.0.get(agent)?;
        let now = Time::now();
        let trial = flag.trial.as_ref().filter(|trial| {
            trial.lease.is_some_and(|until| now <= until)
                && trial.scope.covers(target.tenant.as_deref(), target.capability.as_deref())
        });
        let other = trial.filter(|trial| trial.split.tries(&target.session_id) != trial.is_recheck);
        let variant = other.map_or(&flag.promoted, |trial| &trial.other);
        let mut answer = json!({
            "key": agent, "value": null, "variant": variant.config.version,
            "reason": if trial.is_some() { "SPLIT" } else { "STATIC" }, "metadata": {"promoted": other.is_none()},
        });
        let scoped_value = variant.scoped_value(target);
        if scoped_value.is_some() {
            // So that a client does not fall back on it for other tenants.
            answer["metadata"]["scoped"] = true.into();
        }
        answer["value"] = scoped_value.unwrap_or_else(|| variant.usual_value.clone());
        Some(answer)
    }
}
