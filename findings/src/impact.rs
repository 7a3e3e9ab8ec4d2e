//! What a finding does to its sessions, against the sessions without it, and where those sessions are.

use rrsi_model::record::LabelField;
use rrsi_model::text::one_line;

use crate::Finding;
use crate::breakdown::{Breakdown, DIMENSIONS};
use crate::totals::{NANOS_PER_USD, Totals, ratio};

/// Fewer sessions than this are no measure of anything.
pub(super) const TELLING_SESSIONS: f64 = 10.0;
/// So many standard errors are taken off a finding's harm, or a common and harmless error would lead by chance.
const CHANCE_ERRORS: f64 = 2.0;
/// A label concentrates a finding if it has most of its sessions, at this many times the rate of the others, beyond doubt.
const CONCENTRATION: f64 = 3.0;
const CONCENTRATION_ERRORS: f64 = 3.0;

impl Finding {
    /// `with` is part of `all`. Models differ in price and skill, so each session is held to others of its capability and model.
    pub(super) fn measure(&mut self, with: &Breakdown<'_>, all: &Breakdown<'_>) {
        let others = all.all.without(&with.all);
        let mut expected_failures = 0.0;
        let mut expected_nanos = 0.0;
        for (work, ours) in &with.alike {
            let alike = all.alike.get(work).map(|all| all.without(ours));
            let usual = alike.filter(|alike| alike.sessions >= TELLING_SESSIONS).unwrap_or(others);
            expected_failures += ours.sessions * ratio(usual.failed, usual.sessions).unwrap_or(0.0);
            expected_nanos +=
                ours.priced_successes * usual.nanos_per_success().or(ratio(ours.nanos, ours.priced)).unwrap_or(0.0);
        }
        self.set_harm(&with.all, &others, with.all.failed - expected_failures, with.all.nanos - expected_nanos);
        self.locate(with, all);
    }

    /// `excess` is how many more of the sessions `with` it failed than would have without, and `wasted` how many nano-dollars more they cost.
    pub(super) fn set_harm(&mut self, with: &Totals, others: &Totals, excess: f64, wasted: f64) {
        let rate = ratio(others.failed, others.sessions).unwrap_or(0.0);
        let spread = with.sessions * (1.0 + ratio(with.sessions, others.sessions).unwrap_or(0.0));
        let failure_harm = excess - CHANCE_ERRORS * (spread * rate * (1.0 - rate)).sqrt();

        // Counted in the successes that the money would have bought. Its error is bounded as if cost and success were unrelated.
        let usual_nanos = ratio(with.nanos - wasted, with.priced_successes).or(others.nanos_per_success());
        let money_harm = usual_nanos.filter(|usual| *usual > 0.0 && others.nanos > 0.0).map_or(0.0, |usual| {
            let variance = (others.nanos_squared / others.priced - (others.nanos / others.priced).powi(2)).max(0.0);
            let relative_variance = variance / others.nanos_per_success().unwrap_or(usual).powi(2);
            wasted / usual - CHANCE_ERRORS * (spread * (relative_variance + rate * (1.0 - rate))).sqrt()
        });
        let rounded = |value: f64, per_unit: f64| (value * per_unit).round() / per_unit;
        self.failed_sessions = rounded(excess.max(0.0), 10.0);
        self.wasted_usd = (with.priced > 0.0).then(|| rounded(wasted.max(0.0) / NANOS_PER_USD, 1e6));
        self.harm = rounded(failure_harm.max(money_harm).max(0.0), 10.0);
        [self.score, self.score_without] =
            [with, others].map(|totals| totals.mean_score().map(|mean| rounded(mean, 1e4)));
    }

    /// A finding's own model is no news.
    pub(super) fn locate(&mut self, with: &Breakdown<'_>, all: &Breakdown<'_>) {
        let mut places = Vec::new();
        let mut spreads = Vec::new();
        for (dimension, field) in DIMENSIONS.into_iter().enumerate() {
            let ours = &with.by_label[dimension];
            let everyone = &all.by_label[dimension];
            let name = |label| one_line(label, 80);
            let most = ours.iter().find(|(_, sessions)| **sessions > with.all.sessions / 2.0);
            if let Some((value, inside)) = most.filter(|_| field != LabelField::Model || self.model.is_none()) {
                let sessions = everyone.get(value).copied().unwrap_or(*inside);
                let errors =
                    concentration((*inside, sessions), (with.all.sessions - inside, all.all.sessions - sessions));
                places.extend(errors.map(|errors| (errors, format!("{}={}", field.name(), name(*value)))));
            }
            if field != LabelField::Tenant && everyone.len() > 1 {
                let large = everyone.iter().filter(|(_, sessions)| **sessions >= TELLING_SESSIONS);
                let rates = large.map(|(value, sessions)| (ours.get(value).unwrap_or(&0.0) / sessions, name(*value)));
                spreads.extend(extremes(rates.collect()).map(|[(most, worst), (least, best)]| {
                    format!(
                        "by {}, it is in {:.0}% of sessions with {worst} and {:.0}% with {best}",
                        field.name(),
                        100.0 * most,
                        100.0 * least
                    )
                }));
            }
        }
        // Where two labels tell the same, the first of the dimensions is named.
        self.concentrated_in = places.into_iter().rev().max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, place)| place);
        self.comparison =
            self.comparison.take().into_iter().chain(spreads).reduce(|text, more| format!("{text}; {more}"));
    }
}

/// The highest and the lowest, if they differ by a point or more.
pub(super) fn extremes(mut values: Vec<(f64, String)>) -> Option<[(f64, String); 2]> {
    values.sort_by(|a, b| a.0.total_cmp(&b.0).then_with(|| a.1.cmp(&b.1)));
    let highest = values.pop()?;
    let lowest = values.into_iter().next()?;
    (highest.0 - lowest.0 >= 0.01).then_some([highest, lowest])
}

/// By how many standard errors the rate inside is higher, if that is a concentration. Each is a part and its whole.
fn concentration(inside: (f64, f64), outside: (f64, f64)) -> Option<f64> {
    let rate_inside = ratio(inside.0, inside.1)?;
    let rate_outside = ratio(outside.0, outside.1)?;
    let both = (inside.0 + outside.0) / (inside.1 + outside.1);
    let errors = (rate_inside - rate_outside) / (both * (1.0 - both) * (inside.1.recip() + outside.1.recip())).sqrt();
    (rate_inside >= CONCENTRATION * rate_outside && errors >= CONCENTRATION_ERRORS).then_some(errors)
}
