//! Weeks of session scores, through the function behind the `drift` view.

use std::time::Duration;

use rand::Rng;
use rand::rngs::StdRng;
use rrsi_config::DriftSettings;
use rrsi_judge::drift::{DriftStatus, ScoreWindow, assess};
use rrsi_model::pane::Additive;
use rrsi_model::pane::scores::{self, Scores};
use rrsi_model::pane::window::DRIFT_PERIODS;
use rrsi_model::time::{DAY, Time, TimeRange};

use super::{percentile, repeat};

/// As often as control looks by default.
const LOOK_EVERY: Duration = Duration::from_secs(30);
const SESSIONS_PER_HOUR: f64 = 1000.0;
const SCORE: f64 = 0.8;
const WEEK: Duration = Duration::from_hours(7 * 24);
const RUNS: u64 = 100;

struct History {
    now: Time,
    /// The sum of all panes up to and including each one.
    totals: Vec<Scores>,
}

impl History {
    /// With a first week behind it, from which the baseline is learned.
    fn learned(random: &mut StdRng) -> Self {
        let mut history = Self { now: Time(0), totals: Vec::new() };
        let ends = history.now + WEEK + DAY.mul_f64(random.random());
        while history.now < ends {
            history.advance(SCORE, random);
        }
        history
    }

    fn advance(&mut self, mean: f64, random: &mut StdRng) {
        self.now = self.now + LOOK_EVERY;
        let mut total = self.total();
        let sessions = SESSIONS_PER_HOUR * LOOK_EVERY.as_secs_f64() / 3600.0 + random.random::<f64>();
        (0..sessions as u64).for_each(|_| total.add(&Scores::of(random.random_bool(mean).into())));
        self.totals.truncate(pane_of(self.now));
        self.totals.push(total);
    }

    fn total(&self) -> Scores {
        self.totals.last().copied().unwrap_or_default()
    }

    fn sum(&self, TimeRange { since, until }: TimeRange) -> Scores {
        let before = |time| self.totals[..pane_of(time).min(self.totals.len())].last().copied().unwrap_or_default();
        Scores::sum(&[&before(until), &before(since).negated()])
    }

    fn is_drifting(&self) -> bool {
        let days = std::iter::successors(Some(Time(0)), |day| Some(*day + DAY)).take_while(|day| *day <= self.now);
        let days = days.map(|since| (ScoreWindow::Day(since), self.sum(TimeRange { since, until: since + DAY })));
        let windows = DRIFT_PERIODS.map(|period| (ScoreWindow::Recent(period), self.sum(period.range(self.now))));
        assess(&Vec::from_iter(days.chain(windows)), None, &DriftSettings::default()).status == DriftStatus::Drifting
    }

    /// The days and the sessions until an alarm. `mean` is given the weeks since this call.
    fn until_alarm(&mut self, limit: Duration, mean: impl Fn(f64) -> f64, random: &mut StdRng) -> Option<(f64, f64)> {
        let began = self.now;
        let sessions_before = self.total().sessions;
        while self.now < began + limit {
            self.advance(mean(self.now.since(began).div_duration_f64(WEEK)), random);
            if self.is_drifting() {
                return Some((
                    self.now.since(began).div_duration_f64(DAY),
                    (self.total().sessions - sessions_before) as f64,
                ));
            }
        }
        None
    }
}

fn pane_of(time: Time) -> usize {
    time.since(Time(0)).div_duration_f64(scores::WIDTH) as usize
}

pub fn run(seed: u64) -> bool {
    println!("drift, at {SESSIONS_PER_HOUR} sessions an hour that pass or fail, against a learned baseline of {SCORE}");
    let stable = repeat("stable", seed, RUNS, |_, random| {
        let mut history = History::learned(random);
        let mut has_alarm = |_: &u8| {
            let week_ends = history.now + WEEK;
            let alarm = history.until_alarm(WEEK, |_| SCORE, random);
            while history.now < week_ends {
                history.advance(SCORE, random);
            }
            alarm.is_some()
        };
        (0..10).filter(&mut has_alarm).count()
    });
    let false_alarms = stable.iter().sum::<usize>() as f64 / 10.0;
    println!("  false alarms: {false_alarms} in 100 stable weeks, over {} weeks (target 2)", 10 * RUNS);

    let found = |name, limit, mean: fn(f64) -> f64| {
        repeat(name, seed, RUNS, |_, random| {
            History::learned(random).until_alarm(limit, mean, random).unwrap_or((f64::INFINITY, f64::INFINITY))
        })
    };
    let fall = found("fall", WEEK, |_| SCORE - 0.1);
    let [median, p90] = [0.5, 0.9].map(|fraction| percentile(fall.iter().map(|(_, sessions)| *sessions), fraction));
    println!("  a ten-point fall is found after {median} sessions at the median, {p90} at P90 (target 1000)");
    let decay = found("decay", 10 * WEEK, |weeks| SCORE * 0.985f64.powf(weeks));
    let latest = decay.iter().map(|(days, _)| *days).fold(0.0, f64::max);
    let usual = percentile(decay.iter().map(|(days, _)| *days), 0.5);
    println!(
        "  a decay of 1.5% a week is found after {usual:.1} days at the median, {latest:.1} at the latest (target 30)\n"
    );
    false_alarms <= 2.0 && median <= 1000.0 && latest <= 30.0
}
