//! The sessions of one segment as the statistics take them: moments by stratum and arm.
//!
//! A canary and an even split have different shares, and traffic changes between them. So arms are compared within each
//! stratum, and the differences are averaged by their precision. That keeps the canary's evidence without its bias.

use rrsi_model::pane::arms::{Arm, ArmSums, Quantity, UNITS_PER_POINT};

/// A session counts for at most about this many times the mean cost or time of both arms. One
/// runaway then cannot hide a difference, while many still show.
const OUTLIER_CAP: f64 = 20.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Moments {
    pub count: f64,
    pub sum: f64,
    pub sum_of_squares: f64,
}

impl Moments {
    pub fn of(value: f64) -> Self {
        Self { count: 1.0, sum: value, sum_of_squares: value * value }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            sum: self.sum + other.sum,
            sum_of_squares: self.sum_of_squares + other.sum_of_squares,
        }
    }

    /// As if there were that many times the sessions.
    pub fn times(self, factor: f64) -> Self {
        Self { count: self.count * factor, sum: self.sum * factor, sum_of_squares: self.sum_of_squares * factor }
    }

    /// With this added to each value.
    pub(super) fn shifted(self, by: f64) -> Self {
        let sum_of_squares = self.sum_of_squares + 2.0 * by * self.sum + by * by * self.count;
        Self { count: self.count, sum: self.sum + by * self.count, sum_of_squares }
    }

    pub fn mean(self) -> f64 {
        self.sum / self.count
    }

    pub fn variance(self) -> f64 {
        (self.sum_of_squares - self.sum * self.mean()).max(0.0) / (self.count - 1.0).max(1.0)
    }
}

/// In dollars, milliseconds, and shares from 0 to 1.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ArmMoments([Moments; Quantity::COUNT]);

impl ArmMoments {
    pub fn of(&self, quantity: Quantity) -> Moments {
        self.0[quantity as usize]
    }

    pub fn cost(&self) -> Moments {
        self.of(Quantity::CostOfSuccess).plus(self.of(Quantity::CostOfFailure))
    }

    pub fn sessions(&self) -> f64 {
        self.of(Quantity::FailureFree).count
    }

    pub fn left_out(&self) -> f64 {
        self.of(Quantity::LeftOut).count
    }

    fn plus(self, other: &Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index].plus(other.0[index])))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Stratum {
    pub number: u32,
    pub control: ArmMoments,
    pub trial: ArmMoments,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Sample(pub Vec<Stratum>);

fn unit(quantity: Quantity) -> f64 {
    match quantity {
        Quantity::CostOfSuccess | Quantity::CostOfFailure => 1e-9,
        Quantity::Time => 1e-3,
        _ => UNITS_PER_POINT.recip(),
    }
}

impl Sample {
    pub fn of<'s>(strata: impl Iterator<Item = (&'s u32, &'s ArmSums)> + Clone) -> Self {
        let cap_of = |is_meant: fn(Quantity) -> bool| {
            let cells = strata.clone().flat_map(|(_, sums)| sums.entries()).filter(|(cell, _)| is_meant(cell.quantity));
            let (count, sum) = cells.fold((0, 0), |(count, sum), (_, more)| (count + more.count, sum + more.sum));
            // The nearest power of two, since that is where cells begin.
            (OUTLIER_CAP * sum as f64 / count as f64).log2().round().exp2()
        };
        let time_cap = cap_of(|quantity| quantity == Quantity::Time);
        let cost_cap = cap_of(|quantity| quantity.is_unbounded() && quantity != Quantity::Time);
        let stratum = |(number, sums): (&u32, &ArmSums)| {
            let mut stratum = Stratum { number: *number, ..Stratum::default() };
            for (cell, sum) in sums.entries() {
                let count = sum.count as f64;
                let unit = unit(cell.quantity);
                let cap = if cell.quantity == Quantity::Time { time_cap } else { cost_cap };
                let moments = match cell.bits > 0 && (1u64 << (cell.bits - 1)) as f64 >= cap {
                    true => Moments::of(cap * unit).times(count),
                    false => Moments {
                        count,
                        sum: sum.sum as f64 * unit,
                        sum_of_squares: sum.sum_of_squares as f64 * unit * unit,
                    },
                };
                let arm = if cell.arm == Arm::Trial { &mut stratum.trial } else { &mut stratum.control };
                arm.0[cell.quantity as usize] = arm.of(cell.quantity).plus(moments);
            }
            stratum
        };
        Self(strata.clone().map(stratum).collect())
    }

    pub fn sessions_in(sums: &ArmSums) -> f64 {
        sums.entries()
            .iter()
            .filter(|(cell, _)| cell.quantity == Quantity::FailureFree)
            .map(|(_, sum)| sum.count as f64)
            .sum()
    }

    /// All strata as one.
    pub fn total(&self) -> Stratum {
        self.0.iter().fold(Stratum::default(), |total, stratum| Stratum {
            number: stratum.number,
            control: total.control.plus(&stratum.control),
            trial: total.trial.plus(&stratum.trial),
        })
    }

    pub fn sessions(&self) -> f64 {
        self.0.iter().map(|stratum| stratum.control.sessions() + stratum.trial.sessions()).sum()
    }

    /// For a watch, which has no control arm of its own: its sessions against the control arms before it.
    pub fn across_time(&self, watched: u32) -> Self {
        let trial = self.0.iter().find(|stratum| stratum.number == watched).map(|stratum| stratum.trial);
        Self(vec![Stratum { trial: trial.unwrap_or_default(), ..self.total() }])
    }

    /// With this many more sessions in an even split, that are like those so far.
    pub fn extended(&self, sessions: f64) -> Self {
        let total = self.total();
        let scaled =
            |arm: &ArmMoments| ArmMoments(arm.0.map(|moments| moments.times(sessions / 2.0 / arm.sessions().max(1.0))));
        let more = Stratum { number: total.number, control: scaled(&total.control), trial: scaled(&total.trial) };
        Self(self.0.iter().copied().chain([more]).collect())
    }

    /// The control and trial moments of something, in each stratum.
    pub fn pairs(&self, pick: impl Fn(&ArmMoments) -> Moments) -> Vec<(Moments, Moments)> {
        self.0.iter().map(|stratum| (pick(&stratum.control), pick(&stratum.trial))).collect()
    }
}
