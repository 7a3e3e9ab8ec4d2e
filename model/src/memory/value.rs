//! What a memory is worth keeping.

use crate::time::{DAY, Time};

pub const FORGET_UNDER: f64 = 0.4;
const USED_WITH_SUCCESS: f64 = 0.3;
const JUDGED_USELESS: f64 = -0.2;
/// One that is never used is forgotten after 18 and a half days.
const HALF_LIFE_DAYS: f64 = 14.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Value {
    pub amount: f64,
    pub at: Time,
}

impl Value {
    pub fn new(at: Time) -> Self {
        Self { amount: 1.0, at }
    }

    pub fn by(self, now: Time) -> f64 {
        self.amount * 0.5f64.powf(now.since(self.at).div_duration_f64(DAY) / HALF_LIFE_DAYS)
    }

    pub fn after_use(self, was_useful: bool, at: Time) -> Self {
        Self { amount: self.by(at) + if was_useful { USED_WITH_SUCCESS } else { JUDGED_USELESS }, at }
    }

    /// When it falls under [`FORGET_UNDER`], if nothing more happens.
    pub fn fades_at(self) -> Time {
        self.at + DAY.mul_f64(HALF_LIFE_DAYS * (self.amount / FORGET_UNDER).max(1.0).log2())
    }
}
