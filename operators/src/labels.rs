//! Bounds the keys of the live views. Past the limit, a new key's panes count under `other`.
//! History is written from the panes as they were, so SQL has every label.
//!
//! All workers share one list of keys, so a key's panes go wholly one way or the other.

use std::cmp::Reverse;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use rrsi_model::Label;
use rrsi_model::config::Config;
use rrsi_model::pane::calls::{CallKey, Calls};
use rrsi_model::pane::ledger::{Bill, LedgerKey};
use rrsi_model::pane::scores::{ScoreKey, Scores};
use rrsi_model::pane::window::Period;
use rrsi_model::pane::{Additive, CallPane, LedgerPane, Pane, PaneSums, ScorePane};
use rrsi_model::time::Time;

const OTHER: &str = "other";
const SWEEP_EVERY: Duration = Duration::from_hours(1);

struct Admitted<K> {
    /// With the start of each one's newest pane.
    keys: HashMap<K, Time>,
    swept_at: Time,
}

impl<K> Default for Admitted<K> {
    fn default() -> Self {
        Self { keys: HashMap::default(), swept_at: Time(0) }
    }
}

/// What differs between the views.
struct Rules<V, Overflow> {
    steps: fn(&V) -> i64,
    /// Where the view starts at this clock. A key with nothing newer gives up its place.
    horizon: fn(Time) -> Time,
    overflow: Overflow,
}

impl<K: Clone + Hash + Eq> Admitted<K> {
    fn cap<V: Additive>(
        &mut self,
        panes: &[Pane<K, V>],
        limit: usize,
        rules: Rules<V, impl Fn(&K) -> K>,
    ) -> Vec<Pane<K, V>> {
        let (mut new, mut clock) = (HashMap::<&K, (i64, Time)>::default(), Time(0));
        for Pane { key, start, value } in panes {
            clock = clock.max(*start);
            if let Some(newest) = self.keys.get_mut(key) {
                *newest = (*newest).max(*start);
            } else {
                let (steps, newest) = new.entry(key).or_insert((0, *start));
                (*steps, *newest) = (*steps + (rules.steps)(value), (*newest).max(*start));
            }
        }
        if self.keys.len() + new.len() > limit && clock >= self.swept_at + SWEEP_EVERY {
            self.keys.retain(|_, newest| *newest >= (rules.horizon)(clock));
            self.swept_at = clock;
        }
        let (room, mut new) = (limit.saturating_sub(self.keys.len()), Vec::from_iter(new));
        let all_fit = new.len() <= room;
        if !all_fit && room > 0 {
            new.select_nth_unstable_by_key(room, |(_, (steps, _))| Reverse(*steps));
        }
        self.keys.extend(new.into_iter().take(room).map(|(key, (_, newest))| (key.clone(), newest)));
        if all_fit {
            return panes.to_vec();
        }

        let mut sums = PaneSums::<K, V>::default();
        for Pane { key, start, value } in panes {
            sums.at(if self.keys.contains_key(key) { key.clone() } else { (rules.overflow)(key) }, *start).add(value);
        }
        sums.into_panes()
    }
}

pub struct Labels {
    config: Arc<Config>,
    calls: Mutex<Admitted<CallKey>>,
    ledger: Mutex<Admitted<LedgerKey>>,
    scores: Mutex<Admitted<ScoreKey>>,
}

fn kept_if(is_kept: bool, label: &Label) -> Label {
    if is_kept { label.clone() } else { OTHER.into() }
}

/// What the config names is bounded by it, and so is never replaced.
impl Labels {
    pub fn new(config: Arc<Config>) -> Self {
        let (calls, ledger, scores) = Default::default();
        Self { config, calls, ledger, scores }
    }

    pub fn calls(&self, panes: &[CallPane]) -> Vec<CallPane> {
        let overflow = |CallKey { agent, tool }: &CallKey| CallKey {
            agent: self.agent(agent),
            tool: tool.as_ref().map(|tool| kept_if(self.config.tasks.tool(agent, tool).is_some(), tool)),
        };
        let rules = Rules {
            steps: |calls: &Calls| calls.entries().iter().map(|(_, steps)| steps).sum(),
            horizon: |clock| Period::Day.range(clock).since,
            overflow,
        };
        self.calls.lock().cap(panes, self.config.harness.memory.live_keys, rules)
    }

    /// A model or tool with a price keeps its name, so the total cost stays exact.
    pub fn ledger(&self, panes: &[LedgerPane]) -> Vec<LedgerPane> {
        let prices = &self.config.prices;
        let overflow = |LedgerKey { agent, tenant, model, tool }: &LedgerKey| LedgerKey {
            agent: self.agent(agent),
            tenant: tenant.as_ref().map(|_| OTHER.into()),
            model: model.as_ref().map(|model| kept_if(prices.models.contains_key(model.as_str()), model)),
            tool: tool.as_ref().map(|tool| kept_if(prices.tools.contains_key(tool.as_str()), tool)),
        };
        let rules = Rules {
            steps: |bill: &Bill| bill.entries().iter().map(|(_, usage)| usage.steps).sum(),
            horizon: |clock| clock.month().0,
            overflow,
        };
        self.ledger.lock().cap(panes, self.config.harness.memory.live_keys, rules)
    }

    /// No key gives up its place, because a revised score must be taken back from where it was added.
    pub fn scores(&self, panes: &[ScorePane]) -> Vec<ScorePane> {
        let overflow = |ScoreKey { agent, capability }: &ScoreKey| {
            let declared = self.config.tasks.agents.get(agent.as_str());
            let is_declared = declared.is_some_and(|declared| declared.capabilities.contains_key(capability.as_str()));
            ScoreKey { agent: self.agent(agent), capability: kept_if(is_declared, capability) }
        };
        let rules = Rules { steps: |scores: &Scores| scores.sessions, horizon: |_| Time(i64::MIN), overflow };
        self.scores.lock().cap(panes, self.config.harness.memory.live_keys, rules)
    }

    fn agent(&self, agent: &Label) -> Label {
        kept_if(self.config.tasks.agents.contains_key(agent.as_str()), agent)
    }
}
