//! Which config each session gets. It is answered from memory, so a slow store delays no agent.

use std::collections::BTreeMap;

use anyhow::Result;
use rrsi_model::config::{Config, ConfigVersion};
use rrsi_model::rollout::Split;
use rrsi_model::time::Time;
use rrsi_store::catalog::Catalog;
use serde_json::{Value, json};

struct Variant {
    version: String,
    value: Value,
}

impl Variant {
    fn of(config: &ConfigVersion) -> Self {
        Self { version: config.version.clone(), value: json!(config.as_served()) }
    }
}

struct Trial {
    suggestion_id: String,
    variant: Variant,
    split: Split,
    lease: Option<Time>,
}

struct Flag {
    promoted: Variant,
    trial: Option<Trial>,
}

/// By agent.
#[derive(Default)]
pub struct Flags(BTreeMap<String, Flag>);

impl Flags {
    /// No split is served before [`Self::set_leases`].
    pub fn read(catalog: &Catalog, config: &Config, versions: &[ConfigVersion]) -> Result<Self> {
        let running: Vec<_> = catalog
            .open_rollouts()?
            .into_iter()
            .map(|open| open.value)
            .filter(|open| open.phase.is_running())
            .collect();
        let mut flags = BTreeMap::new();
        for agent in config.tasks.agents.keys() {
            let Some(promoted) = catalog.promoted(agent)?.map(|promoted| Variant::of(&promoted.value.config)) else {
                continue;
            };
            let trial = running.iter().find(|rollout| rollout.base_version == promoted.version).and_then(|rollout| {
                let variant = Variant::of(versions.iter().find(|known| known.version == rollout.version)?);
                Some(Trial {
                    suggestion_id: rollout.suggestion_id.clone(),
                    variant,
                    split: rollout.split(),
                    lease: None,
                })
            });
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
    pub fn evaluate(&self, agent: &str, session_id: &str) -> Option<Value> {
        let (flag, now) = (self.0.get(agent)?, Time::now());
        let trial = flag.trial.as_ref().filter(|trial| trial.lease.is_some_and(|until| now <= until));
        let tried = trial.filter(|trial| trial.split.tries(session_id));
        let Variant { version, value } = tried.map_or(&flag.promoted, |trial| &trial.variant);
        let reason = if trial.is_some() { "SPLIT" } else { "STATIC" };
        Some(
            json!({"key": agent, "value": value, "variant": version, "reason": reason, "metadata": {"promoted": tried.is_none()}}),
        )
    }
}
