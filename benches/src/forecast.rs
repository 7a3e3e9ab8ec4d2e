//! The forecast on day 10 of simulated months, against how each month ended.

use anyhow::{Result, ensure};
use chrono::{Datelike, Months, NaiveDate};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rrsi_model::pane::ledger::Billing;
use rrsi_model::time::{DAY, Time};
use rrsi_sql::planning::{Forecast, Used};

use crate::measure::percentile;

const MONTHS: u64 = 200;
const MAX_MEDIAN_ERROR: f64 = 0.05;
const COVERAGE: std::ops::RangeInclusive<f64> = 0.7..=0.9;

#[derive(Clone, Copy)]
struct Shape {
    name: &'static str,
    /// Before the month.
    history_days: u32,
    /// Steps in the level, a day of twice the spend, and growth that is straight.
    is_rough: bool,
    has_target: bool,
}

const SHAPES: [Shape; 3] = [
    Shape { name: "four weeks before the month", history_days: 28, is_rough: false, has_target: true },
    Shape { name: "only the month's own days", history_days: 0, is_rough: false, has_target: false },
    Shape { name: "four weeks, with steps and spikes", history_days: 28, is_rough: true, has_target: false },
];

pub fn run(seed: u64) -> Result<()> {
    println!("{MONTHS} months, at noon on day 10{:>22}{:>16}{:>16}", "median error", "straight line", "within range");
    let mut is_met = true;
    for shape in SHAPES {
        let months = Vec::from_iter((0..MONTHS).filter_map(|month| simulate(shape, seed * MONTHS + month)));
        ensure!(months.len() == MONTHS as usize, "a month had no forecast");
        let median = |of: fn(&Outcome) -> f64| percentile(&mut Vec::from_iter(months.iter().map(of)), 0.5);
        let error = median(|month| month.error);
        let straight = median(|month| month.straight_error);
        let covered = months.iter().filter(|month| month.is_covered).count() as f64 / MONTHS as f64;
        println!("{:36}{:>14.1}%{:>15.1}%{:>15.1}%", shape.name, 100.0 * error, 100.0 * straight, 100.0 * covered);
        is_met &= !shape.has_target || (error < MAX_MEDIAN_ERROR.min(straight) && COVERAGE.contains(&covered));
    }
    ensure!(is_met, "a target was missed");
    Ok(())
}

struct Outcome {
    error: f64,
    straight_error: f64,
    is_covered: bool,
}

fn simulate(shape: Shape, seed: u64) -> Option<Outcome> {
    let mut random = SmallRng::seed_from_u64(seed);
    let first = NaiveDate::from_ymd_opt(2025, 1, 1)? + Months::new(random.random_range(0..36));
    let (month, next_month) = Time::start_of(first).month();
    let (growth, weekend, noise): (f64, f64, f64) =
        (random.random_range(0.002..0.025), random.random_range(0.3..0.9), random.random_range(0.03..0.12));
    let rhythm: [f64; 7] =
        std::array::from_fn(|day| random.random_range(0.92..1.08) * if day >= 5 { weekend } else { 1.0 });

    let today = month + 9 * DAY;
    let mut level = 1000.0;
    let mut used = Vec::new();
    let mut truth = 0.0;
    let days = (0..).map(|number| (number, month - shape.history_days * DAY + number * DAY));
    for (number, day) in days.take_while(|(_, day)| *day < next_month) {
        let normal = (0..12).map(|_| random.random::<f64>()).sum::<f64>() - 6.0;
        let mut shock =
            |sizes| if shape.is_rough && random.random_bool(0.03) { random.random_range(sizes) } else { 1.0 };
        level *= shock(0.75..1.35);
        let grown = if shape.is_rough { 1.0 + growth * f64::from(number) } else { (1.0 + growth).powi(number as i32) };
        let usd = level
            * grown
            * rhythm[day.utc().weekday().num_days_from_monday() as usize]
            * (1.0 + noise * normal)
            * shock(1.5..2.5);
        truth += if day >= month { usd } else { 0.0 };
        used.extend((day <= today).then(|| spent(day, if day == today { usd / 2.0 } else { usd })));
    }
    let forecast = Forecast::of(&used, today + DAY / 2);
    let end = forecast.month_end?;
    let error_of = |usd: f64| (usd / truth - 1.0).abs();
    let is_covered = (end.low..=end.high).contains(&truth);
    Some(Outcome { error: error_of(end.middle), straight_error: error_of(forecast.straight_line_usd?), is_covered })
}

fn spent(start: Time, usd: f64) -> Used {
    Used {
        start,
        model: Default::default(),
        tool: Default::default(),
        billing: Billing::REPORTED,
        steps: 1,
        input_tokens: Default::default(),
        cache_read_tokens: Default::default(),
        cache_write_tokens: Default::default(),
        output_tokens: Default::default(),
        cost_nanos: Some((usd * 1e9) as u64),
        unpriced_steps: 0,
        priced_steps: 1,
    }
}
