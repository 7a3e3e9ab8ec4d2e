//! The metrics of the agents, from the live views.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rrsi_config::{Config, MODEL};
use rrsi_judge::drift::DriftStatus;
use rrsi_model::pane::Additive;
use rrsi_model::pane::calls::CallKey;
use rrsi_model::pane::ledger::Spend;
use rrsi_model::pane::window::Period;
use rrsi_model::record::{FailureClass, StepKind};
use rrsi_model::time::{DAY, Time};
use rrsi_operators::call_totals::BOUNDS_MS;
use rrsi_operators::live::Live;
use rrsi_operators::totals::MAX_KEYS;

use super::page::Page;

/// Tools and models have the same metrics, each under its own name.
const CALLEES: [StepKind; 2] = [StepKind::Tool, StepKind::Model];

fn labels_of(key: &CallKey) -> [(&str, &str); 2] {
    [("agent", &key.agent), (key.kind().name(), key.callee())]
}

pub fn calls(page: &mut Page, live: &Live, config: &Config) {
    let mut totals = BTreeMap::from_iter(live.call_totals.lock().clone());
    for (agent, declared) in &config.tasks.agents {
        for tool in declared.tools.keys() {
            totals.entry(CallKey { agent: agent.into(), tool: Some(tool.into()), model: None }).or_default();
        }
        let models =
            declared.parameters.get(MODEL).into_iter().flat_map(|model| model.choices.iter().chain([&model.default]));
        for model in models.filter_map(|model| model.as_str()) {
            totals.entry(CallKey { agent: agent.into(), tool: None, model: Some(model.into()) }).or_default();
        }
    }
    for kind in CALLEES {
        let totals = || totals.iter().filter(|(key, _)| key.kind() == kind);
        let name = format!("{kind}_calls");
        let help = format!("Calls of {kind}s, by failure class.");
        let calls = page.counter(&name, &help);
        for (key, totals) in totals() {
            for (class, count) in
                FailureClass::ALL.iter().zip(totals.by_class).filter(|(class, _)| class.occurs_in(kind))
            {
                calls.add(&[&labels_of(key)[..], &[("failure_class", class.name())]].concat(), count as f64);
            }
        }
        let name = format!("{kind}_call_duration_seconds");
        let help = format!("How long {kind} calls took, to within 1%.");
        let durations = page.histogram(&name, &help);
        for (key, totals) in totals() {
            let bounds = BOUNDS_MS.iter().map(|bound| bound / 1000.0).chain([f64::INFINITY]);
            let buckets = bounds.zip(totals.by_duration.map(i64::cast_unsigned)).collect();
            durations.set_histogram(&labels_of(key), totals.milliseconds / 1000.0, buckets);
        }
    }
}

pub fn latency(page: &mut Page, live: &Live) {
    let recent = |((key, period), health): (&(CallKey, Period), &_)| {
        (*period == Period::FiveMinutes).then(|| (key.clone(), *health))
    };
    let mut rows: Vec<(_, rrsi_model::pane::calls::Health)> =
        live.health().iter().filter_map(|(key, health)| recent((key, health))).collect();
    rows.sort_by_key(|(key, health)| (Reverse(health.steps), key.clone()));
    for kind in CALLEES {
        let name = format!("{kind}_latency_seconds");
        let help = format!("Percentiles of the duration of {kind} calls in the last five minutes.");
        let latency = page.gauge(&name, &help);
        for (key, health) in rows.iter().filter(|(key, _)| key.kind() == kind).take(MAX_KEYS) {
            for (percentile, ms) in [("50", health.p50_ms), ("95", health.p95_ms), ("99", health.p99_ms)] {
                ms.into_iter().for_each(|ms| {
                    latency.add(&[&labels_of(key)[..], &[("percentile", percentile)]].concat(), ms / 1000.0)
                });
            }
        }
    }
}

pub fn cost(page: &mut Page, live: &Live, now: Time) {
    let mut sums = BTreeMap::<_, [Spend; 2]>::new();
    for ((day, key), spend) in live.cost_ledger.read().iter() {
        let periods = sums.entry((key.agent.clone(), key.model.clone().unwrap_or_default())).or_default();
        for sum in &mut periods[usize::from(*day != now.floor(DAY))..] {
            sum.usage.add(&spend.usage);
            *sum.cost.get_or_insert_default() += spend.cost.unwrap_or_default();
            sum.unpriced_steps += spend.unpriced_steps;
        }
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_by_key(|(_, [_, month])| Reverse((month.cost, month.usage.steps)));
    let rows = || {
        sums.iter().enumerate().flat_map(|(rank, ((agent, model), periods))| {
            let [agent, model] = [agent, model].map(|label| if rank < MAX_KEYS { label.as_str() } else { "other" });
            ["day", "month"]
                .into_iter()
                .zip(periods)
                .map(move |(period, spend)| ([("agent", agent), ("model", model), ("period", period)], spend))
        })
    };
    let cost = page.gauge("cost_dollars", "What priced steps have cost in this UTC day or month.");
    rows().for_each(|(labels, spend)| cost.add(&labels, spend.cost.unwrap_or_default().dollars()));
    let unpriced = page.gauge("unpriced_steps", "Steps with tokens and no price in this UTC day or month.");
    rows().for_each(|(labels, spend)| unpriced.add(&labels, spend.unpriced_steps as f64));
    let tokens = page.gauge("tokens", "Tokens in this UTC day or month. Input leaves out the cached ones.");
    for (labels, spend) in rows() {
        for (kind, count) in
            ["input", "cache_read", "cache_write", "output"].into_iter().zip(spend.usage.billed_tokens())
        {
            tokens.add(&[&labels[..], &[("kind", kind)]].concat(), count as f64);
        }
    }
}

pub fn drift(page: &mut Page, live: &Live) {
    let mut rows = Vec::from_iter(live.drift.read().clone());
    rows.sort_by_key(|(key, drift)| (Reverse((drift.status, drift.sessions)), key.clone()));
    rows.truncate(MAX_KEYS);
    let mut show = |name, help, value: fn(&rrsi_judge::drift::Drift) -> Option<f64>| {
        let gauge = page.gauge(name, help);
        for (key, value) in rows.iter().filter_map(|(key, drift)| Some((key, value(drift)?))) {
            gauge.add(&[("agent", &key.agent), ("capability", &key.capability)], value);
        }
    };
    show("score_baseline", "The mean session score that a capability is held to.", |drift| drift.baseline);
    show("score_recent", "Its recent mean session score.", |drift| drift.recent);
    show("drifting", "1 if the recent score has fallen below the baseline.", |drift| {
        Some((drift.status == DriftStatus::Drifting).into())
    });
}
