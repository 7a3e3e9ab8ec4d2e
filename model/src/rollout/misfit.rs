//! Whether the arms are what the split should make them. Sessions that vanish from one arm, or lose their score there, are likely its worst.

use super::sample::{ArmMoments, Sample};
use super::{Measure, Stretch};

/// Arms do not fit their split if they differ by this many standard errors,
const MISFIT_ERRORS: f64 = 3.5;
/// and by this share, which would be enough to hide a fall past the margin.
const MISFIT_SHARE: f64 = 0.02;

/// Each as a part and its whole.
pub(super) fn shares_differ((old_part, old_whole): (f64, f64), (new_part, new_whole): (f64, f64)) -> bool {
    let both = (old_part + new_part) / (old_whole + new_whole);
    let error = (both * (1.0 - both) * (old_whole.recip() + new_whole.recip())).sqrt();
    (new_part / new_whole - old_part / old_whole).abs() > MISFIT_SHARE.max(MISFIT_ERRORS * error)
}

pub(super) fn misfit(all: &Sample, stretches: &[Stretch]) -> Option<String> {
    let seen = |arm: &ArmMoments| arm.sessions() + arm.left_out();
    let (mut surplus, mut spread) = (0.0, 0.0);
    for stratum in &all.0 {
        let Some(Stretch { share, .. }) = stretches.iter().find(|stretch| stretch.stratum == stratum.number) else {
            continue;
        };
        let sessions = seen(&stratum.control) + seen(&stratum.trial);
        surplus += seen(&stratum.trial) - share * sessions;
        spread += share * (1.0 - share) * sessions;
    }
    let total = all.total();
    if f64::abs(surplus) > (MISFIT_ERRORS * f64::sqrt(spread)).max(MISFIT_SHARE * spread) {
        let (in_trial, sessions) = (seen(&total.trial), seen(&total.control) + seen(&total.trial));
        return Some(format!("the arms do not fit the split: {in_trial} of {sessions} sessions are in the trial arm"));
    }

    let differs = |what: &str, part_and_whole: &dyn Fn(&ArmMoments) -> (f64, f64)| {
        let (old, new) = (part_and_whole(&total.control), part_and_whole(&total.trial));
        let [old_percent, new_percent] = [old, new].map(|(part, whole)| 100.0 * part / whole);
        shares_differ(old, new)
            .then(|| format!("the arms are not alike: {new_percent:.0}% of trial sessions {what}, and {old_percent:.0}% of the others"))
    };
    let having = |measure: Measure| move |arm: &ArmMoments| (measure.moments(arm).count, arm.sessions());
    let share_having = |measure: Measure, arm: &ArmMoments| measure.moments(arm).count / arm.sessions();
    // A change that mends crashes gets more sessions scored. What the control arm lacks can only flatter the control arm.
    let loses_scores = share_having(Measure::Score, &total.trial) < share_having(Measure::Score, &total.control);
    let has_costs = total.control.cost().sum + total.trial.cost().sum > 0.0;
    differs("log the config_version of their arm", &|arm| (arm.sessions(), seen(arm)))
        .or_else(|| differs("have a score", &having(Measure::Score)).filter(|_| loses_scores))
        .or_else(|| differs("have a known cost", &having(Measure::Cost)).filter(|_| has_costs))
}
