//! The models, releases and config versions of an agent, side by side on the same work.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rrsi_model::record::LabelField;
use rrsi_model::session::Standards;
use serde::{Deserialize, Serialize};

use crate::breakdown::total;
use crate::population::Population;
use crate::totals::{NANOS_PER_USD, Totals, ratio};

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
struct Work<'a> {
    all: Totals,
    by_capability: BTreeMap<&'a str, Totals>,
}

impl Population {
    /// Of production. An agent that has only one of a kind has no rows for it.
    pub fn variants(&self, standards: Standards<'_>) -> Vec<Variant> {
        let production = self.census(standards).all.into_iter().filter(|part| part.cohort.environment.is_none());
        let cohorts = Vec::from_iter(production.map(|part| (part.cohort, total(part.groups()))));
        let mut rows = Vec::new();
        for field in [LabelField::Model, LabelField::Release, LabelField::ConfigVersion] {
            let mut variants = HashMap::<_, Work<'_>>::default();
            let mut everyone = HashMap::<_, Totals>::default();
            for (cohort, totals) in &cohorts {
                let Some(name) = cohort.label(field) else { continue };
                let work = variants.entry((&*cohort.agent, name)).or_default();
                work.all.add(totals);
                work.by_capability.entry(&cohort.capability).or_default().add(totals);
                everyone.entry((&*cohort.agent, &*cohort.capability)).or_default().add(totals);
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
                    agent: agent.into(),
                    dimension: field.name().into(),
                    name: name.into(),
                    sessions: all.sessions as i64,
                    score: all.mean_score().map(rounded),
                    success_rate: all.succeeded / all.sessions,
                    failure_free_rate: all.failure_free / all.sessions,
                    cost_per_success_usd: all.nanos_per_success().map(|nanos| nanos.round() / NANOS_PER_USD),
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
