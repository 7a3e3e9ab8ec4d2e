//! The one compactor. It merges small files, moves history through its tiers as it ages, applies
//! retention, and deletes the files that no longer count.
//!
//! Every change is a new file, then one transaction, and much later the deletion of the old files.
//! Rows keep their `commit_id`, so a query that began before a change reads the same after it.

mod ageing;
mod merging;
mod rewriting;
mod small_files;
mod summing;
mod sweeping;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;
use rrsi_config::Harness;
use rrsi_model::time::Time;
use serde::Serialize;

use crate::files::FileKind;
use crate::{Reserve, Result, StoreError, Writer};

const RETRY_AFTER: Duration = Duration::from_secs(15);
const SWEEP_EVERY: Duration = Duration::from_hours(1);

/// One that fails holds up no other.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Chore {
    Merge(FileKind),
    Age(FileKind),
    /// These two name a location.
    Sweep(String),
    Delete(String),
    FoldCommits,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct CompactionWork {
    /// Files that went into a merge or another tier.
    pub compacted_files: usize,
    pub expired_rows: i64,
    /// Files of commits and merges that never happened.
    pub swept_files: usize,
    pub deleted_files: usize,
}

pub struct Compactor<'w> {
    writer: &'w Writer,
    /// A sweep must not meet a file that is written and not yet listed.
    _alone: MutexGuard<'w, ()>,
    pub settings: Harness,
    is_offline: bool,
    /// Takes all that has been committed to be past its hot time.
    pub is_eager: bool,
    pub work: CompactionWork,
    resting: BTreeMap<Chore, (Instant, Option<StoreError>)>,
}

impl<'w> Compactor<'w> {
    pub fn new(writer: &'w Writer, settings: &Harness) -> Self {
        Self {
            writer,
            _alone: writer.compacting.lock(),
            settings: settings.clone(),
            is_offline: Default::default(),
            is_eager: Default::default(),
            work: Default::default(),
            resting: Default::default(),
        }
    }

    /// For when no commit is under way, or will be. It tries nothing twice.
    pub fn offline(writer: &'w Writer, settings: &Harness) -> Self {
        Self { is_offline: true, ..Self::new(writer, settings) }
    }

    /// Does a little of each chore, and says whether there may be more.
    pub fn pass(&mut self) -> bool {
        let has_merged = self.attempt_each(FileKind::ALL.iter().map(|kind| Chore::Merge(*kind)));
        let has_aged =
            self.attempt_each(FileKind::ALL.iter().map(|kind| Chore::Age(*kind)).chain([Chore::FoldCommits]));
        self.tidy();
        has_merged || has_aged
    }

    /// Only deletes.
    pub fn tidy(&mut self) {
        let locations = self.writer.history.objects.locations.all().into_iter();
        self.attempt_each(
            locations.flat_map(|location| [Chore::Sweep(location.name.clone()), Chore::Delete(location.name)]),
        );
    }

    /// Why some chores are waiting to be tried again.
    pub fn problems(&self) -> Vec<String> {
        let mut problems =
            Vec::from_iter(self.resting.values().filter_map(|(_, error)| Some(error.as_ref()?.to_string())));
        problems.sort();
        problems.dedup();
        problems
    }

    fn attempt_each(&mut self, chores: impl Iterator<Item = Chore>) -> bool {
        chores.map(|chore| self.attempt(chore)).filter(|has_worked| *has_worked).count() > 0
    }

    fn attempt(&mut self, chore: Chore) -> bool {
        if self.resting.get(&chore).is_some_and(|(until, _)| self.is_offline || Instant::now() < *until) {
            return false;
        }
        let outcome = match &chore {
            Chore::Merge(kind) => self.merge_small_files(*kind),
            Chore::Age(kind) => self.age(*kind),
            Chore::Sweep(location) => self.sweep(location).map(|()| false),
            Chore::Delete(location) => self.delete_discarded(location).map(|()| false),
            Chore::FoldCommits => self.writer.state.lock().catalog.manifest().fold_old_commits(),
        };
        let has_worked = matches!(outcome, Ok(true));
        let rest = match (&outcome, &chore) {
            (Ok(_) | Err(StoreError::Damaged { .. }), Chore::Sweep(_)) => SWEEP_EVERY,
            (Err(_), _) => RETRY_AFTER,
            (Ok(_), _) => Duration::ZERO,
        };
        match rest {
            Duration::ZERO => self.resting.remove(&chore),
            rest => self.resting.insert(chore, (Instant::now() + rest, outcome.err())),
        };
        has_worked
    }

    /// No query that is still running took its snapshot before this.
    fn horizon(&self) -> Time {
        match self.is_offline && !self.writer.folder.may_have_readers() {
            true => Time::now(),
            false => Time::now() - self.settings.sql.longest_snapshot(),
        }
    }

    fn check_space(&self) -> Result<()> {
        self.writer.folder.check_space(&self.settings.storage, Reserve::Half)
    }

    fn last_commit_by(&self, time: Time) -> Result<i64> {
        self.writer.state.lock().catalog.manifest().last_commit_by(time)
    }
}
