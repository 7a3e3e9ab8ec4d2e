//! One measure in both arms, with bounds that hold however often they are looked at.
//!
//! That a measure is better or worse is proven by the one-sided asymptotic confidence sequence of Waudby-Smith et al.,
//! arXiv:2103.06476. That it is within its margin is proven by Wald's likelihood ratio, which needs about a fifth fewer sessions.

use std::fmt;

use rrsi_config::Better;
use rrsi_model::pane::arms::Quantity;
use rrsi_model::text::short_number;
use serde::{Deserialize, Serialize};

use super::measure::Measure;
use super::sample::{ArmMoments, Moments, Sample};

/// The sequence is tightest at about this many sessions.
pub(super) const TUNED_FOR_SESSIONS: f64 = 5000.0;
/// How many margins better than its margin a change may be, and the weight of each in the likelihood ratio.
/// The first is a change that makes no difference. The others let a clear gain through sooner.
pub(super) const ALTERNATIVES: [(f64, f64); 3] = [(1.0, 0.8), (4.0, 0.1), (16.0, 0.1)];
/// With fewer successes than this in both arms together, cost is compared per session.
const MIN_SUCCESSES: f64 = 10.0;

/// The half-width of the confidence sequence, in standard errors.
pub(super) fn errors_to_prove(sessions: f64, alpha: f64, tuned_for: f64) -> f64 {
    let log = -2.0 * (2.0 * alpha).ln();
    let scaled = sessions * (log + (1.0 + log).ln()) / tuned_for;
    (2.0 * (scaled + 1.0) / scaled * (1.0 + (scaled + 1.0).sqrt() / (2.0 * alpha)).ln()).sqrt()
}

/// The means of both arms, and how sure their difference is.
#[derive(Clone, Copy, Debug)]
pub(super) struct Estimate {
    control_sessions: f64,
    trial_sessions: f64,
    control_mean: f64,
    trial_mean: f64,
    variance: f64,
    /// The sessions of an even split that would be as precise.
    effective_sessions: f64,
}

impl Estimate {
    /// `None` unless some stratum has both arms. `scale` is how far one session may plausibly be from the others.
    fn stratified(strata: &[(Moments, Moments)], scale: f64) -> Option<Self> {
        let strata = || strata.iter().filter(|(control, trial)| control.count > 0.0 && trial.count > 0.0);
        let precision =
            |(control, trial): &(Moments, Moments)| control.count * trial.count / (control.count + trial.count);
        let total = strata().map(precision).reduce(|sum, more| sum + more)?;
        let weighted = |of: &dyn Fn(f64, Moments, Moments) -> f64| {
            strata().map(|pair| of(precision(pair) / total, pair.0, pair.1)).sum::<f64>()
        };
        let (control, trial) =
            strata().fold(Default::default(), |(a, b): (Moments, Moments), pair| (a.plus(pair.0), b.plus(pair.1)));

        let control_part = weighted(&|weight, control, _| weight * weight / control.count);
        let trial_part = weighted(&|weight, _, trial| weight * weight / trial.count);
        let apart = control.variance() * control_part + trial.variance() * trial_part;
        // A small arm that happens not to vary must not look certain,
        let pooled = control.plus(trial).variance() * (control_part + trial_part);
        // and neither must two: the next session of either could be the first to differ.
        let one_session = scale.powi(2) * (control_part.powi(2) + trial_part.powi(2));
        Some(Self {
            control_sessions: control.count,
            trial_sessions: trial.count,
            control_mean: weighted(&|weight, control, _| weight * control.mean()),
            trial_mean: weighted(&|weight, _, trial| weight * trial.mean()),
            variance: apart.max(pooled).max(one_session),
            effective_sessions: 4.0 * total,
        })
    }

    /// A change to a tool can only move the sessions that `reached` it. The others add noise and nothing else, so the
    /// difference is that of the reached ones, times their share.
    fn of_mean(
        all: &Sample,
        reached: Option<&Sample>,
        scale: f64,
        pick: impl Fn(&ArmMoments) -> Moments,
    ) -> Option<Self> {
        let whole = Self::stratified(&all.pairs(&pick), scale)?;
        let Some(reached) = reached else { return Some(whole) };
        let part = Self::stratified(&reached.pairs(&pick), scale)?;
        let share = (part.effective_sessions / whole.effective_sessions).min(1.0);
        Some(Self {
            control_mean: whole.control_mean,
            trial_mean: whole.control_mean + share * (part.trial_mean - part.control_mean),
            variance: share * share * part.variance,
            ..part
        })
    }

    pub fn of(measure: Measure, all: &Sample, reached: Option<&Sample>) -> Option<Self> {
        let total = all.total();
        let both = total.control.measured(measure).plus(total.trial.measured(measure));
        let scale = match measure {
            Measure::Cost | Measure::Latency => both.mean(),
            // Its mean may be zero or negative.
            Measure::Own(_) => both.typical_size(),
            _ => 1.0,
        };
        let per_session = Self::of_mean(all, reached, scale, |arm| arm.measured(measure))?;
        let successes = |arm: &ArmMoments| {
            let successes = arm.of(Quantity::CostOfSuccess).count;
            Moments { count: arm.cost().count, sum: successes, sum_of_squares: successes }
        };
        if measure != Measure::Cost || successes(&total.control).sum + successes(&total.trial).sum < MIN_SUCCESSES {
            return Some(per_session);
        }
        // A ratio's variance is that of what is left of each session's cost once its success is paid at the control's rate.
        let success = Self::of_mean(all, reached, 1.0, successes)?;
        let control_success = success.control_mean.max(0.5 / success.control_sessions);
        let trial_success = success.trial_mean.max(0.5 / success.trial_sessions);
        let rate = per_session.control_mean / control_success;
        let rest =
            |arm: &ArmMoments| arm.of(Quantity::CostOfSuccess).shifted(-rate).plus(arm.of(Quantity::CostOfFailure));
        Some(Self {
            control_mean: rate,
            trial_mean: per_session.trial_mean / trial_success,
            variance: Self::of_mean(all, reached, scale, rest)?.variance / trial_success.powi(2),
            ..per_session
        })
    }

    pub fn has(&self, min_sessions: u32) -> bool {
        self.control_sessions.min(self.trial_sessions) >= min_sessions.into()
    }

    pub fn compared(self, measure: Measure, alpha: f64, tuned_for: f64) -> Comparison {
        Comparison {
            measure,
            control_sessions: self.control_sessions as u64,
            trial_sessions: self.trial_sessions as u64,
            control_mean: self.control_mean,
            trial_mean: self.trial_mean,
            half_width: self.variance.sqrt() * errors_to_prove(self.effective_sessions, alpha, tuned_for),
            standard_error: self.variance.sqrt(),
            margin: None,
            better: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub measure: Measure,
    pub control_sessions: u64,
    pub trial_sessions: u64,
    pub control_mean: f64,
    pub trial_mean: f64,
    /// These two are of the difference between the means.
    pub half_width: f64,
    #[serde(default)]
    pub standard_error: f64,
    /// How much worse the trial mean may be, if this is a guardrail.
    pub margin: Option<f64>,
    /// Only of a metric of the user's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub better: Option<Better>,
}

impl Comparison {
    /// Of a measure from 0 to 1, or a metric of the user's. `None` while either arm has under `min_sessions`.
    pub fn between(measure: Measure, control: Moments, trial: Moments, alpha: f64, min_sessions: u32) -> Option<Self> {
        let scale = if matches!(measure, Measure::Own(_)) { control.plus(trial).typical_size() } else { 1.0 };
        let estimate =
            Estimate::stratified(&[(control, trial)], scale).filter(|estimate| estimate.has(min_sessions))?;
        Some(estimate.compared(measure, alpha, TUNED_FOR_SESSIONS))
    }

    /// Above zero if the trial arm is better.
    pub fn gain(&self) -> f64 {
        let rise = self.trial_mean - self.control_mean;
        if self.measure.is_quality() || self.better == Some(Better::Higher) { rise } else { -rise }
    }

    pub(super) fn least_gain(&self) -> f64 {
        self.gain() - self.half_width
    }

    pub fn most_gain(&self) -> f64 {
        self.gain() + self.half_width
    }

    pub(super) fn looks_past_margin(&self) -> bool {
        self.margin.is_some_and(|margin| self.gain() < -margin)
    }

    pub fn is_proven_harm(&self) -> bool {
        self.most_gain() < 0.0 && self.looks_past_margin()
    }

    /// A change that is just at the margin passes this, at any look, with a chance of at most `alpha`.
    pub(super) fn is_proven_within(&self, margin: f64, alpha: f64) -> bool {
        if margin <= 0.0 {
            return self.least_gain() >= 0.0;
        }
        let lead = self.gain() + margin;
        let variance = self.standard_error.powi(2);
        let ratio = |(margins, weight): (f64, f64)| {
            let alternative = margins * margin;
            weight * (alternative * (lead - alternative / 2.0) / variance).exp()
        };
        ALTERNATIVES.map(ratio).iter().sum::<f64>() * alpha >= 1.0
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |value: f64| match self.measure {
            Measure::Score => format!("{value:.3}"),
            Measure::Cost => format!("${value:.4}"),
            Measure::Latency => format!("{value:.0} ms"),
            Measure::Own(_) if value.abs() >= 1.0 => short_number(value),
            Measure::Own(_) => format!("{value:.4}"),
            _ => format!("{:.1}%", 100.0 * value),
        };
        let control = show(self.control_mean);
        let trial = show(self.trial_mean);
        let half_width = show(self.half_width);
        let per = if self.measure == Measure::Cost { " a success" } else { "" };
        write!(formatter, "{} {control} → {trial}{per} (± {half_width})", self.measure)
    }
}
