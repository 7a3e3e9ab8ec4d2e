//! Carries a series of days forward, with a range.
//!
//! A day's logarithm is a level, steady growth, an effect of its weekday, a random walk, and noise:
//! a Gaussian process. How large the last three are is not known, so many sizes are fitted, and each
//! counts by how well it explains the days. A short or wild history so gives a wide range.

use std::collections::BTreeMap;

use chrono::Datelike;
use rrsi_model::time::{DAY, Time};
use serde::Serialize;

const MIN_DAYS: usize = 3;
/// What is expected before any day is seen, as standard deviations of a logarithm.
const LEVEL: f64 = 3.0;
const GROWTH_PER_DAY: f64 = 0.02;
/// Of the weekend as a whole, and of each weekday by itself.
const RHYTHMS: [(f64, f64); 4] = [(0.03, 0.02), (0.5, 0.03), (0.5, 0.1), (1.0, 0.5)];
const WALKS: [f64; 5] = [0.0, 0.005, 0.015, 0.05, 0.2];
/// No walk at all is this many times as likely as any one size of it.
const STEADY_ODDS: f64 = 4.0;
const NOISES: [f64; 8] = [0.01, 0.02, 0.035, 0.06, 0.1, 0.2, 0.4, 0.9];
/// A fit with less weight changes no figure.
const MIN_WEIGHT: f64 = 1e-4;
/// Quiet days are lifted to this share of the mean, since zero has no logarithm.
const FLOOR_SHARE: f64 = 0.1;

/// Eight times in ten, the truth lies from `low` to `high`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    pub low: f64,
    pub middle: f64,
    pub high: f64,
}

impl Estimate {
    pub fn map(self, change: impl Fn(f64) -> f64) -> Self {
        Self { low: change(self.low), middle: change(self.middle), high: change(self.high) }
    }
}

/// Days are numbered from the first of the series.
#[derive(Clone, Copy)]
struct Kernel {
    /// Monday is 0.
    first_weekday: usize,
    middle_day: f64,
    rhythm: (f64, f64),
    walk: f64,
    noise: f64,
}

impl Kernel {
    fn covariance(&self, a: usize, b: usize) -> f64 {
        let is_weekend = |day: usize| (self.first_weekday + day) % 7 >= 5;
        let shared = |is_shared: bool, size: f64| if is_shared { size * size } else { 0.0 };
        LEVEL * LEVEL
            + self.with_growth(a) * (b as f64 - self.middle_day)
            + shared(is_weekend(a) && is_weekend(b), self.rhythm.0)
            + shared(a % 7 == b % 7, self.rhythm.1)
            + self.walk * self.walk * a.min(b) as f64
            + shared(a == b, self.noise)
    }

    /// The covariance of a day with the rate of growth.
    fn with_growth(&self, day: usize) -> f64 {
        GROWTH_PER_DAY * GROWTH_PER_DAY * (day as f64 - self.middle_day)
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The rows of a lower triangle that, times its transpose, is the covariance of the known days. Each has its day.
struct Cholesky(Vec<(usize, Vec<f64>)>);

impl Cholesky {
    fn of(kernel: &Kernel, days: &[usize]) -> Self {
        let mut triangle = Self(Vec::with_capacity(days.len()));
        for day in days.iter().copied() {
            let mut row = triangle.whiten(|earlier| kernel.covariance(earlier, day));
            row.push((kernel.covariance(day, day) - dot(&row, &row)).sqrt());
            triangle.0.push((day, row));
        }
        triangle
    }

    /// Solves for the vector that the triangle turns into these values.
    fn whiten(&self, value: impl Fn(usize) -> f64) -> Vec<f64> {
        let mut solved = Vec::with_capacity(self.0.len() + 1);
        for (day, row) in &self.0 {
            solved.push((value(*day) - dot(row, &solved)) / row[solved.len()]);
        }
        solved
    }
}

struct Fit {
    kernel: Kernel,
    triangle: Cholesky,
    whitened: Vec<f64>,
    /// The logarithm of its likelihood, until the fits have been compared.
    weight: f64,
}

impl Fit {
    fn new(kernel: Kernel, days: &[usize], logarithms: &[f64]) -> Self {
        let triangle = Cholesky::of(&kernel, days);
        let whitened = triangle.whiten(|day| logarithms[day]);
        let spread: f64 = triangle.0.iter().map(|(_, row)| row[row.len() - 1].ln()).sum();
        let prior = if kernel.walk == 0.0 { STEADY_ODDS.ln() } else { 0.0 };
        Self { kernel, weight: prior - 0.5 * dot(&whitened, &whitened) - spread, triangle, whitened }
    }

    /// The mean and the variance of something, from its covariance with each known day and with itself.
    fn infer(&self, with_day: impl Fn(usize) -> f64, with_itself: f64) -> (f64, f64) {
        let whitened = self.triangle.whiten(with_day);
        (dot(&whitened, &self.whitened), (with_itself - dot(&whitened, &whitened)).max(0.0))
    }

    fn mean_of(&self, day: usize) -> f64 {
        // Noise that is even in logarithms adds more than it takes.
        (self.infer(|known| self.kernel.covariance(known, day), 0.0).0 + self.kernel.noise.powi(2) / 2.0).exp()
    }

    /// The mean and the deviation of the logarithm of a sum, to first order.
    fn sum_of(&self, parts: &[(usize, f64)]) -> (f64, f64) {
        let amounts = Vec::from_iter(parts.iter().map(|(day, share)| (*day, share * self.mean_of(*day))));
        let sum: f64 = amounts.iter().map(|(_, amount)| amount).sum();
        let with_day =
            |other| amounts.iter().map(|(day, amount)| amount / sum * self.kernel.covariance(*day, other)).sum::<f64>();
        let with_itself = amounts.iter().map(|(day, amount)| amount / sum * with_day(*day)).sum();
        (sum.ln(), self.infer(with_day, with_itself).1.sqrt())
    }
}

pub struct Trend {
    first: Time,
    pub days: usize,
    /// A day's amount is `scale` times the exponential, less `lift`.
    scale: f64,
    lift: f64,
    /// By a day's number, modulo seven.
    is_closed: [bool; 7],
    fits: Vec<Fit>,
}

impl Trend {
    /// From the whole days before today. The first with any amount is left out, as it may have begun late.
    pub fn fit(by_day: &BTreeMap<Time, f64>, now: Time) -> Option<Self> {
        let first = *by_day.iter().find(|(_, amount)| **amount > 0.0)?.0 + DAY;
        let days = (0..).map(|day| first + day * DAY).take_while(|day| *day < now.floor(DAY));
        let amounts = Vec::from_iter(days.map(|day| by_day.get(&day).copied().unwrap_or(0.0)));
        let days = amounts.len();
        let scale = amounts.iter().sum::<f64>() / amounts.len() as f64;
        if days < MIN_DAYS || scale <= 0.0 {
            return None;
        }
        // A weekday that never has any would otherwise read as one that does not grow.
        let is_closed =
            std::array::from_fn(|day| day + 7 < days && amounts[day..].iter().step_by(7).all(|amount| *amount == 0.0));
        let open = Vec::from_iter((0..days).filter(|day| !is_closed[day % 7]));
        let lift = open.iter().map(|day| FLOOR_SHARE * scale - amounts[*day]).fold(0.0, f64::max);
        let logarithms = Vec::from_iter(amounts.iter().map(|amount| ((amount + lift) / scale).ln()));

        let first_weekday = first.utc().weekday().num_days_from_monday() as usize;
        let middle_day = days as f64 / 2.0;
        let sizes = RHYTHMS.into_iter().flat_map(|rhythm| WALKS.map(|walk| NOISES.map(|noise| (rhythm, walk, noise))));
        let kernels =
            sizes.flatten().map(|(rhythm, walk, noise)| Kernel { first_weekday, middle_day, rhythm, walk, noise });
        let mut fits = Vec::from_iter(kernels.map(|kernel| Fit::new(kernel, &open, &logarithms)));
        let best = fits.iter().map(|fit| fit.weight).fold(f64::MIN, f64::max);
        fits.iter_mut().for_each(|fit| fit.weight = (fit.weight - best).exp());
        fits.retain(|fit| fit.weight >= MIN_WEIGHT);
        let all: f64 = fits.iter().map(|fit| fit.weight).sum();
        fits.iter_mut().for_each(|fit| fit.weight /= all);
        Some(Self { first, days, scale, lift, is_closed, fits })
    }

    fn number_of(&self, day: Time) -> usize {
        (day.since(self.first).as_secs() / DAY.as_secs()) as usize
    }

    /// Of these shares of these days, which are today or later.
    pub fn sum_of(&self, parts: &[(Time, f64)]) -> Estimate {
        let mut parts = Vec::from_iter(parts.iter().map(|(day, share)| (self.number_of(*day), *share)));
        parts.retain(|(day, _)| !self.is_closed[day % 7]);
        if parts.is_empty() {
            return Estimate { low: 0.0, middle: 0.0, high: 0.0 };
        }
        let lifted = self.lift * parts.iter().map(|(_, share)| share).sum::<f64>();
        self.mixture(|fit| fit.sum_of(&parts)).map(|logarithm| (self.scale * logarithm.exp() - lifted).max(0.0))
    }

    /// As a share.
    pub fn growth_per_day(&self) -> Estimate {
        let growth = |fit: &Fit| {
            let (mean, variance) = fit.infer(|day| fit.kernel.with_growth(day), GROWTH_PER_DAY * GROWTH_PER_DAY);
            (mean, variance.sqrt())
        };
        self.mixture(growth).map(f64::exp_m1)
    }

    /// `normal` gives each fit's mean and deviation.
    fn mixture(&self, normal: impl Fn(&Fit) -> (f64, f64)) -> Estimate {
        let parts = Vec::from_iter(self.fits.iter().map(|fit| (fit.weight, normal(fit))));
        let share_below = |value: f64| -> f64 {
            parts
                .iter()
                .map(|(weight, (mean, deviation))| weight * normal_below((value - mean) / deviation.max(1e-9)))
                .sum()
        };
        Estimate { low: 0.1, middle: 0.5, high: 0.9 }.map(|share| {
            let halve = |(low, high): (f64, f64), _| {
                let middle = low.midpoint(high);
                if share_below(middle) < share { (middle, high) } else { (low, middle) }
            };
            (0..40).fold((-50.0, 50.0), halve).0
        })
    }
}

/// The standard normal distribution, to three decimals.
fn normal_below(deviations: f64) -> f64 {
    0.5 + 0.5 * (0.797_885 * (deviations + 0.044_715 * deviations.powi(3))).tanh()
}
