//! What the sessions of a rollout add up to, by arm.
//!
//! A pane starts when its sessions settle, which is still ahead when it is written. A session's next step takes
//! it out of that pane and puts it in a later one. So the dataflow needs no timer, and a check sums the panes that have begun.

use serde::{Deserialize, Serialize};

use super::{Additive, Pane, PaneSums, Sparse};
use crate::Label;
use crate::time::Time;

/// Shares and scores are summed as whole millionths.
pub const UNITS_PER_POINT: f64 = 1e6;

/// Some of a rollout's sessions.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Segment {
    All,
    /// Those that called the changed tool.
    Reached,
    Tenant(Label),
    Capability(Label),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ArmKey {
    pub suggestion_id: Label,
    /// Arms are compared within one share of the split, and each share that a rollout goes through has a number.
    pub stratum: u32,
    pub segment: Segment,
}

/// This and the next are stored by the order of their variants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Arm {
    Control,
    Trial,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Quantity {
    Score,
    /// Every judged session has this one, so it also counts them.
    FailureFree,
    /// In nano-dollars. Kept apart, they give the variance of the cost of a success.
    CostOfSuccess,
    CostOfFailure,
    /// In microseconds.
    Time,
    Violations,
    TimeoutRate,
    ErrorRate,
    EmptyRate,
    /// These four are only counted.
    Answered,
    /// Its signals are negative.
    Disliked,
    ModelLabelled,
    /// Its `config_version` is absent, mixed or not that of its arm.
    LeftOut,
    /// A metric of the user's, by its id, in millionths. It alone may be negative.
    Own(u32),
}

impl Quantity {
    pub fn is_unbounded(self) -> bool {
        matches!(self, Self::CostOfSuccess | Self::CostOfFailure | Self::Time | Self::Own(_))
    }
}

/// What is unbounded is summed by its number of bits, with its sign, so that outliers can be capped once the mean is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cell {
    pub arm: Arm,
    pub quantity: Quantity,
    pub bits: i8,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sum {
    pub count: i64,
    pub sum: i128,
    pub sum_of_squares: i128,
}

pub type ArmSums = Sparse<Cell, Sum>;

/// Leaves room to sum the squares of more sessions than any rollout sees.
const MAX_VALUE: i64 = 1 << 50;

pub fn sums_of(arm: Arm, values: &[(Quantity, i64)]) -> ArmSums {
    let entry = |&(quantity, value): &(Quantity, i64)| {
        let value = value.clamp(if matches!(quantity, Quantity::Own(_)) { -MAX_VALUE } else { 0 }, MAX_VALUE);
        let length = (i64::BITS - value.abs().leading_zeros()) as i8;
        let bits = if quantity.is_unbounded() { length * value.signum() as i8 } else { 0 };
        (Cell { arm, quantity, bits }, Sum { count: 1, sum: value.into(), sum_of_squares: i128::from(value).pow(2) })
    };
    values.iter().map(entry).collect()
}

impl Additive for Sum {
    #[inline]
    fn add(&mut self, other: &Self) {
        self.count += other.count;
        self.sum += other.sum;
        self.sum_of_squares += other.sum_of_squares;
    }

    fn negate(&mut self) {
        *self = Self { count: -self.count, sum: -self.sum, sum_of_squares: -self.sum_of_squares };
    }
}

/// One session in one rollout. Its fields are stored by their order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Observation {
    pub suggestion_id: Label,
    pub stratum: u32,
    pub arm: Arm,
    pub settles_at: Time,
    pub has_reached_tool: bool,
    pub tenant: Option<Label>,
    pub capability: Label,
    pub values: Vec<(Quantity, i64)>,
}

impl Observation {
    pub fn add_to(&self, panes: &mut PaneSums<ArmKey, ArmSums>, is_retraction: bool) {
        let sums = sums_of(self.arm, &self.values);
        let sums = if is_retraction { sums.negated() } else { sums };
        let segments = [
            Some(Segment::All),
            self.has_reached_tool.then_some(Segment::Reached),
            self.tenant.clone().map(Segment::Tenant),
            Some(Segment::Capability(self.capability.clone())),
        ];
        for segment in segments.into_iter().flatten() {
            let key = ArmKey { suggestion_id: self.suggestion_id.clone(), stratum: self.stratum, segment };
            panes.absorb(Pane { key, start: self.settles_at, value: sums.clone() });
        }
    }
}
