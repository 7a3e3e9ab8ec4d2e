//! The arm panes of one rollout, summed as they settle. A check costs by its segments, and never by its sessions.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use rrsi_model::pane::arms::{ArmSums, Segment};
use rrsi_model::pane::{Additive, ArmPane};
use rrsi_model::time::Time;

use super::measure::OwnMetric;
use super::sample::Sample;

/// A label with a new value in every session must not fill memory. One with any share of the traffic is among the first.
const MAX_SEGMENTS: usize = 20_000;

#[derive(Clone, Debug, Default)]
pub struct Evidence {
    /// By stratum.
    settled: HashMap<Segment, BTreeMap<u32, ArmSums>>,
    pending: BTreeMap<Time, HashMap<(Segment, u32), ArmSums>>,
    /// Of all sessions that settled after `recent_since`, by stratum.
    recent: BTreeMap<u32, ArmSums>,
    recent_since: Time,
    metrics: Arc<[OwnMetric]>,
}

impl Evidence {
    /// It is weighed by the built-in measures, and by these.
    pub fn judge_by(&mut self, metrics: &Arc<[OwnMetric]>) {
        self.metrics = Arc::clone(metrics);
    }

    /// It counts from the next [`Self::settle`] after its start.
    pub fn add(&mut self, ArmPane { key, start, value }: ArmPane) {
        if !self.settled.contains_key(&key.segment) {
            if self.settled.len() >= MAX_SEGMENTS && key.segment > Segment::Reached {
                return;
            }
            self.settled.insert(key.segment.clone(), BTreeMap::new());
        }
        self.pending.entry(start).or_default().entry((key.segment, key.stratum)).or_default().add(&value);
    }

    pub fn settle(&mut self, now: Time) {
        while let Some(due) = self.pending.first_entry().filter(|slice| *slice.key() <= now) {
            let (start, panes) = due.remove_entry();
            for ((segment, stratum), sums) in panes {
                if segment == Segment::All && start > self.recent_since {
                    self.recent.entry(stratum).or_default().add(&sums);
                }
                self.settled.entry(segment).or_default().entry(stratum).or_default().add(&sums);
            }
        }
    }

    /// Starts a new window of recent sessions.
    pub(super) fn forget_recent(&mut self, now: Time) {
        self.recent = BTreeMap::new();
        self.recent_since = now;
    }

    /// The arms of each stratum from this one on.
    pub(super) fn sample(&self, segment: &Segment, first_stratum: u32) -> Sample {
        Sample::of(
            self.settled.get(segment).into_iter().flat_map(|strata| strata.range(first_stratum..)),
            &self.metrics,
        )
    }

    /// Of all sessions, with only the recent ones in the last of these strata.
    pub(super) fn recent_sample(&self, first_stratum: u32, last_stratum: u32) -> Sample {
        let earlier =
            self.settled.get(&Segment::All).into_iter().flat_map(|strata| strata.range(first_stratum..last_stratum));
        Sample::of(earlier.chain(self.recent.range(last_stratum..)), &self.metrics)
    }

    /// The tenants and capabilities that have at least this many sessions, in order.
    pub(super) fn labelled_segments(&self, first_stratum: u32, min_sessions: f64) -> Vec<&Segment> {
        let is_large = |strata: &BTreeMap<u32, ArmSums>| {
            strata.range(first_stratum..).map(|(_, sums)| Sample::sessions_in(sums)).sum::<f64>() >= min_sessions
        };
        let large = self.settled.iter().filter(|(segment, strata)| **segment > Segment::Reached && is_large(strata));
        let mut segments = Vec::from_iter(large.map(|(segment, _)| segment));
        segments.sort_unstable();
        segments
    }
}
