//! What some sessions add up to. These are whole numbers, so their sum is the same in any order, as a replay needs.

use std::collections::BTreeMap;

/// Scores are summed as whole millionths.
pub(crate) const SCORE_UNITS: f64 = 1e6;
pub(crate) const NANOS_PER_USD: f64 = 1e9;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Totals {
    pub sessions: f64,
    pub succeeded: f64,
    pub failed: f64,
    pub failure_free: f64,
    pub scored: f64,
    pub score: f64,
    /// These four are of the priced sessions.
    pub priced: f64,
    pub priced_successes: f64,
    pub nanos: f64,
    pub nanos_squared: f64,
}

impl Totals {
    pub fn add(&mut self, other: &Self) {
        *self = self.combined(other, |ours, theirs| ours + theirs);
    }

    pub fn without(&self, part: &Self) -> Self {
        self.combined(part, |ours, theirs| ours - theirs)
    }

    fn combined(&self, other: &Self, combine: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            sessions: combine(self.sessions, other.sessions),
            succeeded: combine(self.succeeded, other.succeeded),
            failed: combine(self.failed, other.failed),
            failure_free: combine(self.failure_free, other.failure_free),
            scored: combine(self.scored, other.scored),
            score: combine(self.score, other.score),
            priced: combine(self.priced, other.priced),
            priced_successes: combine(self.priced_successes, other.priced_successes),
            nanos: combine(self.nanos, other.nanos),
            nanos_squared: combine(self.nanos_squared, other.nanos_squared),
        }
    }

    pub fn mean_score(&self) -> Option<f64> {
        ratio(self.score, self.scored * SCORE_UNITS)
    }

    pub fn nanos_per_success(&self) -> Option<f64> {
        ratio(self.nanos, self.priced_successes)
    }
}

pub(crate) fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

/// The value whose weights add up to most, and that sum.
pub(crate) fn commonest<T: Ord>(weighted: impl Iterator<Item = (T, f64)>) -> Option<(T, f64)> {
    let mut sums = BTreeMap::new();
    weighted.for_each(|(value, weight)| *sums.entry(value).or_insert(0.0) += weight);
    sums.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))
}
