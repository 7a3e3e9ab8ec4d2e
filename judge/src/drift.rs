//! Whether the session scores of an agent's capability have fallen below its baseline.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::time::Duration;

use rrsi_config::DriftSettings;
use rrsi_model::named_enum;
use rrsi_model::pane::scores::{self, ScoreKey, Scores};
use rrsi_model::pane::window::Period;
use rrsi_model::pane::{Additive, ScorePane};
use rrsi_model::time::{DAY, Time};
use serde::{Deserialize, Serialize};

const WEEK: Duration = Period::Week.length();
/// A baseline rises to a week's mean less this many standard errors.
const LOWER_BOUND_ERRORS: f64 = 3.0;

named_enum! {
    pub enum DriftStatus {
        Learning = "learning",
        Stable = "stable",
        Drifting = "drifting",
    }
}

/// What a sum of scores covers. Days sort first, oldest to newest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum ScoreWindow {
    Day(Time),
    Recent(Period),
    /// Keeps the capability listed, and counts for nothing.
    BeforeReset,
}

/// When a person last had each baseline learned anew.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BaselineResets(pub BTreeMap<ScoreKey, Time>);

impl BaselineResets {
    pub fn forgets(&self, pane: &ScorePane) -> bool {
        self.0.get(&pane.key).is_some_and(|reset| pane.start < reset.floor(scores::WIDTH))
    }

    /// Where the pane counts toward the baseline.
    pub fn day_of(&self, pane: &ScorePane) -> ScoreWindow {
        if self.forgets(pane) { ScoreWindow::BeforeReset } else { ScoreWindow::Day(pane.start.floor(DAY)) }
    }
}

/// The figures of one row of `drift`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Drift {
    pub baseline: Option<f64>,
    /// The mean score of the `sessions` in `period`.
    pub recent: Option<f64>,
    pub sessions: i64,
    /// The period with the clearest fall, or 24 hours if none has one.
    pub period: Period,
    pub status: DriftStatus,
}

impl Drift {
    fn sort_key(&self) -> impl Ord {
        (self.baseline.map(f64::to_bits), self.recent.map(f64::to_bits), self.sessions, self.period, self.status)
    }
}

/// Any total order lets it be a row of a collection.
impl Ord for Drift {
    fn cmp(&self, other: &Self) -> Ordering {
        self.sort_key().cmp(&other.sort_key())
    }
}

impl PartialOrd for Drift {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Eq for Drift {}

struct Baseline {
    level: f64,
    /// The sessions that `level` was learned from; none if it is declared.
    sample: Option<Scores>,
    /// The sample is all there is, so every recent session is in it.
    still_learning: bool,
}

/// `sums` must be sorted by range.
pub fn assess(sums: &[(ScoreWindow, Scores)], declared: Option<f64>, settings: &DriftSettings) -> Drift {
    let mut days = Vec::new();
    let mut windows = Vec::new();
    for (range, scores) in sums.iter().filter(|(_, scores)| scores.sessions > 0) {
        match range {
            ScoreWindow::Day(start) => days.push((*start, *scores)),
            ScoreWindow::Recent(period) => windows.push((*period, *scores)),
            ScoreWindow::BeforeReset => {}
        }
    }
    let baseline = match declared {
        Some(level) => Some(Baseline { level, sample: None, still_learning: false }),
        None => learn(&days, settings),
    };
    let usual_variance = total(&days).variance();
    let clearest_fall = baseline.as_ref().and_then(|baseline| {
        let falls = windows
            .iter()
            .filter_map(|window| Some((fall_in_errors(baseline, &window.1, usual_variance, settings)?, *window)));
        falls.rev().max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, window)| window)
    });
    let last_day = windows.iter().find(|(period, _)| *period == Period::Day).copied();
    let (period, shown) = clearest_fall.or(last_day).unwrap_or((Period::Day, Scores::default()));
    Drift {
        baseline: baseline.as_ref().map(|baseline| baseline.level),
        recent: shown.mean(),
        sessions: shown.sessions,
        period,
        status: match (baseline, clearest_fall) {
            (None, _) => DriftStatus::Learning,
            (Some(_), None) => DriftStatus::Stable,
            (Some(_), Some(_)) => DriftStatus::Drifting,
        },
    }
}

/// The mean of the first week, raised to the lower bound of any better week that has ended.
fn learn(days: &[(Time, Scores)], settings: &DriftSettings) -> Option<Baseline> {
    let first_week_ends = days.first()?.0 + WEEK;
    let mut sessions = 0;
    let learned_from = days.iter().take_while(|(start, scores)| {
        let needed = *start < first_week_ends || sessions < settings.baseline_sessions.into();
        sessions += scores.sessions;
        needed
    });
    let (first, later) = days.split_at(learned_from.count());
    let sample = Some(total(first)).filter(|sample| sample.sessions >= settings.baseline_sessions.into())?;
    let mut baseline = Baseline { level: sample.mean()?, sample: Some(sample), still_learning: later.is_empty() };

    let week_of = |start: Time| Time(start.0 - first_week_ends.0).floor(WEEK);
    let mut weeks = later.chunk_by(|a, b| week_of(a.0) == week_of(b.0));
    weeks.next_back();
    for week in weeks.map(total).filter(|week| week.sessions >= settings.baseline_sessions.into()) {
        // A lucky week of all ones has no variance of its own.
        let error = (week.variance().max(sample.variance()) / week.sessions as f64).sqrt();
        let lower_bound = week.mean()? - LOWER_BOUND_ERRORS * error;
        if lower_bound > baseline.level {
            baseline = Baseline { level: lower_bound, sample: Some(week), still_learning: false };
        }
    }
    Some(baseline)
}

/// How many standard errors the window lies below the baseline, if that is drift.
fn fall_in_errors(baseline: &Baseline, window: &Scores, usual_variance: f64, settings: &DriftSettings) -> Option<f64> {
    let mut level = baseline.level;
    let mut sample = baseline.sample;
    if let Some(earlier) = sample.as_mut().filter(|_| baseline.still_learning) {
        // The window would otherwise hide its own fall by pulling the baseline down.
        earlier.add(&window.negated());
        level = earlier.mean()?;
    }
    if window.sessions.min(sample.map_or(i64::MAX, |sample| sample.sessions)) < settings.window_sessions.into() {
        return None;
    }
    let error_of = |scores: &Scores| scores.variance().max(usual_variance) / scores.sessions as f64;
    let error = (error_of(window) + sample.as_ref().map_or(0.0, error_of)).sqrt();
    let fall = level - window.mean()?;
    (fall > settings.min_fall.0 * level && fall > settings.standard_errors.0 * error).then_some(fall / error)
}

fn total(days: &[(Time, Scores)]) -> Scores {
    let mut sum = Scores::default();
    days.iter().for_each(|(_, scores)| sum.add(scores));
    sum
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sessions that score 1 or 0, with this mean.
    fn sessions(count: i64, mean: f64) -> Scores {
        let ones = (count as f64 * mean).round() as i64;
        Scores { sessions: count, sum: ones * 10_000, sum_of_squares: ones * 100_000_000 }
    }

    /// One sum per day; the last day is also the 24-hour window.
    fn after(days: &[Scores], declared: Option<f64>) -> Drift {
        let mut sums: Vec<_> =
            (0..).zip(days).map(|(day, sum)| (ScoreWindow::Day(Time(0) + DAY * day), *sum)).collect();
        sums.push((ScoreWindow::Recent(Period::Day), *days.last().unwrap()));
        assess(&sums, declared, &DriftSettings::default())
    }

    fn weeks(per_day: i64, means: &[f64]) -> Vec<Scores> {
        means.iter().flat_map(|mean| [sessions(per_day, *mean); 7]).collect()
    }

    #[test]
    fn a_baseline_needs_100_sessions_however_long_they_take() {
        assert_eq!(after(&[sessions(99, 0.8)], None).status, DriftStatus::Learning);
        assert_eq!(after(&[sessions(5, 0.8); 19], None).baseline, None);
        assert_eq!(after(&[sessions(5, 0.8); 20], None).baseline, Some(0.8));
    }

    #[test]
    fn a_fall_must_be_both_large_and_clear() {
        let status = |count, mean| after(&[sessions(count, mean)], Some(0.8)).status;
        assert_eq!(status(1000, 0.7), DriftStatus::Drifting);
        assert_eq!(status(100, 0.7), DriftStatus::Stable);
        assert_eq!(status(1_000_000, 0.79), DriftStatus::Stable);
        assert_eq!(status(3, 0.0), DriftStatus::Stable);
    }

    #[test]
    fn a_fall_in_the_first_week_is_measured_against_the_days_before_it() {
        let drift = after(&[sessions(2000, 0.8), sessions(200_000, 0.7)], None);
        assert_eq!((drift.status, drift.recent), (DriftStatus::Drifting, Some(0.7)));
    }

    #[test]
    fn slow_decay_does_not_become_the_new_normal() {
        let drift = after(&weeks(20_000, &[0.8, 0.79, 0.78, 0.77]), None);
        assert_eq!((drift.baseline, drift.status), (Some(0.8), DriftStatus::Drifting));
    }

    #[test]
    fn a_better_week_raises_the_baseline_once_it_has_ended_but_not_to_its_mean() {
        assert_eq!(after(&weeks(1000, &[0.8, 0.9]), None).baseline, Some(0.8));
        let raised = after(&weeks(1000, &[0.8, 0.9, 0.9]), None).baseline.unwrap();
        assert!(0.88 < raised && raised < 0.89, "{raised}");
        assert_eq!(after(&weeks(20, &[0.8, 0.9, 0.8]), None).baseline, Some(0.8));
    }
}
