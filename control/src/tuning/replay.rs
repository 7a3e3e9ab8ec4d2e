//! Past outcomes: how a setting has done, and how another value would have.

use rrsi_config::Parameter;
use rrsi_decisions::tuning::{Judged, Results, Setting};
use rrsi_memory::evaluator::ranked_pairs;
use rrsi_memory::recall::Ranking;

const MIN_REPAIRS: usize = 3;
const MIN_JUDGED: usize = 50;
/// A multiplier must save this many rollouts a repair, and a half-life add this much AUC.
const MIN_SAVED_ROLLOUTS: f64 = 0.3;
const MIN_AUC_GAIN: f64 = 0.05;
/// A template rounds its values, so one this close to a value that worked is taken to work.
const CLOSE_ENOUGH: f64 = 0.95;

/// The rollouts that one template made for one tool, until the trouble ended or it gave up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RepairChain {
    /// The value that was promoted last, over the one at the start. `None` if every rollout failed.
    pub growth: Option<f64>,
    pub rollouts: u32,
    pub rolled_back: u32,
}

pub enum ReplaySet {
    Repairs(Vec<RepairChain>),
    Recalls(Vec<Judged>),
}

impl ReplaySet {
    /// `None` with too few cases to go by.
    pub fn results(&self) -> Option<Results> {
        match self {
            Self::Repairs(all) if all.len() >= MIN_REPAIRS => {
                let repaired = all.iter().filter(|repair| repair.growth.is_some()).count();
                let rollouts: u32 = all.iter().map(|repair| repair.rollouts).sum();
                Some(Results::Repairs {
                    cases: all.len(),
                    rollouts_per_repair: f64::from(rollouts) / (repaired as f64).max(0.5),
                    rolled_back_share: all.iter().filter(|repair| repair.rolled_back > 0).count() as f64
                        / all.len() as f64,
                })
            }
            Self::Recalls(all) if all.len() >= MIN_JUDGED => {
                let useless = all.iter().filter(|judged| !judged.was_useful).count();
                Some(Results::Recalls { cases: all.len(), useless_share: useless as f64 / all.len() as f64 })
            }
            _ => None,
        }
    }

    /// The value that would have done clearly best, with what it would have done.
    pub fn better_value(&self, setting: Setting, current: f64, declared: &Parameter) -> Option<(f64, String)> {
        self.results()?;
        let allowed =
            |value: f64| (100.0 * value).round().min((100.0 * declared.max.unwrap_or(f64::MAX)).floor()) / 100.0;
        let is_allowed = |value: &f64| declared.admits(&(*value).into());
        match (self, setting) {
            (Self::Repairs(all), _) => {
                let configured = declared.default.as_f64()?;
                let growths = Vec::from_iter(all.iter().filter_map(|repair| repair.growth));
                let values = growths.iter().copied().map(allowed).filter(|value| *value > current);
                let (value, rounds) =
                    lowest(values.filter(is_allowed), |value| mean_rounds(&growths, value, configured))?;
                (growths.len() >= MIN_REPAIRS
                    && mean_rounds(&growths, current, configured) - rounds >= MIN_SAVED_ROLLOUTS)
                    .then(|| (value, format!("replayed, these repairs take {rounds:.1} rollouts each")))
            }
            (Self::Recalls(all), Setting::MinSimilarity) => {
                let dropped = |value: f64| {
                    let under = all.iter().filter(|judged| judged.similarity < value);
                    under.fold((0.0, 0.0), |(net, count), judged| {
                        (net + if judged.was_useful { 1.0 } else { -1.0 }, count + 1.0)
                    })
                };
                let values = (1..=8).map(|steps| allowed(current + 0.05 * f64::from(steps)));
                let (value, _) = lowest(values.filter(is_allowed), |value| dropped(value).0)?;
                let (net, count): (f64, f64) = dropped(value);
                (net < -2.0 * count.sqrt()).then(|| {
                    (value, format!("of the {count} that it leaves out, {} were useless", (count - net) / 2.0))
                })
            }
            (Self::Recalls(all), _) => {
                let misordered = |half_life: f64| {
                    let rank =
                        |judged: &Judged| Ranking::rank(judged.similarity, judged.context, judged.age_days, half_life);
                    let (right, pairs) = ranked_pairs(all.iter().map(|judged| (rank(judged), judged.was_useful)));
                    1.0 - right / pairs
                };
                let (value, wrong) = lowest([current / 2.0, current * 2.0].into_iter().filter(is_allowed), misordered)?;
                (misordered(current) - wrong >= MIN_AUC_GAIN).then(|| {
                    (
                        value,
                        format!(
                            "replayed, useful ones rank above useless ones {:.0}% of the time",
                            100.0 * (1.0 - wrong)
                        ),
                    )
                })
            }
        }
    }
}

/// The value with the lowest cost, and that cost. Of equals, the smallest.
fn lowest(values: impl Iterator<Item = f64>, cost: impl Fn(f64) -> f64) -> Option<(f64, f64)> {
    values.map(|value| (value, cost(value))).min_by(|a, b| a.1.total_cmp(&b.1).then(a.0.total_cmp(&b.0)))
}

/// How many multiplications reach a value that is known to work: one by `first`, and the others by `later`.
fn mean_rounds(growths: &[f64], first: f64, later: f64) -> f64 {
    let rounds = |growth: &f64| 1.0 + (CLOSE_ENOUGH * growth / first).log(later.max(1.01)).ceil().max(0.0);
    growths.iter().map(rounds).sum::<f64>() / growths.len() as f64
}

#[cfg(test)]
mod tests {
    use super::*;
    use rrsi_config::Harness;

    fn better(setting: Setting, set: &ReplaySet) -> Option<f64> {
        let declared = setting.declared(&Harness::default());
        set.better_value(setting, declared.default.as_f64().unwrap(), &declared).map(|(value, _)| value)
    }

    #[test]
    fn a_multiplier_that_needs_a_second_round_grows_just_enough() {
        let of = |growths: &[f64]| {
            let repair =
                |growth: &f64| RepairChain { growth: (*growth > 0.0).then_some(*growth), rollouts: 2, rolled_back: 0 };
            ReplaySet::Repairs(growths.iter().map(repair).collect())
        };
        assert_eq!(better(Setting::TimeoutMultiplier, &of(&[2.2, 2.3, 1.5])), Some(2.2));
        assert_eq!(better(Setting::TimeoutMultiplier, &of(&[9.0; 3])), Some(3.0));
        assert_eq!(better(Setting::BackoffMultiplier, &of(&[16.0; 3])), Some(16.0));
        for enough in [&[1.5; 9][..], &[2.2; 2], &[2.2, 2.2, 0.0], &[2.2, 1.5, 1.5, 1.5]] {
            assert_eq!(better(Setting::TimeoutMultiplier, &of(enough)), None, "{enough:?}");
        }
    }

    #[test]
    fn recall_follows_what_was_useful() {
        let of = |is_useful: fn(f64, f64) -> bool| {
            let judged = |number: u32| {
                let (similarity, age_days) = (0.555 + f64::from(number % 40) / 100.0, f64::from(number % 11));
                Judged { similarity, context: 1.0, age_days, was_useful: is_useful(similarity, age_days) }
            };
            [Setting::MinSimilarity, Setting::HalfLifeDays]
                .map(|setting| better(setting, &ReplaySet::Recalls((0..440).map(judged).collect())))
        };
        assert_eq!(of(|similarity, _| similarity > 0.7), [Some(0.7), Some(14.0)]);
        assert_eq!(of(|_, _| true), [None, None]);
    }
}
