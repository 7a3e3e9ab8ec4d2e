//! A change on its way to agents: who gets it, what their sessions show, and what follows.
//!
//! The dataflow's [`Enrolment`] turns sessions into arm panes, [`Evidence`] sums those, and [`Rollout::weigh`] turns that
//! into a [`Call`]. All three are pure, so a simulation runs the code that production does.

mod compare;
mod enrolment;
mod evidence;
mod guardrails;
mod judge;
mod misfit;
mod plan;
mod sample;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

pub use self::compare::{Comparison, Measure};
pub use self::enrolment::{Enrolment, Observation, Trials};
pub use self::evidence::Evidence;
pub use self::guardrails::Harm;
pub use self::judge::Call;
pub use self::plan::{Plan, Traffic};
pub use self::sample::Moments;
use crate::config::{ConfigVersion, RolloutSettings, Scope};
use crate::decision::Outcome;
use crate::named_enum;
use crate::pane::arms::Arm;
use crate::query::Snapshot;
use crate::suggestion::{Candidate, Metric};
use crate::time::Time;

/// A split that keeps lapsing must not grow without end. Sessions of an older stretch have long settled.
const MAX_STRETCHES: usize = 32;
const EVEN_SHARE: f64 = 0.5;

named_enum! {
    pub enum RolloutStatus {
        Waiting = "waiting",
        Running = "running",
        Promoted = "promoted",
        RolledBack = "rolled_back",
        Expired = "expired",
    }
}

named_enum! {
    pub enum Phase {
        /// For its turn, the anchors or the regression suite.
        Waiting = "waiting",
        Canary = "canary",
        Even = "even",
        /// Promoted, and still compared with the control arm that it beat.
        Watch = "watch",
        /// Promoted, but the watch saw harm, so half of the sessions get the config before it again.
        Recheck = "recheck",
        Kept = "kept",
        RolledBack = "rolled_back",
        /// The deadline came first, or it was not worth waiting for.
        Undecided = "undecided",
        /// Ended by something that says nothing about the change.
        Cancelled = "cancelled",
    }
}

impl Phase {
    pub fn status(self) -> RolloutStatus {
        match self {
            Self::Waiting => RolloutStatus::Waiting,
            Self::Canary | Self::Even => RolloutStatus::Running,
            Self::Watch | Self::Recheck | Self::Kept => RolloutStatus::Promoted,
            Self::RolledBack => RolloutStatus::RolledBack,
            Self::Undecided | Self::Cancelled => RolloutStatus::Expired,
        }
    }

    pub fn is_running(self) -> bool {
        self.status() == RolloutStatus::Running
    }

    pub fn is_open(self) -> bool {
        self <= Self::Recheck
    }

    /// Whether sessions get two versions, under a lease.
    pub fn has_split(self) -> bool {
        self.is_running() || self == Self::Recheck
    }

    pub fn is_promoted(self) -> bool {
        self.status() == RolloutStatus::Promoted
    }

    pub fn has_failed(self) -> bool {
        matches!(self, Self::RolledBack | Self::Undecided)
    }
}

/// Which sessions get the new version. A wider split keeps all those of a narrower one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Split {
    seed: u64,
    pub share: f64,
}

impl Split {
    /// From 0 up to 1. The hash is stable across builds, so a session keeps its arm over an upgrade.
    pub fn place_of(self, session_id: &str) -> f64 {
        (xxh3_64_with_seed(session_id.as_bytes(), self.seed) >> 11) as f64 / (1u64 << 53) as f64
    }

    pub fn tries(self, session_id: &str) -> bool {
        self.place_of(session_id) < self.share
    }
}

/// A time in which one share of the sessions got the new version, without a break.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stretch {
    pub since: Time,
    /// When its lease lapsed, if it did.
    pub until: Option<Time>,
    pub share: f64,
    /// A stretch that resumes another has the same.
    pub stratum: u32,
}

impl Stretch {
    fn arm_at(&self, place: f64) -> Arm {
        if place < self.share { Arm::Trial } else { Arm::Control }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ArmCount {
    pub sessions: u64,
    /// Their ids belong here, but their `config_version` is absent, mixed or another.
    pub left_out: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arms {
    pub control: ArmCount,
    pub trial: ArmCount,
}

impl Arms {
    pub fn sessions(&self) -> u64 {
        self.control.sessions + self.trial.sessions
    }

    pub fn left_out(&self) -> u64 {
        self.control.left_out + self.trial.left_out
    }
}

/// The sessions that were last weighed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Weighed {
    pub overall: Arms,
}

/// The journal keeps each state as JSON for ever, so a field that is added needs a default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rollout {
    pub suggestion_id: String,
    pub agent: String,
    pub target_module: String,
    pub verification: Metric,
    pub base_version: String,
    pub version: String,
    pub phase: Phase,
    /// Of sessions, that get `version`.
    pub share: f64,
    pub reason: String,
    /// The person who put it in this phase.
    pub by: Option<String>,
    pub created_at: Time,
    pub started_at: Option<Time>,
    pub ended_at: Option<Time>,
    /// An anchor or a broken suite is in the way, and is not asked again before this.
    pub retry_at: Option<Time>,
    /// The agent's sessions had scores before, so it is not judged without them.
    pub expects_scores: bool,
    /// A boundary rule covers the agent, so violations are a guardrail even before there is one.
    #[serde(default)]
    pub has_boundary: bool,
    #[serde(default)]
    pub scope: Scope,
    /// From its start.
    pub plan: Option<Plan>,
    /// No earlier commit has any of its arm panes.
    #[serde(default)]
    pub after_commit: i64,
    #[serde(default)]
    pub stretches: Vec<Stretch>,
    /// The arms are compared from this one on.
    #[serde(default)]
    pub first_stratum: u32,
    /// What the watch last saw, and when.
    pub suspicion: Option<Harm>,
    pub reopened_at: Option<Time>,
    pub evidence: Weighed,
    pub comparisons: Vec<Comparison>,
    /// For the next step, if the estimates hold. `None` if no number would do.
    pub sessions_needed: Option<u64>,
}

impl Rollout {
    pub fn waiting(candidate: &Candidate, version: &ConfigVersion, created_at: Time) -> Self {
        let suggestion = &candidate.suggestion;
        Self {
            suggestion_id: candidate.id.clone(),
            agent: suggestion.agent.clone(),
            target_module: suggestion.target_module.clone(),
            // Only with `schema` switched off can it be anything else.
            verification: Metric::from_name(&suggestion.verification).unwrap_or(Metric::Score),
            base_version: candidate.base_version.clone().unwrap_or_default(),
            version: version.version.clone(),
            phase: Phase::Waiting,
            share: 0.0,
            reason: "not started".into(),
            by: None,
            created_at,
            started_at: None,
            ended_at: None,
            retry_at: None,
            expects_scores: false,
            has_boundary: false,
            scope: suggestion.scope.clone(),
            plan: candidate.plan,
            after_commit: 0,
            stretches: Vec::new(),
            first_stratum: 0,
            suspicion: None,
            reopened_at: None,
            evidence: Weighed::default(),
            comparisons: Vec::new(),
            sessions_needed: None,
        }
    }

    pub fn split(&self) -> Split {
        Split { seed: xxh3_64(format!("{} {}", self.suggestion_id, self.version).as_bytes()), share: self.share }
    }

    pub fn start(&mut self, decision: Outcome, plan: Plan, at: Snapshot) {
        (self.started_at, self.after_commit, self.plan) = (Some(at.wall_now), at.commit, Some(plan));
        match decision {
            Outcome::Approve => self.widen(at.wall_now),
            _ => self.begin_split(Phase::Canary, plan.canary_share, at.wall_now),
        }
    }

    /// How long it may wait to start, and how long it may run. A setting that is given holds at once.
    pub fn deadline(&self, settings: &RolloutSettings) -> Duration {
        self.plan.filter(|_| settings.deadline_hours.is_none()).unwrap_or_else(|| Plan::usual(settings)).deadline()
    }

    /// The canary's sessions still count.
    pub fn widen(&mut self, now: Time) {
        self.begin_split(Phase::Even, EVEN_SHARE, now);
    }

    fn begin_split(&mut self, phase: Phase, share: f64, now: Time) {
        (self.phase, self.share, self.retry_at, self.sessions_needed) = (phase, share, None, None);
        self.reason = format!("{}% of sessions get the new config", (1e4 * share).round() / 100.0);
        self.begin_stretch(now);
    }

    fn begin_stretch(&mut self, since: Time) {
        let stratum = self.stretches.last().map_or(0, |last| last.stratum + u32::from(last.share != self.share));
        self.stretches.push(Stretch { since, until: None, share: self.share, stratum });
        if self.stretches.len() > MAX_STRETCHES {
            // The first says when the rollout began.
            self.stretches.remove(1);
        }
    }

    /// Every session had the promoted config from the end of the lease until now, so those are passed over.
    pub fn resume(&mut self, lease_ended: Option<Time>, now: Time) {
        if let Some(last) = self.stretches.last_mut() {
            last.until = Some(lease_ended.unwrap_or(last.since));
        }
        self.begin_stretch(now);
    }

    pub fn promote(&mut self, reason: String, now: Time) {
        self.end(Phase::Watch, reason, now);
        self.share = 1.0;
        self.begin_stretch(now);
    }

    /// Only sessions from now on are compared, so that both arms meet the same hours.
    pub fn reopen(&mut self, suspicion: Harm, now: Time) {
        self.begin_split(Phase::Recheck, EVEN_SHARE, now);
        self.first_stratum = self.stretches.last().map_or(0, |stretch| stretch.stratum);
        self.reason = format!("the split is open again, because since its promotion it is worse{suspicion}");
        (self.suspicion, self.reopened_at) = (Some(suspicion), Some(now));
        (self.evidence, self.comparisons) = Default::default();
    }

    /// Goes back to the watch, which now compares with the control arm of the recheck.
    pub fn clear(&mut self, finding: &str, now: Time) {
        (self.phase, self.share) = (Phase::Watch, 1.0);
        self.reason = format!("kept after a recheck: {finding}");
        self.begin_stretch(now);
    }

    pub fn end(&mut self, phase: Phase, reason: String, now: Time) {
        (self.phase, self.reason, self.ended_at) = (phase, reason, Some(now));
        (self.share, self.by, self.retry_at, self.sessions_needed) = (0.0, None, None, None);
    }

    /// Ends the watch, and leaves the record of the promotion as it is.
    pub fn keep(&mut self) {
        (self.phase, self.share) = (Phase::Kept, 1.0);
    }
}

#[cfg(test)]
mod tests;
