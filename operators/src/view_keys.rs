//! What differs between the keys of the live views when there are too many of them.
//!
//! What the config names is bounded by it, and so is never replaced by `other`.

use std::hash::Hash;

use differential_dataflow::ExchangeData;
use rrsi_config::Config;
use rrsi_model::Label;
use rrsi_model::pane::calls::{CallKey, Calls};
use rrsi_model::pane::ledger::{Bill, LedgerKey};
use rrsi_model::pane::scores::{ScoreKey, Scores};
use rrsi_model::pane::window::Period;
use rrsi_model::pane::{Additive, Pane, Panes};
use rrsi_model::time::{DAY, Time};

const OTHER: &str = "other";

pub type PaneOf<K> = Pane<K, <K as ViewKey>::Value>;

pub trait ViewKey: ExchangeData + Hash + Sync {
    type Value: Additive + ExchangeData;

    fn panes(all: &Panes) -> &[PaneOf<Self>];
    fn steps(value: &Self::Value) -> i64;
    /// Where the view starts at this clock.
    fn horizon(clock: Time) -> Time;
    /// Each era has a list of keys of its own, so one that is no longer used gives up its place.
    fn era(time: Time) -> Time;
    fn overflow(&self, config: &Config) -> Self;
}

#[inline]
fn kept_if(is_kept: bool, label: &Label) -> Label {
    if is_kept { label.clone() } else { Label::const_new(OTHER) }
}

fn declared_agent(agent: &Label, config: &Config) -> Label {
    kept_if(config.tasks.agents.contains_key(agent.as_str()), agent)
}

impl ViewKey for CallKey {
    type Value = Calls;

    fn panes(all: &Panes) -> &[PaneOf<Self>] {
        &all.calls
    }

    fn steps(calls: &Calls) -> i64 {
        calls.entries().iter().map(|(_, steps)| steps).sum()
    }

    fn horizon(clock: Time) -> Time {
        Period::Day.range(clock).since
    }

    fn era(time: Time) -> Time {
        time.floor(DAY)
    }

    fn overflow(&self, config: &Config) -> Self {
        let tool = self.tool.as_ref().map(|tool| kept_if(config.tasks.tool(&self.agent, tool).is_some(), tool));
        let model = self.model.as_ref().map(|model| kept_if(config.prices.of_model(model).is_some(), model));
        Self { agent: declared_agent(&self.agent, config), tool, model }
    }
}

impl ViewKey for LedgerKey {
    type Value = Bill;

    fn panes(all: &Panes) -> &[PaneOf<Self>] {
        &all.ledger
    }

    fn steps(bill: &Bill) -> i64 {
        bill.entries().iter().map(|(_, usage)| usage.steps).sum()
    }

    fn horizon(clock: Time) -> Time {
        clock.month().0
    }

    fn era(time: Time) -> Time {
        time.month().0
    }

    /// A model or tool with a price keeps its name, so the total cost stays exact.
    fn overflow(&self, config: &Config) -> Self {
        let prices = &config.prices;
        Self {
            agent: declared_agent(&self.agent, config),
            tenant: self.tenant.as_ref().map(|tenant| kept_if(false, tenant)),
            model: self.model.as_ref().map(|model| kept_if(prices.of_model(model).is_some(), model)),
            tool: self.tool.as_ref().map(|tool| kept_if(prices.tools.contains_key(tool.as_str()), tool)),
        }
    }
}

/// There is one era, because a revised score must be taken back from where it was added.
impl ViewKey for ScoreKey {
    type Value = Scores;

    fn panes(all: &Panes) -> &[PaneOf<Self>] {
        &all.scores
    }

    fn steps(scores: &Scores) -> i64 {
        scores.sessions
    }

    fn horizon(_: Time) -> Time {
        Time(i64::MIN)
    }

    fn era(_: Time) -> Time {
        Time(0)
    }

    fn overflow(&self, config: &Config) -> Self {
        let declared = config.tasks.agents.get(self.agent.as_str());
        let is_declared = declared.is_some_and(|agent| agent.capabilities.contains_key(self.capability.as_str()));
        Self { agent: declared_agent(&self.agent, config), capability: kept_if(is_declared, &self.capability) }
    }
}
