//! Calls by class, and by a few fixed bounds of duration.

use rrsi_model::pane::calls::{Bucket, Calls};
use rrsi_model::record::FailureClass;
use serde::{Deserialize, Serialize};

pub const BOUNDS_MS: [f64; 11] = [10.0, 50.0, 100.0, 250.0, 500.0, 1e3, 2.5e3, 5e3, 10e3, 30e3, 120e3];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CallTotals {
    pub by_class: [i64; FailureClass::ALL.len()],
    /// Those up to each bound and over the one before, to within 1%. The last are over all.
    pub by_duration: [i64; BOUNDS_MS.len() + 1],
    pub milliseconds: f64,
}

impl CallTotals {
    pub fn of(calls: &Calls) -> Self {
        let mut totals = Self::default();
        let bounds = BOUNDS_MS.map(Bucket::of);
        for (cell, count) in calls.entries() {
            totals.by_class[cell.class() as usize] += count;
            if let Some(bucket) = cell.bucket() {
                totals.by_duration[bounds.partition_point(|bound| *bound < bucket)] += count;
                totals.milliseconds += bucket.middle_ms() * *count as f64;
            }
        }
        totals
    }

    pub fn add(&mut self, other: &Self) {
        let ours = self.by_class.iter_mut().chain(&mut self.by_duration);
        ours.zip(other.by_class.iter().chain(&other.by_duration)).for_each(|(sum, count)| *sum += count);
        self.milliseconds += other.milliseconds;
    }
}
