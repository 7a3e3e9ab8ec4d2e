//! Whether the arms are what the split should make them. Sessions that vanish from one arm, or lose their score there, are likely its worst.

use rrsi_model::pane::arms::Quantity;

use super::EvaluationWindow;
use super::sample::{ArmMoments, Sample};

/// Arms do not fit their split if they differ by this many standard errors,
const MISFIT_ERRORS: f64 = 3.5;
/// and by this share, which would be enough to hide a fall past the margin.
const MISFIT_SHARE: f64 = 0.02;

/// A trial arm that is short by this many holds a promotion, until more sessions show a sample-ratio mismatch or dispel it.
const SHORTFALL_ERRORS: f64 = 2.0;

/// Each as a part and its whole.
pub(super) fn shares_differ((old_part, old_whole): (f64, f64), (new_part, new_whole): (f64, f64)) -> bool {
    let both = (old_part + new_part) / (old_whole + new_whole);
    let error = (both * (1.0 - both) * (old_whole.recip() + new_whole.recip())).sqrt();
    (new_part / new_whole - old_part / old_whole).abs() > MISFIT_SHARE.max(MISFIT_ERRORS * error)
}

fn seen(arm: &ArmMoments) -> f64 {
    arm.sessions() + arm.left_out()
}

/// How many more sessions the trial arm has than its share, if that is over so many standard errors.
fn surplus_past(errors: f64, all: &Sample, windows: &[EvaluationWindow]) -> Option<f64> {
    let mut surplus = 0.0;
    let mut spread = 0.0;
    for stratum in &all.strata {
        let Some(EvaluationWindow { share, .. }) = windows.iter().find(|window| window.stratum == stratum.number)
        else {
            continue;
        };
        let sessions = seen(&stratum.control) + seen(&stratum.trial);
        surplus += seen(&stratum.trial) - share * sessions;
        spread += share * (1.0 - share) * sessions;
    }
    (f64::abs(surplus) > (errors * f64::sqrt(spread)).max(MISFIT_SHARE * spread)).then_some(surplus)
}

pub(super) fn shortfall(all: &Sample, windows: &[EvaluationWindow]) -> Option<String> {
    let missing = -surplus_past(SHORTFALL_ERRORS, all, windows).filter(|surplus| *surplus < 0.0)?;
    Some(format!("the trial arm is {missing:.0} sessions short of its share, which may be chance"))
}

pub(super) fn ratio_mismatch(all: &Sample, windows: &[EvaluationWindow]) -> Option<String> {
    let total = all.total();
    if surplus_past(MISFIT_ERRORS, all, windows).is_some() {
        let in_trial = seen(&total.trial);
        let sessions = seen(&total.control) + seen(&total.trial);
        return Some(format!("the arms do not fit the split: {in_trial} of {sessions} sessions are in the trial arm"));
    }

    let differs = |what: &str, part_and_whole: &dyn Fn(&ArmMoments) -> (f64, f64)| {
        let old = part_and_whole(&total.control);
        let new = part_and_whole(&total.trial);
        let [old_percent, new_percent] = [old, new].map(|(part, whole)| 100.0 * part / whole);
        shares_differ(old, new)
            .then(|| format!("the arms are not alike: {new_percent:.0}% of trial sessions {what}, and {old_percent:.0}% of the others"))
    };
    let counting = |quantity: Quantity| move |arm: &ArmMoments| (arm.of(quantity).count, arm.sessions());
    let rise = |quantity: Quantity| {
        let [old, new] = [&total.control, &total.trial].map(|arm| arm.of(quantity).count / arm.sessions());
        new - old
    };
    // Only one way. A change that mends crashes gets more sessions scored, and what the control arm lacks can only flatter it.
    let falls = |what: &str, quantity| differs(what, &counting(quantity)).filter(|_| rise(quantity) < 0.0);
    let has_costs = total.control.cost().sum + total.trial.cost().sum > 0.0;
    differs("log the config_version of their arm", &|arm| (arm.sessions(), seen(arm)))
        .or_else(|| falls("have a score", Quantity::Score))
        .or_else(|| falls("give an answer", Quantity::Answered))
        .or_else(|| differs("are disliked", &counting(Quantity::Disliked)).filter(|_| rise(Quantity::Disliked) > 0.0))
        .or_else(|| differs("have a known cost", &|arm| (arm.cost().count, arm.sessions())).filter(|_| has_costs))
}
