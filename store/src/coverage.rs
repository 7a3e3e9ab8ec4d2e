//! Which slices of time a file has records in. A few late steps stretch a file's oldest and
//! newest time over everything between; its coverage stays narrow.

use std::collections::BTreeSet;

use rrsi_model::history::FINGERPRINT_SLICE;
use rrsi_model::time::Time;
use serde::{Deserialize, Serialize};

const MAX_RANGES: usize = 256;

/// The starts of the first and last slice of each range, in microseconds. It may cover more
/// slices than it was made from, but never fewer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coverage(Vec<(i64, i64)>);

impl Coverage {
    pub fn of(slices: &BTreeSet<Time>) -> Self {
        let mut ranges: Vec<_> = slices.iter().map(|slice| (slice.0, slice.0)).collect();
        let mut bridged_gap = FINGERPRINT_SLICE.as_micros() as i64;
        loop {
            ranges.dedup_by(|next, kept| {
                let is_near = next.0 - kept.1 <= bridged_gap;
                if is_near {
                    kept.1 = next.1;
                }
                is_near
            });
            if ranges.len() <= MAX_RANGES {
                return Self(ranges);
            }
            bridged_gap *= 2;
        }
    }

    pub fn has_any(&self, slices: &BTreeSet<Time>) -> bool {
        self.0.iter().any(|(first, last)| slices.range(Time(*first)..=Time(*last)).next().is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_step_does_not_cover_the_time_between() {
        let slices = |numbers: &[i64]| numbers.iter().map(|number| Time::from_seconds(number * 10)).collect();
        let coverage = Coverage::of(&slices(&[3, 100, 101, 102]));
        assert_eq!([3, 4, 99, 101, 103].map(|n| coverage.has_any(&slices(&[n]))), [true, false, false, true, false]);
    }

    #[test]
    fn scattered_slices_are_all_covered_by_few_ranges() {
        let slices: BTreeSet<_> = (0..5000).map(|number| Time::from_seconds(number * number * 10)).collect();
        let coverage = Coverage::of(&slices);
        assert!(coverage.0.len() <= MAX_RANGES && slices.iter().all(|slice| coverage.has_any(&[*slice].into())));
    }
}
