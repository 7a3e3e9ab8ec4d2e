//! Deletes the files that no longer count, and finds those that never did.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use rrsi_model::history::History;
use rrsi_model::time::Time;

use super::Compactor;
use crate::location::{LOCAL, Location, location_of};
use crate::objects::commit_in;
use crate::{Result, StoreError, Writer};

impl Writer {
    /// Between two dataflows: gives up what the last one wrote and did not commit. The compactor then deletes it.
    pub fn discard_staged_files(&self) -> Result<usize> {
        self.discard_strays(&self.history.objects.location_of_new_files, self.history.last_commit() + 1..=i64::MAX)
    }

    /// Those that are named after these commits, and that the catalog does not list.
    fn discard_strays(&self, location: &str, commits: RangeInclusive<i64>) -> Result<usize> {
        let objects = &self.history.objects;
        let state = self.state.lock();
        let listed = state.catalog.manifest().all_files()?;
        let discarded = state.catalog.manifest().discarded_before(Time::MAX)?;
        drop(state);
        let mut strays = BTreeSet::new();
        for known in objects.locations.all().iter().filter(|known| known.name == location) {
            known.expect_to_be_there()?;
            strays.extend(objects.list(known)?.into_iter().map(|(path, _)| path));
        }
        // The catalog may then be an old one, and what seems stray the only copy of those rows.
        if let Some(lost) =
            listed.into_iter().find(|file| location_of(&file.path) == location && !strays.remove(&file.path))
        {
            return Err(StoreError::Damaged { path: lost.path, problem: "is missing".into() });
        }
        discarded.iter().for_each(|path| _ = strays.remove(path));
        strays.retain(|path| commit_in(path).is_some_and(|commit| commits.contains(&commit)));
        // A transaction whose sync failed can come back after a crash, until another has been written over it.
        self.state.lock().catalog.manifest().discard(strays.iter(), Time::MIN).map(|()| strays.len())
    }
}

impl Compactor<'_> {
    /// A file is named after its commit. Once that commit or a later one has happened, a file that
    /// the catalog does not list will never be listed. No clock is trusted.
    pub(super) fn sweep(&mut self, location: &str) -> Result<()> {
        // A place that is no longer named may be gone for good.
        let is_named = |known: &Location| self.settings.storage.places().any(|(_, place)| known.place == place.into());
        let locations = self.writer.history.objects.locations.all();
        if location != LOCAL && !locations.iter().any(|known| known.name == location && is_named(known)) {
            return Ok(());
        }
        let past = if self.is_offline { i64::MAX } else { self.writer.history.last_commit() };
        self.work.swept_files += self.writer.discard_strays(location, 0..=past)?;
        Ok(())
    }

    pub(super) fn delete_discarded(&mut self, location: &str) -> Result<()> {
        let mut paths = self.writer.state.lock().catalog.manifest().discarded_before(self.horizon())?;
        paths.retain(|path| location_of(path) == location);
        if paths.is_empty() || self.writer.folder.are_files_held() {
            return Ok(());
        }
        let objects = &self.writer.history.objects;
        // Where a volume is not mounted, every file would seem to be gone already.
        objects
            .locations
            .all()
            .iter()
            .filter(|known| known.name == location)
            .try_for_each(Location::expect_to_be_there)?;
        paths.iter().try_for_each(|path| objects.delete(path))?;
        self.work.deleted_files += paths.len();
        self.writer.state.lock().catalog.manifest().forget_discarded(&paths)
    }
}
