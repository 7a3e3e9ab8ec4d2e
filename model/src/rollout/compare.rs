//! One measure in both arms, with a bound that holds however often it is looked at.
//!
//! The bound is the one-sided asymptotic confidence sequence of Waudby-Smith et al.,
//! arXiv:2103.06476.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Arms, Measure, Moments};

/// The sequence is tightest at about this many sessions.
const TUNED_FOR_SESSIONS: f64 = 5000.0;

/// The half-width, in standard errors.
pub(super) fn errors_to_prove(sessions: f64, alpha: f64) -> f64 {
    let log = -2.0 * (2.0 * alpha).ln();
    let scaled = sessions * (log + (1.0 + log).ln()) / TUNED_FOR_SESSIONS;
    (2.0 * (scaled + 1.0) / scaled * (1.0 + (scaled + 1.0).sqrt() / (2.0 * alpha)).ln()).sqrt()
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub measure: Measure,
    pub control_sessions: u64,
    pub trial_sessions: u64,
    pub control_mean: f64,
    pub trial_mean: f64,
    /// Of the difference between the means.
    pub half_width: f64,
    /// How much worse the trial mean may be, if this is a guardrail.
    pub margin: Option<f64>,
}

impl Comparison {
    /// `None` while either arm has under `min_sessions` with this measure.
    pub(super) fn of(measure: Measure, arms: &Arms, alpha: f64, min_sessions: u32) -> Option<Self> {
        Self::between(measure, arms.control.of(measure), arms.trial.of(measure), alpha, min_sessions)
    }

    pub(crate) fn between(
        measure: Measure,
        control: Moments,
        trial: Moments,
        alpha: f64,
        min_sessions: u32,
    ) -> Option<Self> {
        if control.count.min(trial.count) < min_sessions.into() {
            return None;
        }
        let both = control.plus(trial);
        let apart = control.variance() / control.count + trial.variance() / trial.count;
        // A small arm that happens not to vary must not look certain,
        let pooled = both.variance() * (control.count.recip() + trial.count.recip());
        // and neither must two: the next session of either could be the first to differ.
        let scale = if measure.is_expense() { both.mean() } else { 1.0 };
        let one_session = scale.powi(2) * (control.count.powi(-2) + trial.count.powi(-2));
        Some(Self {
            measure,
            control_sessions: control.count as u64,
            trial_sessions: trial.count as u64,
            control_mean: control.mean(),
            trial_mean: trial.mean(),
            half_width: apart.max(pooled).max(one_session).sqrt() * errors_to_prove(both.count, alpha),
            margin: None,
        })
    }

    /// Above zero if the trial arm is better.
    pub fn gain(&self) -> f64 {
        let rise = self.trial_mean - self.control_mean;
        if self.measure.is_quality() { rise } else { -rise }
    }

    pub(super) fn least_gain(&self) -> f64 {
        self.gain() - self.half_width
    }

    pub(crate) fn most_gain(&self) -> f64 {
        self.gain() + self.half_width
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |value: f64| match self.measure {
            Measure::Score => format!("{value:.3}"),
            Measure::Cost => format!("${value:.4}"),
            Measure::Latency => format!("{value:.0} ms"),
            _ => format!("{:.1}%", 100.0 * value),
        };
        let (control, trial, half_width) = (show(self.control_mean), show(self.trial_mean), show(self.half_width));
        write!(formatter, "{} {control} → {trial} (± {half_width})", self.measure)
    }
}
