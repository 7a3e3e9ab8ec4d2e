//! A change on its way to agents: who gets it, what their sessions show, and what follows.
//!
//! [`Gathering`] turns records into [`Evidence`], and [`Rollout::weigh`] turns that into a
//! [`Call`]. Both are pure, so a simulation runs the code that production does.

mod compare;
mod evidence;
mod gathering;
mod judge;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

pub use self::compare::Comparison;
pub use self::evidence::{Arm, Arms, Evidence, Measure, Moments};
pub use self::gathering::{Gathering, Observation, Settled};
pub use self::judge::Call;
use crate::config::{ConfigVersion, RolloutSettings};
use crate::decision::Outcome;
use crate::named_enum;
use crate::query::Snapshot;
use crate::suggestion::{Candidate, Metric};
use crate::time::Time;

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
            Self::Watch | Self::Kept => RolloutStatus::Promoted,
            Self::RolledBack => RolloutStatus::RolledBack,
            Self::Undecided | Self::Cancelled => RolloutStatus::Expired,
        }
    }

    pub fn is_running(self) -> bool {
        self.status() == RolloutStatus::Running
    }

    pub fn is_open(self) -> bool {
        self <= Self::Watch
    }

    pub fn has_failed(self) -> bool {
        matches!(self, Self::RolledBack | Self::Undecided)
    }
}

/// Which sessions get the new version. A wider split keeps all those of a narrower one.
#[derive(Clone, Copy, Debug, PartialEq)]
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

/// The sessions that began after one moment, under one unbroken split.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stretch {
    pub since: Time,
    pub after_commit: i64,
}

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
    pub stretch: Stretch,
    /// What this phase had shown before `stretch`.
    pub earlier: Evidence,
    /// `earlier` and `stretch` together.
    pub evidence: Evidence,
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
            stretch: Stretch::default(),
            earlier: Evidence::default(),
            evidence: Evidence::default(),
            comparisons: Vec::new(),
            sessions_needed: None,
        }
    }

    pub fn split(&self) -> Split {
        Split { seed: xxh3_64(format!("{} {}", self.suggestion_id, self.version).as_bytes()), share: self.share }
    }

    pub fn start(&mut self, decision: Outcome, settings: &RolloutSettings, at: Snapshot) {
        self.started_at = Some(at.wall_now);
        match decision {
            Outcome::Approve => self.widen(at),
            _ => self.begin_split(Phase::Canary, settings.canary_share.0, at),
        }
    }

    pub fn widen(&mut self, at: Snapshot) {
        self.begin_split(Phase::Even, EVEN_SHARE, at);
    }

    /// Arms are comparable only under one split, so the evidence starts afresh.
    fn begin_split(&mut self, phase: Phase, share: f64, at: Snapshot) {
        (self.phase, self.share, self.retry_at, self.sessions_needed) = (phase, share, None, None);
        (self.evidence, self.comparisons) = Default::default();
        self.reason = format!("{}% of sessions get the new config", (1e4 * share).round() / 100.0);
        self.begin_stretch(at);
    }

    /// Keeps what has been shown, and from now on reads only newer sessions.
    /// In the watch only the control arm is kept, so that good hours cannot hide a bad one.
    pub fn begin_stretch(&mut self, at: Snapshot) {
        self.earlier = if self.phase == Phase::Watch { self.evidence.control_only() } else { self.evidence.clone() };
        self.stretch = Stretch { since: at.wall_now, after_commit: at.commit };
    }

    pub fn promote(&mut self, reason: String, at: Snapshot) {
        self.end(Phase::Watch, reason, at.wall_now);
        self.share = 1.0;
        self.begin_stretch(at);
    }

    pub fn end(&mut self, phase: Phase, reason: String, now: Time) {
        (self.phase, self.reason, self.ended_at) = (phase, reason, Some(now));
        (self.share, self.by, self.retry_at, self.sessions_needed) = (0.0, None, None, None);
    }

    /// Ends the watch, and leaves the record of the promotion as it is.
    pub fn keep(&mut self) {
        self.phase = Phase::Kept;
    }
}

#[cfg(test)]
mod tests;
