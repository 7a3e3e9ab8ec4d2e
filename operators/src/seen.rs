//! One worker's share of the fingerprints that have been counted.
//!
//! A slice of time is either wholly in memory or wholly absent. The first record that falls in
//! an absent slice loads it from history, and a slice is forgotten only once history has all of
//! it. So a resend is found however late it comes, and memory is only a cache.

use std::collections::{BTreeSet, VecDeque};

use foldhash::{HashMap, HashSet};
use rrsi_config::MemorySettings;
use rrsi_model::history::{FINGERPRINT_SLICE, History, HistoryResult};
use rrsi_model::record::Fingerprint;
use rrsi_model::time::Time;

use crate::Tick;

/// What an empty slice weighs, in fingerprints.
const SLICE_WEIGHT: usize = 4;
/// Records with no timestamp are forgotten by this many generations.
const GENERATIONS: usize = 3;
/// A lookup reads whole files. So when a backfill meets stored time, it takes the slices ahead
/// too, until one lookup finds about this many fingerprints or takes this many slices.
const LOOKUP_FINGERPRINTS: usize = 200_000;
const LOOKUP_SLICES: usize = 20_000;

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
    slices_per_lookup: usize,
    /// Newest first; empty until the first record with no timestamp comes.
    untimed: VecDeque<HashSet<Fingerprint>>,
}

impl Seen {
    pub fn new(worker: usize, peers: usize, memory: MemorySettings) -> Self {
        let worker = worker as u64;
        let peers = peers as u64;
        Self {
            worker,
            peers,
            memory,
            slices: Default::default(),
            weight: 0,
            slices_per_lookup: 1,
            untimed: Default::default(),
        }
    }

    /// Loads what is needed to judge records of these slices, where `None` is no timestamp.
    pub fn load(
        &mut self,
        needed: impl Iterator<Item = Option<Time>>,
        tick: Tick,
        history: &impl History,
    ) -> HistoryResult<()> {
        let mut absent = BTreeSet::new();
        let mut any_untimed = false;
        for slice in needed {
            any_untimed |= slice.is_none();
            absent.extend(slice.filter(|slice| !self.slices.contains_key(slice)));
        }
        if !absent.is_empty() {
            self.load_slices(self.with_those_ahead(absent), tick, history)?;
        }
        if any_untimed && self.untimed.is_empty() {
            self.untimed.push_front(HashSet::default());
            history.untimed_fingerprints(self.memory.untimed_fingerprints, &mut |fingerprint| {
                if self.is_ours(fingerprint) {
                    self.remember_untimed(fingerprint);
                }
            })?;
        }
        Ok(())
    }

    fn is_ours(&self, fingerprint: Fingerprint) -> bool {
        fingerprint.route() % self.peers == self.worker
    }

    fn with_those_ahead(&self, mut absent: BTreeSet<Time>) -> BTreeSet<Time> {
        let ends =
            Vec::from_iter(absent.iter().copied().filter(|slice| !absent.contains(&(*slice + FINGERPRINT_SLICE))));
        let each = (self.slices_per_lookup - 1).min(LOOKUP_SLICES / ends.len());
        for end in ends {
            let ahead = (1..=each as u32).map(|count| end + count * FINGERPRINT_SLICE);
            absent.extend(ahead.filter(|slice| !self.slices.contains_key(slice)));
        }
        absent
    }

    fn load_slices(&mut self, absent: BTreeSet<Time>, tick: Tick, history: &impl History) -> HistoryResult<()> {
        self.slices.extend(absent.iter().map(|slice| (*slice, Slice { last_used: tick, ..Slice::default() })));
        self.weight += SLICE_WEIGHT * absent.len();
        let mut found = 0;
        history.fingerprints(&absent, &mut |slice, fingerprint| {
            found += 1;
            if self.is_ours(fingerprint) {
                self.weight += usize::from(self.slices.entry(slice).or_default().fingerprints.insert(fingerprint));
            }
        })?;
        let enough = LOOKUP_FINGERPRINTS.min(self.memory.fingerprints / 16);
        self.slices_per_lookup = match found {
            0 => self.slices_per_lookup,
            _ if found < enough => (2 * self.slices_per_lookup).min(LOOKUP_SLICES),
            _ => self.slices_per_lookup.div_ceil(2),
        };
        Ok(())
    }

    /// Calls `resend` with the place of each fingerprint that is not new. The slice must have been loaded.
    pub fn insert(
        &mut self,
        slice: Option<Time>,
        fingerprints: &[Fingerprint],
        tick: Tick,
        mut resend: impl FnMut(usize),
    ) {
        let Some(slice) = slice else {
            for (place, fingerprint) in fingerprints.iter().enumerate() {
                match self.untimed.iter().any(|generation| generation.contains(fingerprint)) {
                    true => resend(place),
                    false => self.remember_untimed(*fingerprint),
                }
            }
            return;
        };
        let Slice { fingerprints: known, last_used } = self.slices.entry(slice).or_default();
        let before = known.len();
        known.reserve(fingerprints.len());
        (0..fingerprints.len()).filter(|place| !known.insert(fingerprints[*place])).for_each(resend);
        *last_used = tick;
        self.weight += known.len() - before;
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
