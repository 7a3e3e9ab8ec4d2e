//! Keeps a producer of garbage from filling the disk: past a daily budget, rejected records
//! are only counted and sampled.

use std::sync::atomic::{AtomicI64, Ordering};

use parking_lot::Mutex;
use rrsi_model::intake::Rejection;
use rrsi_model::time::{DAY, Time};
use serde::{Deserialize, Serialize};

/// Past the budget, each worker keeps this many of each cause per commit, cut to this length.
const SAMPLES: i64 = 3;
const SAMPLE_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct RejectionCount {
    pub records: i64,
    pub kept: i64,
    pub kept_bytes: i64,
}

pub struct RejectionBudget {
    bytes_per_day: i64,
    /// The day, and the bytes kept in it.
    used: Mutex<(Time, i64)>,
    /// Each counts what it keeps this many times, so together they stay within the budget.
    processes: AtomicI64,
}

impl RejectionBudget {
    pub fn new(mib_per_day: u32, now: Time, used_today: i64) -> Self {
        let used = Mutex::new((now.floor(DAY), used_today));
        Self { bytes_per_day: i64::from(mib_per_day) << 20, used, processes: 1.into() }
    }

    pub fn share_among(&self, processes: usize) {
        self.processes.store(processes as i64, Ordering::Relaxed);
    }

    /// Counts the rejection, and returns what is to be kept of it.
    pub fn admit(&self, rejection: &Rejection, count: &mut RejectionCount) -> Option<Rejection> {
        let mut used = self.used.lock();
        if rejection.ts.floor(DAY) > used.0 {
            *used = (rejection.ts.floor(DAY), 0);
        }
        count.records += 1;
        let length = match used.1 < self.bytes_per_day {
            true => rejection.raw.len(),
            false if count.kept < SAMPLES => rejection.raw.floor_char_boundary(SAMPLE_BYTES),
            false => return None,
        };
        let bytes = (length + rejection.reason.len()) as i64;
        used.1 += bytes * self.processes.load(Ordering::Relaxed);
        count.kept += 1;
        count.kept_bytes += bytes;
        let mut kept = rejection.clone();
        kept.raw.truncate(length);
        Some(kept)
    }
}
