//! What this UTC month will have cost at its end: what has been spent, and the trend for the rest.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use rrsi_model::money::Nanos;
use rrsi_model::time::{DAY, Time};
use serde::Serialize;

use super::trend::{Estimate, Trend};
use super::{Used, history_since, unpriced_share};

#[derive(Clone, Debug, Serialize)]
pub struct Forecast {
    pub month: NaiveDate,
    pub spent_usd: f64,
    /// `None` with under three whole days of spend.
    pub month_end: Option<Estimate>,
    /// The spend so far, over the share of the month that has passed.
    pub straight_line_usd: Option<f64>,
    pub growth_per_day: Option<f64>,
    pub history_days: usize,
    /// Of this month's steps. They are in none of these sums.
    pub unpriced_share: Option<f64>,
    pub days: Vec<ForecastDay>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct ForecastDay {
    pub day: NaiveDate,
    /// `None` after today.
    pub spent_usd: Option<f64>,
    /// The month's spend by the end of this day, from today on.
    pub by_then: Option<Estimate>,
}

impl Forecast {
    pub fn of(used: &[Used], now: Time) -> Self {
        let (month, next_month) = now.month();
        let today = now.floor(DAY);
        let mut nanos = BTreeMap::<Time, Nanos>::new();
        let mut priced = 0;
        let mut unpriced = 0;
        for row in used.iter().filter(|row| (history_since(now)..=today).contains(&row.start)) {
            *nanos.entry(row.start).or_default() += row.cost().unwrap_or_default();
            if row.start >= month {
                priced += row.priced_steps;
                unpriced += row.unpriced_steps;
            }
        }
        let spent_usd = nanos.range(month..).map(|(_, spent)| *spent).sum::<Nanos>().dollars();
        let trend = Trend::fit(&nanos.iter().map(|(day, spent)| (*day, spent.dollars())).collect(), now);

        let mut still_to_come = Vec::new();
        let forecast_day = |day: Time| {
            if day >= today {
                still_to_come.push((day, 1.0 - now.since(day).div_duration_f64(DAY)));
            }
            let rest = trend.as_ref().filter(|_| day >= today).map(|trend| trend.sum_of(&still_to_come));
            ForecastDay {
                day: day.utc().date_naive(),
                spent_usd: (day <= today).then(|| nanos.get(&day).map_or(0.0, |spent| spent.dollars())),
                by_then: rest.map(|rest| rest.map(|usd| spent_usd + usd)),
            }
        };
        let days =
            Vec::from_iter((0..).map(|day| month + day * DAY).take_while(|day| *day < next_month).map(forecast_day));
        let passed = now.since(month).div_duration_f64(next_month.since(month));
        Self {
            month: month.utc().date_naive(),
            spent_usd,
            month_end: days.last().and_then(|last| last.by_then),
            straight_line_usd: (passed > 0.0).then(|| spent_usd / passed),
            growth_per_day: trend.as_ref().map(|trend| trend.growth_per_day().middle),
            history_days: trend.map_or(0, |trend| trend.days),
            unpriced_share: unpriced_share(priced, unpriced),
            days,
        }
    }
}
