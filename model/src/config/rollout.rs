//! How a change is proven: `rollout` in `regularization.yaml`, and `suite` in `harness_config.yaml`.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use super::harness::positive;
use super::{Share, UpTo, section};

type Hours = UpTo<10_000>;

fn length(hours: Hours) -> Duration {
    Duration::from_secs_f64(hours.0 * 3600.0)
}

section! {
    #[derive(Copy)]
    RolloutSettings {
        /// A session is judged once it has been quiet for this long,
        settle_seconds: u32 = 300,
        /// or has gone on for this long.
        max_session_seconds: u32 = 3600,
        check_seconds: NonZeroU32 = positive(10),
        lease_seconds: Option<NonZeroU32> = None,
        deadline_hours: Hours = UpTo(72.0),
        /// From this age on, a rollout ends once it is proven to mend under `worthwhile_share` of its failures.
        give_up_hours: Hours = UpTo(2.0),
        worthwhile_share: Share = UpTo(0.15),
        watch_hours: Hours = UpTo(24.0),
        canary_share: Share = UpTo(0.05),
        canary_sessions: u32 = 200,
        min_sessions: NonZeroU32 = positive(100),
        min_capability_sessions: NonZeroU32 = positive(30),
        alpha: Share = UpTo(0.05),
        max_fall: Share = UpTo(0.02),
        max_growth: UpTo<1000> = UpTo(0.10),
        growth_per_point: UpTo<1000> = UpTo(0.05),
    }
}

impl RolloutSettings {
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

    pub fn deadline(&self) -> Duration {
        length(self.deadline_hours)
    }

    pub fn give_up(&self) -> Duration {
        length(self.give_up_hours)
    }

    pub fn watch(&self) -> Duration {
        length(self.watch_hours)
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let within = |share: Share, max| share.0 > 0.0 && share.0 <= max;
        if !within(self.canary_share, 0.25) {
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
        let (min, max) = (self.min_cases.get(), self.max_cases.get());
        min + (f64::from(max - min) * share_of_traffic.clamp(0.0, 1.0)).round() as u32
    }

    pub(super) fn check(&self) -> Result<(), String> {
        if self.command.is_empty() == self.url.is_none() {
            Err("`suite` needs either `command` or `url`".into())
        } else if self.min_cases > self.max_cases {
            Err("suite.min_cases is above max_cases".into())
        } else {
            Ok(())
        }
    }
}
