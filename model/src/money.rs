//! Money, as whole nano-dollars, so that sums are exact in any order.

use rrsi_support::decimal::Decimal;
use std::iter::Sum;
use std::ops::{Add, AddAssign};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Nanos(pub i128);

impl Nanos {
    /// The most that one step, price or estimate may be: a million dollars.
    pub const MAX_AMOUNT: Self = Self(1_000_000_000_000_000);

    /// `None` for an amount that is not a number or too large to count.
    pub fn from_dollars(dollars: f64) -> Option<Self> {
        Decimal::from_f64(dollars)?.scaled(9).map(Self)
    }

    pub fn dollars(self) -> f64 {
        self.0 as f64 / 1e9
    }
}

impl Add for Nanos {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl AddAssign for Nanos {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl Sum for Nanos {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self(0), Add::add)
    }
}
