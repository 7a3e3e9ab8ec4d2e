//! The count, sum and sum of squares of session scores.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Additive;
use crate::Label;

pub const WIDTH: Duration = Duration::from_mins(5);
/// Scores are summed as whole ten-thousandths, so that a revised one can be taken back exactly.
const UNITS_PER_POINT: f64 = 10_000.0;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ScoreKey {
    pub agent: Label,
    pub capability: Label,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Scores {
    pub sessions: i64,
    pub sum: i64,
    pub sum_of_squares: i64,
}

impl Scores {
    pub fn of(score: f64) -> Self {
        let units = (score * UNITS_PER_POINT).round() as i64;
        Self { sessions: 1, sum: units, sum_of_squares: units * units }
    }

    pub fn mean(&self) -> Option<f64> {
        (self.sessions > 0).then(|| self.sum as f64 / self.sessions as f64 / UNITS_PER_POINT)
    }

    /// The sample variance; zero for fewer than two sessions.
    pub fn variance(&self) -> f64 {
        let count = i128::from(self.sessions);
        if count < 2 {
            return 0.0;
        }
        let spread = count * i128::from(self.sum_of_squares) - i128::from(self.sum).pow(2);
        spread as f64 / (count * (count - 1)) as f64 / UNITS_PER_POINT.powi(2)
    }
}

impl Additive for Scores {
    fn add(&mut self, other: &Self) {
        self.sessions += other.sessions;
        self.sum += other.sum;
        self.sum_of_squares += other.sum_of_squares;
    }

    fn negate(&mut self) {
        *self = Self { sessions: -self.sessions, sum: -self.sum, sum_of_squares: -self.sum_of_squares };
    }
}
