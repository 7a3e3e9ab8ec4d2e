//! The places outside the data folder that hold its files, and which folder they belong to.

use rustix::fs::MetadataExt;

use super::Manifest;
use crate::location::{Location, Locations, NAME_BYTES};
use crate::{Result, StoreError};

/// The inode of the catalog that the locations belong to.
const OWNER: &str = "owner";

impl Manifest<'_> {
    pub(crate) fn outside_locations(&self) -> Result<Vec<Location>> {
        self.db.rows("SELECT name, place FROM locations", [], |row| {
            Ok(Location { name: row.get(0)?, place: row.get::<_, String>(1)?.as_str().into() })
        })
    }

    pub fn locations(&self) -> Result<Locations> {
        Ok(self.outside_locations()?.into_iter().chain([self.db.folder.own_location()]).collect())
    }

    pub(crate) fn record_location(&self, location: &Location) -> Result<()> {
        self.db.execute("INSERT OR REPLACE INTO locations VALUES (?, ?)", [&location.name, &location.place.to_string()])
    }

    /// A copy of a data folder would delete files that the original needs, and the original those of the copy.
    pub(crate) fn check_is_original(&self) -> Result<()> {
        match self.outside_locations()?.first() {
            Some(shared) if self.db.note(OWNER)? != self.inode()? => {
                Err(StoreError::Copied { path: self.db.folder.path().to_owned(), place: shared.place.to_string() })
            }
            _ => self.claim_locations(),
        }
    }

    /// For a data folder that has moved.
    pub fn claim_locations(&self) -> Result<()> {
        self.db.set_note(OWNER, self.inode()?)
    }

    fn inode(&self) -> Result<i64> {
        Ok(self.db.file_path.metadata().map_err(|cause| self.db.folder.error(cause))?.ino().cast_signed())
    }

    /// Cuts a copy loose from its locations, and from the processes that ran beside it.
    pub(crate) fn cut_loose(&self) -> Result<()> {
        let own_path =
            "UPDATE files SET path = substr(path, ?1 + 2) WHERE substr(path, 1, ?1) IN (SELECT name FROM locations)";
        self.db.execute(own_path, [NAME_BYTES as i64])?;
        Ok(self
            .db
            .connection
            .execute_batch("DELETE FROM locations; DELETE FROM discarded_files; DELETE FROM leases")?)
    }

    /// Random. A restored folder has a new one.
    pub(crate) fn folder_id(&self) -> Result<i64> {
        self.db.note("folder_id")
    }

    pub(crate) fn set_folder_id(&self, id: i64) -> Result<()> {
        self.db.set_note("folder_id", id)
    }
}
