//! How far the busiest minute is from a provider's limit, and the day that it will get there.

use std::collections::BTreeMap;

use rrsi_model::time::{DAY, Time};

use super::trend::Trend;

const RECENT_DAYS: u32 = 7;
const HORIZON_WEEKS: u32 = 52;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Headroom {
    pub limit: Option<f64>,
    /// Of today and the seven days before.
    pub peak: f64,
    pub peak_day: Option<Time>,
    pub growth_per_day: Option<f64>,
    /// Today, if that peak has reached the limit. `None` if growth is in doubt, or needs over a year.
    pub runs_out_on: Option<Time>,
}

impl Headroom {
    /// `peaks` has the busiest minute of each day.
    pub fn of(peaks: &BTreeMap<Time, f64>, limit: Option<f64>, now: Time) -> Self {
        let today = now.floor(DAY);
        let highest = peaks.range(today - RECENT_DAYS * DAY..).max_by(|a, b| a.1.total_cmp(b.1));
        let peak = highest.map_or(0.0, |(_, peak)| *peak);
        let trend = Trend::fit(peaks, now);
        let growth = trend.as_ref().map(Trend::growth_per_day);
        let growing = trend.filter(|_| growth.is_some_and(|growth| growth.low > 0.0));
        let runs_out_on = limit.and_then(|limit| match peak >= limit {
            true => Some(today),
            false => first_day_over(&growing?, limit, today + DAY),
        });
        let peak_day = highest.map(|(day, _)| *day);
        let growth_per_day = growth.map(|growth| growth.middle);
        Self { limit, peak, peak_day, growth_per_day, runs_out_on }
    }

    /// Below zero past the limit.
    pub fn share_left(&self) -> Option<f64> {
        self.limit.map(|limit| 1.0 - self.peak / limit)
    }
}

/// Each week is above the one before, so the first that reaches the limit is found by halving.
fn first_day_over(trend: &Trend, limit: f64, from: Time) -> Option<Time> {
    let in_week = |week: &u32| {
        (7 * week..7 * week + 7).map(|day| from + day * DAY).find(|day| trend.sum_of(&[(*day, 1.0)]).middle >= limit)
    };
    let weeks = Vec::from_iter(0..HORIZON_WEEKS);
    in_week(weeks.get(weeks.partition_point(|week| in_week(week).is_none()))?)
}
