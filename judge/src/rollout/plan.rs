//! How long a rollout will take, from its agent's traffic. A quiet agent gets a larger canary and a later deadline.

use std::time::Duration;

use rrsi_config::{MAX_CANARY_SHARE, RolloutSettings};
use serde::{Deserialize, Serialize};

use super::compare::ALTERNATIVES;
use super::guardrails::LOWEST_QUALITY;

const USUAL_CANARY_SHARE: f64 = 0.05;
const USUAL_DEADLINE_HOURS: f64 = 72.0;
const LONGEST_DEADLINE_HOURS: f64 = 60.0 * 24.0;
/// A canary is made large enough to fill in this time.
const CANARY_DAYS: f64 = 0.5;
/// Less history than either of these cannot tell a quiet agent from a new one.
const LEAST_HISTORY_DAYS: f64 = 0.25;
const TELLING_SESSIONS: f64 = 1000.0;
/// Nine in ten harmless changes are proven within this many times the expected sessions.
const DEADLINE_FACTOR: f64 = 2.0;

/// An agent's recent production sessions, within the scope of the change.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct Traffic {
    pub sessions: f64,
    /// Since the oldest of them.
    pub days: Option<f64>,
    pub scored: f64,
    pub mean_score: Option<f64>,
    pub score_variance: Option<f64>,
    pub failure_free_share: Option<f64>,
    /// Of the tool that the change is about, if it is about one.
    pub tool_calls: Option<f64>,
}

impl Traffic {
    pub fn is_telling(&self) -> bool {
        self.days >= Some(LEAST_HISTORY_DAYS) || self.sessions >= TELLING_SESSIONS
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Plan {
    pub canary_share: f64,
    pub deadline_hours: f64,
    /// This and the next are `None` with too little history to tell.
    pub sessions_per_day: Option<f64>,
    /// For a change that leaves quality as it is. One that raises it is proven sooner.
    pub expected_days: Option<f64>,
}

impl Plan {
    pub fn new(traffic: &Traffic, settings: &RolloutSettings) -> Self {
        // No more sessions can have reached a tool than it has calls.
        let reached_share = traffic.tool_calls.map_or(1.0, |calls| (calls / traffic.sessions).min(1.0));
        let sessions_per_day =
            traffic.days.filter(|_| traffic.is_telling()).map(|days| traffic.sessions / days.max(1e-3));
        let canary_sessions = f64::from(settings.canary_sessions);
        let to_fill_canary = sessions_per_day.map_or(0.0, |per_day| canary_sessions / (CANARY_DAYS * per_day));
        let fitted_share = ((100.0 * to_fill_canary).ceil() / 100.0).clamp(USUAL_CANARY_SHARE, MAX_CANARY_SHARE);
        let canary_share = settings.canary_share.map_or(fitted_share, f64::from);

        // Wald's test of a change with no effect ends when the variance of the difference is δ² / (2 ln(1/α)).
        let to_prove = |mean: f64, variance: f64| {
            let margin = settings.max_fall.0 * mean.max(LOWEST_QUALITY);
            8.0 * variance * -(settings.alpha.0 * ALTERNATIVES[0].1).ln() / margin.powi(2)
        };
        let of_score = traffic
            .mean_score
            .zip(traffic.score_variance)
            .map(|(mean, variance)| to_prove(mean, variance) * traffic.sessions / traffic.scored);
        let of_failures = traffic.failure_free_share.map(|share| to_prove(share, share * (1.0 - share)));
        let noisiest = of_score.into_iter().chain(of_failures).fold(0.0, f64::max) * reached_share;
        let fewest = 4.0 * f64::from(settings.min_sessions.get()) / reached_share;
        let sessions = noisiest.max(fewest) + canary_sessions / canary_share;
        let expected_days =
            sessions_per_day.map(|per_day| (100.0 * sessions / per_day).ceil() / 100.0).filter(|days| days.is_finite());

        let fitted_hours = (DEADLINE_FACTOR * 24.0 * expected_days.unwrap_or(0.0))
            .ceil()
            .clamp(USUAL_DEADLINE_HOURS, LONGEST_DEADLINE_HOURS);
        Self {
            canary_share,
            deadline_hours: settings.deadline_hours.map_or(fitted_hours, f64::from),
            sessions_per_day: sessions_per_day.map(f64::round),
            expected_days,
        }
    }

    /// For an agent of which nothing is known.
    pub fn usual(settings: &RolloutSettings) -> Self {
        Self::new(&Traffic::default(), settings)
    }

    pub fn deadline(&self) -> Duration {
        Duration::from_secs_f64(3600.0 * self.deadline_hours)
    }

    /// For its proposer.
    pub fn describe(&self) -> Option<String> {
        let (per_day, days) = self.sessions_per_day.zip(self.expected_days)?;
        let time = |days: f64| if days < 1.0 { format!("{:.1} hours", 24.0 * days) } else { format!("{days:.1} days") };
        Some(format!(
            "at {per_day} sessions a day, its rollout takes about {} if quality stays as it is, and less if that rises; the deadline is {}",
            time(days),
            time(self.deadline_hours / 24.0)
        ))
    }
}
