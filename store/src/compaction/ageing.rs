//! Moves files from hot to warm to cold, and applies retention.
//!
//! The limits move in whole hot periods and whole days. So all files of one period come due
//! together and are merged, however little there is in each.

use std::time::Duration;

use rrsi_model::history::{FINGERPRINT_SLICE, History};
use rrsi_model::time::{DAY, Time};

use super::rewriting::rewrite;
use super::{Compactor, small_files};
use crate::files::builder::NewFile;
use crate::files::{FileEntry, FileKind, Tier};
use crate::{Reserve, Result};

/// A file is built in memory.
const MAX_BYTES: i64 = 64 << 20;
/// Sorting a file must not disturb which are the last ten million records.
const MAX_ROWS: i64 = 1_000_000;
/// A late record has a whole file of summaries read while its worker waits.
const MAX_SUMMARIES: i64 = 100_000;

#[derive(Clone, Copy)]
struct Limits {
    /// Commits up to this one are past their hot time.
    cooled_commit: i64,
    cold_before: Time,
    expired_before: Time,
}

#[derive(Debug, PartialEq)]
struct Move {
    inputs: Vec<FileEntry>,
    to: Tier,
}

impl Limits {
    fn is_fresh(self, file: &FileEntry) -> bool {
        file.tier == Tier::Hot && file.last_commit > self.cooled_commit
    }

    fn tier_of(self, file: &FileEntry) -> Tier {
        let is_read_often = matches!(file.kind, FileKind::CallPanes | FileKind::FailurePanes | FileKind::CohortPanes);
        let due = match file.kind {
            // A start or a forecast needs these, and they are sums: small at any age.
            FileKind::LedgerPanes
            | FileKind::ScorePanes
            | FileKind::LoadPanes
            | FileKind::ArmPanes
            | FileKind::ViewPanes => Tier::Hot,
            _ if self.is_fresh(file) => Tier::Hot,
            _ if is_read_often && small_files::is_unfinished(file) => Tier::Hot,
            _ if file.max_ts < self.cold_before => Tier::Cold,
            _ if is_read_often => Tier::Hot,
            _ => Tier::Warm,
        };
        due.max(file.tier)
    }

    fn has_expired_rows(self, file: &FileEntry) -> bool {
        file.kind.expires() && file.min_ts < self.expired_before
    }

    /// `files` are of one kind, oldest first. Only neighbours are merged, since lookups rely on that order.
    /// Those from `first_needed` on must not leave for cold storage.
    fn next_move(self, files: &[FileEntry], first_needed: usize) -> Option<Move> {
        let highest = |at: usize| if at < first_needed { Tier::Cold } else { Tier::Warm };
        let due = |at: usize| Some(self.tier_of(&files[at]).min(highest(at))).filter(|tier| *tier > files[at].tier);
        let is_expiring = |file: &&FileEntry| self.has_expired_rows(file) && !self.is_fresh(file);
        if let Some(file) = files.iter().find(is_expiring) {
            return Some(Move { inputs: vec![file.clone()], to: file.tier });
        }
        let (first, to) = (0..files.len()).find_map(|at| Some((at, due(at)?)))?;
        let max_rows = if files[first].kind == FileKind::SessionSummaries { MAX_SUMMARIES } else { MAX_ROWS };
        let mut bytes = 0;
        let mut rows = 0;
        let fits = |at: &usize| {
            bytes += files[*at].bytes;
            rows += files[*at].rows;
            *at == first
                || (due(*at) == Some(to) && !files[*at].kind.is_pane() && bytes <= MAX_BYTES && rows <= max_rows)
        };
        Some(Move { inputs: (first..files.len()).take_while(fits).map(|at| files[at].clone()).collect(), to })
    }
}

impl Compactor<'_> {
    fn next_move(&self, kind: FileKind) -> Result<Option<(Move, Limits)>> {
        let storage = &self.settings.storage;
        let now = Time::now();
        let hot = Duration::from_secs(storage.hot_seconds.get().into());
        let days_ago = |days: u32| now.floor(DAY) - days * DAY;
        let limits = Limits {
            cooled_commit: if self.is_eager { i64::MAX } else { self.last_commit_by(now.floor(hot) - hot)? },
            cold_before: days_ago(storage.warm_days.into()),
            expired_before: storage.retention_days.map_or(Time::MIN, |days| days_ago(days.get())),
        };
        let files = &self.writer.history.files.read()[&kind];
        let indexed = match kind {
            FileKind::SessionSummaries if storage.cold.is_some() => {
                FileEntry::newest_holding(files, self.settings.memory.session_index, |file| file.rows).len()
            }
            _ => 0,
        };
        Ok(limits.next_move(files, files.len() - indexed).map(|next| (next, limits)))
    }

    pub fn has_aged_files(&self) -> Result<bool> {
        FileKind::ALL.iter().try_fold(false, |found, kind| Ok(found || self.next_move(*kind)?.is_some()))
    }

    pub(super) fn age(&mut self, kind: FileKind) -> Result<bool> {
        let Some((Move { inputs, to }, limits)) = self.next_move(kind)? else { return Ok(false) };
        let first = &inputs[0];
        let objects = &self.writer.history.objects;
        let kept_from =
            if limits.has_expired_rows(first) && to == first.tier { limits.expired_before } else { Time::MIN };
        let output = if first.max_ts < kept_from {
            None
        } else {
            let location = self.location_for(first, to)?;
            if inputs.len() == 1 && kept_from == Time::MIN && (first.tier != Tier::Hot || kind.is_pane()) {
                Some(self.writer.copy(&FileEntry { tier: to, ..first.clone() }, &location)?)
            } else {
                let (entry, content) = rewrite(&inputs, NewFile::merging(&inputs, to, &location), kept_from, objects)?;
                objects.put(&entry.path, content)?;
                Some(FileEntry { summed: first.summed.clone(), ..entry })
            }
        };
        if kind == FileKind::Records && kept_from > self.writer.history.expired_before() {
            self.writer.expire_before(kept_from.min(first.max_ts.floor(FINGERPRINT_SLICE) + FINGERPRINT_SLICE))?;
        }
        let kept_rows = output.as_ref().map_or(0, |file| file.rows);
        self.writer.replace(&inputs, output)?;
        self.work.compacted_files += inputs.len();
        if matches!(kind, FileKind::Records | FileKind::Rejections) {
            self.work.expired_rows += inputs.iter().map(|file| file.rows).sum::<i64>() - kept_rows;
        }
        Ok(true)
    }

    /// The place is asked first, so that no work is done for one that is away.
    fn location_for(&self, file: &FileEntry, tier: Tier) -> Result<String> {
        match tier.place_for(file.kind, &self.settings.storage) {
            Some(place) => {
                let location = self.writer.adopt(place)?;
                location.place.check_space(&self.settings.storage, Reserve::Half).map(|()| location.name)
            }
            None => self.check_space().map(|()| self.writer.history.objects.location_of_new_files.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: Limits = Limits { cooled_commit: 5, cold_before: Time(100), expired_before: Time(10) };

    fn file(commit: i64, tier: Tier, times: [i64; 2], mib: i64) -> FileEntry {
        let (min_ts, max_ts) = (Time(times[0]), Time(times[1]));
        FileEntry {
            tier,
            min_ts,
            max_ts,
            bytes: mib << 20,
            ..NewFile::of_commit(FileKind::Records, commit, "local").entry
        }
    }

    #[test]
    fn neighbours_that_are_due_for_one_tier_move_together_up_to_a_size() {
        let mut files = vec![
            file(1, Tier::Cold, [5, 50], 1),
            file(2, Tier::Warm, [20, 99], 1),
            file(3, Tier::Hot, [20, 30], 1),
            file(4, Tier::Hot, [20, 100], 40),
            file(5, Tier::Hot, [200, 300], 20),
            file(5, Tier::Hot, [200, 300], 20),
            file(6, Tier::Hot, [0, 1], 1),
        ];
        for (count, to) in [(1, Tier::Cold), (2, Tier::Cold), (2, Tier::Warm), (1, Tier::Warm)] {
            assert_eq!(
                LIMITS.next_move(&files, files.len()),
                Some(Move { inputs: files.drain(..count).collect(), to })
            );
        }
        assert_eq!(LIMITS.next_move(&files, 1), None);
    }
}
