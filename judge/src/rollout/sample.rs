//! The sessions of one segment as the statistics take them: moments by stratum and arm.
//!
//! A canary and an even split have different shares, and traffic changes between them. So arms are compared within each
//! stratum, and the differences are averaged by their precision. That keeps the canary's evidence without its bias.

use std::sync::Arc;

use rrsi_model::pane::arms::{Arm, ArmSums, Quantity, UNITS_PER_POINT};
use rrsi_model::pane::arms::{Cell, Sum};

use super::measure::{Measure, OwnMetric};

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

    /// The root mean square, or 1 if all values are zero.
    pub(super) fn typical_size(self) -> f64 {
        let root_mean_square = (self.sum_of_squares / self.count).sqrt();
        if root_mean_square > 0.0 { root_mean_square } else { 1.0 }
    }

    pub fn variance(self) -> f64 {
        (self.sum_of_squares - self.sum * self.mean()).max(0.0) / (self.count - 1.0).max(1.0)
    }
}

/// In dollars, milliseconds, shares from 0 to 1, and the units of the user's metrics.
#[derive(Clone, Debug, Default)]
pub(super) struct ArmMoments {
    /// In the order of [`BUILT_IN`].
    built_in: [Moments; BUILT_IN.len()],
    own: Vec<(Measure, Moments)>,
}

const BUILT_IN: [Quantity; 13] = {
    use Quantity::*;
    [
        Score,
        FailureFree,
        CostOfSuccess,
        CostOfFailure,
        Time,
        Violations,
        TimeoutRate,
        ErrorRate,
        EmptyRate,
        Answered,
        Disliked,
        ModelLabelled,
        LeftOut,
    ]
};

fn place_of(quantity: Quantity) -> Option<usize> {
    BUILT_IN.iter().position(|known| *known == quantity)
}

impl ArmMoments {
    pub fn of(&self, quantity: Quantity) -> Moments {
        place_of(quantity).map(|place| self.built_in[place]).unwrap_or_default()
    }

    /// For cost, that of each session.
    pub fn measured(&self, measure: Measure) -> Moments {
        match measure {
            Measure::Score => self.of(Quantity::Score),
            Measure::FailureFree => self.of(Quantity::FailureFree),
            Measure::Cost => self.cost(),
            Measure::Latency => self.of(Quantity::Time),
            Measure::Violations => self.of(Quantity::Violations),
            Measure::TimeoutRate => self.of(Quantity::TimeoutRate),
            Measure::ErrorRate => self.of(Quantity::ErrorRate),
            Measure::EmptyRate => self.of(Quantity::EmptyRate),
            Measure::Own(_) => {
                self.own.iter().find(|(known, _)| *known == measure).map(|(_, moments)| *moments).unwrap_or_default()
            }
        }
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

    fn add_own(&mut self, measure: Measure, more: Moments) {
        match self.own.iter_mut().find(|(known, _)| *known == measure) {
            Some((_, moments)) => *moments = moments.plus(more),
            None => self.own.push((measure, more)),
        }
    }

    fn plus(mut self, other: &Self) -> Self {
        self.built_in = std::array::from_fn(|index| self.built_in[index].plus(other.built_in[index]));
        other.own.iter().for_each(|(measure, more)| self.add_own(*measure, *more));
        self
    }

    fn times(&self, factor: f64) -> Self {
        let own = self.own.iter().map(|(measure, moments)| (*measure, moments.times(factor)));
        Self { built_in: self.built_in.map(|moments| moments.times(factor)), own: own.collect() }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Stratum {
    pub number: u32,
    pub control: ArmMoments,
    pub trial: ArmMoments,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Sample {
    pub strata: Vec<Stratum>,
    pub metrics: Arc<[OwnMetric]>,
}

fn unit(quantity: Quantity) -> f64 {
    match quantity {
        Quantity::CostOfSuccess | Quantity::CostOfFailure => 1e-9,
        Quantity::Time => 1e-3,
        _ => UNITS_PER_POINT.recip(),
    }
}

fn capped(cell: &Cell, sum: &Sum, cap: f64) -> Moments {
    let count = sum.count as f64;
    let unit = unit(cell.quantity);
    match cell.bits != 0 && (1u64 << (cell.bits.abs() - 1)) as f64 >= cap {
        true => Moments::of(f64::from(cell.bits.signum()) * cap * unit).times(count),
        false => Moments { count, sum: sum.sum as f64 * unit, sum_of_squares: sum.sum_of_squares as f64 * unit * unit },
    }
}

impl Sample {
    pub fn of<'s>(strata: impl Iterator<Item = (&'s u32, &'s ArmSums)> + Clone, metrics: &Arc<[OwnMetric]>) -> Self {
        let cap_of = |is_meant: &dyn Fn(&Cell) -> bool| {
            let cells = strata.clone().flat_map(|(_, sums)| sums.entries()).filter(|(cell, _)| is_meant(cell));
            let (count, sum) = cells.fold((0, 0), |(count, sum), (_, more)| (count + more.count, sum + more.sum.abs()));
            // The nearest power of two, since that is where cells begin.
            (OUTLIER_CAP * sum as f64 / count as f64).log2().round().exp2()
        };
        let time_cap = cap_of(&|cell| cell.quantity == Quantity::Time);
        let cost_cap = cap_of(&|cell| matches!(cell.quantity, Quantity::CostOfSuccess | Quantity::CostOfFailure));
        // A metric of something rare is zero in most sessions, and the others are no outliers for that.
        let own_cap = |metric: &OwnMetric| cap_of(&|cell| cell.quantity == Quantity::Own(metric.id) && cell.bits != 0);
        let own_caps = Vec::from_iter(metrics.iter().map(own_cap));
        let stratum = |(number, sums): (&u32, &ArmSums)| {
            let mut stratum = Stratum { number: *number, ..Stratum::default() };
            for (cell, sum) in sums.entries() {
                let arm = if cell.arm == Arm::Trial { &mut stratum.trial } else { &mut stratum.control };
                if let Some(place) = place_of(cell.quantity) {
                    let cap = if cell.quantity == Quantity::Time { time_cap } else { cost_cap };
                    arm.built_in[place] = arm.built_in[place].plus(capped(cell, sum, cap));
                } else if let Some(place) = metrics.iter().position(|metric| cell.quantity == Quantity::Own(metric.id))
                {
                    arm.add_own(metrics[place].measure, capped(cell, sum, own_caps[place]));
                }
            }
            stratum
        };
        Self { strata: strata.clone().map(stratum).collect(), metrics: Arc::clone(metrics) }
    }

    /// The built-in ones, and then the user's.
    pub fn guardrails(&self) -> impl Iterator<Item = Measure> {
        let own = self.metrics.iter().filter(|metric| metric.margin.is_some());
        Measure::GUARDRAILS.into_iter().chain(own.map(|metric| metric.measure))
    }

    pub fn metric(&self, measure: Measure) -> Option<&OwnMetric> {
        self.metrics.iter().find(|metric| metric.measure == measure)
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
        self.strata.iter().fold(Stratum::default(), |total, stratum| Stratum {
            number: stratum.number,
            control: total.control.plus(&stratum.control),
            trial: total.trial.plus(&stratum.trial),
        })
    }

    pub fn sessions(&self) -> f64 {
        self.strata.iter().map(|stratum| stratum.control.sessions() + stratum.trial.sessions()).sum()
    }

    /// For a watch, which has no control arm of its own: its sessions against the control arms before it.
    pub fn across_time(&self, watched: u32) -> Self {
        let trial = self.strata.iter().find(|stratum| stratum.number == watched).map(|stratum| stratum.trial.clone());
        Self {
            strata: vec![Stratum { trial: trial.unwrap_or_default(), ..self.total() }],
            metrics: Arc::clone(&self.metrics),
        }
    }

    /// With this many more sessions in an even split, that are like those so far.
    pub fn extended(&self, sessions: f64) -> Self {
        let total = self.total();
        let scaled = |arm: &ArmMoments| arm.times(sessions / 2.0 / arm.sessions().max(1.0));
        let more = Stratum { number: total.number, control: scaled(&total.control), trial: scaled(&total.trial) };
        Self { strata: self.strata.iter().cloned().chain([more]).collect(), metrics: Arc::clone(&self.metrics) }
    }

    /// The control and trial moments of something, in each stratum.
    pub fn pairs(&self, pick: impl Fn(&ArmMoments) -> Moments) -> Vec<(Moments, Moments)> {
        self.strata.iter().map(|stratum| (pick(&stratum.control), pick(&stratum.trial))).collect()
    }
}
