//! The models, releases and config versions of an agent, side by side on the same work.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rrsi_model::dictionary::{ABSENT, LabelNumber};
use rrsi_model::record::LabelField;
use serde::{Deserialize, Serialize};

use crate::population::{Population, Totals, ratio};

/// One row of `comparisons`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variant {
    pub agent: String,
    /// `model`, `release` or `config_version`.
    pub dimension: String,
    pub name: String,
    pub sessions: i64,
    pub score: Option<f64>,
    pub success_rate: f64,
    pub failure_free_rate: f64,
    pub cost_per_success_usd: Option<f64>,
    /// Its success rate less that of the others, on the capabilities that they share, each weighted as it has them.
    pub success_vs_others: Option<f64>,
}

#[derive(Default)]
struct Work {
    all: Totals,
    by_capability: HashMap<LabelNumber, Totals>,
}

impl Population {
    /// Of production. An agent that has only one of a kind has no rows for it.
    pub fn variants(&self) -> Vec<Variant> {
        let mut rows = Vec::new();
        for field in [LabelField::Model, LabelField::Release, LabelField::ConfigVersion] {
            let mut variants = HashMap::<_, Work>::default();
            let mut everyone = HashMap::<_, Totals>::default();
            for member in
                self.members.iter().filter(|member| member.fleet().1 == ABSENT && member.label(field) != ABSENT)
            {
                let agent = member.label(LabelField::Agent);
                let capability = member.label(LabelField::Capability);
                let work = variants.entry((agent, member.label(field))).or_default();
                work.all.add(member);
                work.by_capability.entry(capability).or_default().add(member);
                everyone.entry((agent, capability)).or_default().add(member);
            }
            let mut by_agent: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for ((agent, name), Work { all, by_capability }) in variants {
                let mut lead = 0.0;
                let mut shared = 0.0;
                for (capability, ours) in by_capability {
                    let others = everyone[&(agent, capability)].without(&ours);
                    if let Some(rate) = ratio(others.succeeded, others.sessions) {
                        lead += ours.succeeded - rate * ours.sessions;
                        shared += ours.sessions;
                    }
                }
                let rounded = |value: f64| (value * 1e9).round() / 1e9;
                by_agent.entry(agent).or_default().push(Variant {
                    agent: self.name(agent).unwrap_or_default(),
                    dimension: field.name().into(),
                    name: self.name(name).unwrap_or_default(),
                    sessions: all.sessions as i64,
                    score: all.mean_score().map(rounded),
                    success_rate: all.succeeded / all.sessions,
                    failure_free_rate: all.failure_free / all.sessions,
                    cost_per_success_usd: all.usd_per_success().map(rounded),
                    success_vs_others: ratio(lead, shared).map(rounded),
                });
            }
            rows.extend(by_agent.into_values().filter(|variants| variants.len() > 1).flatten());
        }
        rows.sort_by(|a, b| {
            (&a.agent, &a.dimension)
                .cmp(&(&b.agent, &b.dimension))
                .then(b.success_rate.total_cmp(&a.success_rate))
                .then(a.name.cmp(&b.name))
        });
        rows
    }
}
