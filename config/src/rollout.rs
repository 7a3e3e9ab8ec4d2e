//! How a change is proven: `rollout` in `regularization.yaml`, and `suite` in `harness_config.yaml`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use serde_json::{Map, Value, json};

use crate::{Share, UpTo, positive, section};

pub const MAX_CANARY_SHARE: f64 = 0.25;

type Hours = UpTo<10_000>;

fn length(hours: Hours) -> Duration {
    Duration::from_secs_f64(hours.0 * 3600.0)
}

section! {
    RolloutSettings {
        /// A session is judged once it has been quiet for this long,
        settle_seconds: u32 = 300,
        /// or has gone on for this long.
        max_session_seconds: u32 = 3600,
        check_seconds: NonZeroU32 = positive(10),
        lease_seconds: Option<NonZeroU32> = None,
        /// This and `canary_share` are fitted to the agent's traffic unless they are set.
        deadline_hours: Option<Hours> = None,
        /// From this age on, a rollout ends once it is proven to mend under `worthwhile_share` of its failures.
        give_up_hours: Hours = UpTo(2.0),
        worthwhile_share: Share = UpTo(0.15),
        watch_hours: Hours = UpTo(24.0),
        canary_share: Option<Share> = None,
        canary_sessions: u32 = 200,
        min_sessions: NonZeroU32 = positive(100),
        /// In each arm, before a capability or a tenant is tested for harm.
        min_capability_sessions: NonZeroU32 = positive(30),
        alpha: Share = UpTo(0.05),
        max_fall: Share = UpTo(0.02),
        max_growth: UpTo<1000> = UpTo(0.10),
        growth_per_point: UpTo<1000> = UpTo(0.05),
        /// In the share of sessions that break a boundary rule.
        max_violation_rise: Share = UpTo(0.005),
        /// Any of the keys above, for one agent.
        agents: BTreeMap<String, Map<String, Value>> = BTreeMap::new(),
    }
}

impl RolloutSettings {
    pub fn of_agent(&self, agent: &str) -> Cow<'_, Self> {
        let own = self.agents.get(agent).map(|keys| self.with(keys).expect("the config has been checked"));
        own.map_or(Cow::Borrowed(self), Cow::Owned)
    }

    fn with(&self, keys: &Map<String, Value>) -> Result<Self, String> {
        if keys.contains_key("agents") {
            return Err("`agents` cannot be set for one agent".into());
        }
        let mut all = json!(Self { agents: BTreeMap::new(), ..*self });
        keys.iter().filter(|(_, value)| !value.is_null()).for_each(|(key, value)| all[key] = value.clone());
        serde_json::from_value(all).map_err(|error| error.to_string())
    }

    /// How often the agent that is checked most often is.
    pub fn shortest_check(&self) -> Duration {
        self.agents.keys().map(|agent| self.of_agent(agent).check_every()).fold(self.check_every(), Duration::min)
    }

    pub fn settle(&self) -> Duration {
        Duration::from_secs(self.settle_seconds.into())
    }

    pub fn max_session(&self) -> Duration {
        Duration::from_secs(self.max_session_seconds.into())
    }

    pub fn check_every(&self) -> Duration {
        Duration::from_secs(self.check_seconds.get().into())
    }

    pub fn lease(&self) -> Duration {
        let usual = (6 * self.check_every()).max(Duration::from_secs(10));
        self.lease_seconds.map_or(usual, |seconds| Duration::from_secs(seconds.get().into()))
    }

    pub fn give_up(&self) -> Duration {
        length(self.give_up_hours)
    }

    pub fn watch(&self) -> Duration {
        length(self.watch_hours)
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        for (agent, keys) in &self.agents {
            self.with(keys)
                .and_then(|own| own.check())
                .map_err(|problem| format!("rollout.agents.{agent}: {problem}"))?;
        }
        let within = |share: Share, max| share.0 > 0.0 && share.0 <= max;
        if self.canary_share.is_some_and(|share| !within(share, MAX_CANARY_SHARE)) {
            Err("rollout.canary_share must be above 0 and at most 0.25".into())
        } else if !within(self.alpha, 0.5) {
            Err("rollout.alpha must be above 0 and at most 0.5".into())
        } else if self.lease() < 2 * self.check_every() {
            Err("rollout.lease_seconds must be at least twice check_seconds, or it lapses between checks".into())
        } else {
            Ok(())
        }
    }
}

section! {
    /// The user's regression suite.
    #[derive(PartialEq)]
    Suite {
        /// A program and its arguments, run in the config folder with no shell.
        command: Vec<String> = Vec::new(),
        url: Option<String> = None,
        headers: BTreeMap<String, String> = BTreeMap::new(),
        /// Empty for every agent.
        agents: Vec<String> = Vec::new(),
        /// For a change that touches next to no traffic, and for one that touches all of it.
        min_cases: NonZeroU32 = positive(50),
        max_cases: NonZeroU32 = positive(500),
        max_fall: Share = UpTo(0.02),
        timeout_seconds: NonZeroU32 = positive(1800),
    }
}

impl Suite {
    pub fn covers(&self, agent: &str) -> bool {
        self.agents.is_empty() || self.agents.iter().any(|covered| covered == agent)
    }

    pub fn sample_size(&self, share_of_traffic: f64) -> u32 {
        let min = self.min_cases.get();
        let max = self.max_cases.get();
        min + (f64::from(max - min) * share_of_traffic.clamp(0.0, 1.0)).round() as u32
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        if self.command.is_empty() == self.url.is_none() {
            Err("`suite` needs either `command` or `url`".into())
        } else if self.min_cases > self.max_cases {
            Err("suite.min_cases is above max_cases".into())
        } else {
            Ok(())
        }
    }
}
