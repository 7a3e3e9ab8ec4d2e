//! A change on its way to agents: who gets it, what their sessions show, and what follows.
//!
//! The dataflow's [`Enrolment`] turns sessions into arm panes, [`Evidence`] sums those, and [`Rollout::weigh`] turns that
//! into a [`Judgement`]. All three are pure, so a simulation runs the code that production does.

mod compare;
mod enrolment;
mod evidence;
mod guardrails;
mod judge;
mod measure;
mod plan;
mod ratio_mismatch;
mod sample;

use std::time::Duration;

use rrsi_config::{Metric, RolloutSettings, Scope};
use rrsi_model::named_enum;
use rrsi_model::pane::arms::Arm;
use rrsi_model::time::Time;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

pub use self::compare::Comparison;
pub use self::enrolment::{Enrolment, Trials};
pub use self::evidence::Evidence;
pub use self::guardrails::Harm;
pub use self::judge::Judgement;
pub use self::measure::{Measure, OwnMetric};
pub use self::plan::{Plan, Traffic};
pub use self::sample::Moments;

/// A split that keeps lapsing must not grow without end. Sessions of an older window have long settled.
const MAX_WINDOWS: usize = 32;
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
pub struct EvaluationWindow {
    pub since: Time,
    /// When its lease lapsed, if it did.
    pub until: Option<Time>,
    pub share: f64,
    /// A window that resumes another has the same.
    pub stratum: u32,
}

impl EvaluationWindow {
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
    /// The name of the measure that must improve, or `no_worse`.
    pub verification: String,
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
    pub windows: Vec<EvaluationWindow>,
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
    pub fn waiting(suggestion_id: String, agent: String, target_module: String, created_at: Time) -> Self {
        Self {
            suggestion_id,
            agent,
            target_module,
            verification: Metric::Score.to_string(),
            base_version: String::new(),
            version: String::new(),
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
            scope: Scope::default(),
            plan: None,
            after_commit: 0,
            windows: Vec::new(),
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

    /// `after_commit` is the last commit at this time.
    pub fn start(&mut self, is_canary: bool, plan: Plan, after_commit: i64, now: Time) {
        self.started_at = Some(now);
        self.after_commit = after_commit;
        self.plan = Some(plan);
        if is_canary { self.begin_split(Phase::Canary, plan.canary_share, now) } else { self.widen(now) }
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
        self.phase = phase;
        self.share = share;
        self.retry_at = None;
        self.sessions_needed = None;
        self.reason = format!("{}% of sessions get the new config", (1e4 * share).round() / 100.0);
        self.begin_window(now);
    }

    fn begin_window(&mut self, since: Time) {
        let stratum = self.windows.last().map_or(0, |last| last.stratum + u32::from(last.share != self.share));
        self.windows.push(EvaluationWindow { since, until: None, share: self.share, stratum });
        if self.windows.len() > MAX_WINDOWS {
            // The first says when the rollout began.
            self.windows.remove(1);
        }
    }

    /// Every session had the promoted config from the end of the lease until now, so those are passed over.
    pub fn resume(&mut self, lease_ended: Option<Time>, now: Time) {
        if let Some(last) = self.windows.last_mut() {
            last.until = Some(lease_ended.unwrap_or(last.since));
        }
        self.begin_window(now);
    }

    pub fn promote(&mut self, reason: String, now: Time) {
        self.end(Phase::Watch, reason, now);
        self.share = 1.0;
        self.begin_window(now);
    }

    /// Only sessions from now on are compared, so that both arms meet the same hours.
    pub fn reopen(&mut self, suspicion: Harm, now: Time) {
        self.begin_split(Phase::Recheck, EVEN_SHARE, now);
        self.first_stratum = self.windows.last().map_or(0, |window| window.stratum);
        self.reason = format!("the split is open again, because since its promotion it is worse{suspicion}");
        self.suspicion = Some(suspicion);
        self.reopened_at = Some(now);
        self.evidence = Default::default();
        self.comparisons = Default::default();
    }

    /// Goes back to the watch, which now compares with the control arm of the recheck.
    pub fn clear(&mut self, finding: &str, now: Time) {
        self.phase = Phase::Watch;
        self.share = 1.0;
        self.reason = format!("kept after a recheck: {finding}");
        self.begin_window(now);
    }

    pub fn end(&mut self, phase: Phase, reason: String, now: Time) {
        self.phase = phase;
        self.reason = reason;
        self.ended_at = Some(now);
        self.share = 0.0;
        self.by = None;
        self.retry_at = None;
        self.sessions_needed = None;
    }

    /// Ends the watch, and leaves the record of the promotion as it is.
    pub fn keep(&mut self) {
        self.phase = Phase::Kept;
        self.share = 1.0;
    }
}

#[cfg(test)]
mod tests;
