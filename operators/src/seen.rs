//! One worker's share of the fingerprints that have been counted.
//!
//! A slice of time is either wholly in memory or wholly absent. The first record that falls in
//! an absent slice loads it from history, and a slice is forgotten only once history has all of
//! it. So a resend is found however late it comes, and memory is only a cache.

use std::collections::{BTreeSet, VecDeque};

use foldhash::{HashMap, HashSet};
use rrsi_model::config::MemorySettings;
use rrsi_model::history::{History, HistoryResult};
use rrsi_model::record::Fingerprint;
use rrsi_model::time::Time;

use crate::Tick;

/// What an empty slice weighs, in fingerprints.
const SLICE_WEIGHT: usize = 4;
/// Records with no timestamp are forgotten by this many generations.
const GENERATIONS: usize = 3;

#[derive(Default)]
struct Slice {
    fingerprints: HashSet<Fingerprint>,
    last_used: Tick,
}

pub struct Seen {
    worker: u64,
    peers: u64,
    memory: MemorySettings,
    slices: HashMap<Time, Slice>,
    weight: usize,
    /// Newest first; empty until the first record with no timestamp comes.
    untimed: VecDeque<HashSet<Fingerprint>>,
}

impl Seen {
    pub fn new(worker: usize, peers: usize, memory: MemorySettings) -> Self {
        let (worker, peers) = (worker as u64, peers as u64);
        Self { worker, peers, memory, slices: HashMap::default(), weight: 0, untimed: VecDeque::new() }
    }

    /// Loads what is needed to judge records of these slices, where `None` is no timestamp.
    pub fn load(&mut self, needed: impl Iterator<Item = Option<Time>>, history: &impl History) -> HistoryResult<()> {
        let (mut absent, mut any_untimed) = (BTreeSet::new(), false);
        for slice in needed {
            any_untimed |= slice.is_none();
            absent.extend(slice.filter(|slice| !self.slices.contains_key(slice)));
        }
        let (worker, peers) = (self.worker, self.peers);
        let is_ours = |fingerprint: Fingerprint| fingerprint.route() % peers == worker;
        if !absent.is_empty() {
            self.slices.extend(absent.iter().map(|slice| (*slice, Slice::default())));
            self.weight += SLICE_WEIGHT * absent.len();
            history.fingerprints(&absent, &mut |slice, fingerprint| {
                if is_ours(fingerprint) {
                    self.insert(Some(slice), fingerprint, 0);
                }
            })?;
        }
        if any_untimed && self.untimed.is_empty() {
            self.untimed.push_front(HashSet::default());
            history.untimed_fingerprints(self.memory.untimed_fingerprints, &mut |fingerprint| {
                if is_ours(fingerprint) {
                    self.remember_untimed(fingerprint);
                }
            })?;
        }
        Ok(())
    }

    /// Whether the fingerprint is new. Its slice must have been loaded.
    #[inline]
    pub fn insert(&mut self, slice: Option<Time>, fingerprint: Fingerprint, tick: Tick) -> bool {
        let Some(slice) = slice else {
            let is_new = !self.untimed.iter().any(|generation| generation.contains(&fingerprint));
            if is_new {
                self.remember_untimed(fingerprint);
            }
            return is_new;
        };
        let slice = self.slices.entry(slice).or_default();
        slice.last_used = tick;
        let is_new = slice.fingerprints.insert(fingerprint);
        self.weight += usize::from(is_new);
        is_new
    }

    fn remember_untimed(&mut self, fingerprint: Fingerprint) {
        // A tenth over the even share, since fingerprints do not split exactly evenly.
        let share = self.memory.untimed_fingerprints.div_ceil(self.peers as usize);
        let generation_size = share.saturating_add(share / 10).div_ceil(GENERATIONS);
        if self.untimed.front().is_none_or(|newest| newest.len() >= generation_size) {
            self.untimed.truncate(GENERATIONS);
            self.untimed.push_front(HashSet::default());
        }
        self.untimed[0].insert(fingerprint);
    }

    /// If over budget, forgets the slices that were used longest ago.
    pub fn trim(&mut self, is_durable: impl Fn(Tick) -> bool) {
        let budget = self.memory.fingerprints / self.peers as usize;
        if self.weight <= budget {
            return;
        }
        let durable = self.slices.iter().filter(|(_, slice)| is_durable(slice.last_used));
        let mut by_age: Vec<_> = durable.map(|(start, slice)| (slice.last_used, *start)).collect();
        by_age.sort_unstable();
        for (_, start) in by_age {
            if self.weight <= budget - budget / 8 {
                break;
            }
            self.weight -= self.slices.remove(&start).map_or(0, |slice| SLICE_WEIGHT + slice.fingerprints.len());
        }
    }
}
