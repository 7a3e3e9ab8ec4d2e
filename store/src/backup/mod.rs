//! A copy of the catalog at one moment, with every file that it lists, from all locations.
//!
//! Files never change, so only new ones are copied. The catalog is written last, and so a backup
//! that is cut short leaves the one before it whole.

mod repair;
mod restore;

use std::collections::BTreeMap;

use serde::Serialize;

use crate::catalog::{Catalog, check_header};
use crate::files::FileEntry;
use crate::folder::{BACKUP_MARKER, Folder, SCRATCH_CATALOG};
use crate::location::{LOCAL, Location, path_in};
use crate::objects::Objects;
use crate::storage_url::{StorageUrl, make_durably};
use crate::verify::{Verification, check};
use crate::{Result, StoreError};

pub use self::repair::Repair;

/// Not `catalog.sqlite`, so that nothing takes a backup for a data folder and writes to it.
const CATALOG: &str = "backup.sqlite";
#[derive(Debug, Default, Serialize)]
pub struct Copied {
    pub commit: i64,
    pub files: usize,
    pub bytes: i64,
    pub copied_files: usize,
    pub copied_bytes: i64,
}

pub struct Backup {
    location: Location,
    objects: Objects,
}

impl Backup {
    pub fn at(place: StorageUrl) -> Result<Self> {
        let location = Location { name: LOCAL.into(), place };
        Ok(Self { objects: Objects::in_location(&location)?, location })
    }

    fn error(&self, problem: &str) -> StoreError {
        self.location.place.error(problem)
    }

    /// It may run beside a writer. `on_file` is told the bytes done and due.
    pub fn take(&self, folder: &Folder, mut on_file: impl FnMut(i64, i64)) -> Result<Copied> {
        let live = Catalog::open_to_read(folder)?;
        let _alone = folder.lock_for_backup()?;
        let _held = folder.hold_files()?;
        self.claim(live.manifest().folder_id()?)?;
        let scratch = folder.scratch(SCRATCH_CATALOG)?;
        live.copy_to(&scratch)?;
        let snapshot = Catalog::open_copy(&scratch, folder)?;
        let files = snapshot.manifest().all_files()?;
        let sources = Objects::new(snapshot.manifest().locations()?, LOCAL)?;

        let mut there = BTreeMap::from_iter(self.objects.list(&self.location)?);
        let mut copied =
            Copied { commit: snapshot.manifest().checkpoint()?.commit, files: files.len(), ..Copied::default() };
        let due = files.iter().map(|file| file.bytes).sum();
        for file in &files {
            let path = path_in(LOCAL, &file.path);
            if there.remove(&path) != Some(file.bytes as u64) {
                self.objects.put(&path, sources.content(file)?.into())?;
                copied.copied_files += 1;
                copied.copied_bytes += file.bytes;
            }
            copied.bytes += file.bytes;
            on_file(copied.bytes, due);
        }
        // A backup that was cut short may have left files whose names are not yet on disk.
        self.location.place.sync_files()?;
        snapshot.manifest().cut_loose()?;
        drop(snapshot);
        self.objects.put(CATALOG, std::fs::read(&scratch).map_err(|cause| folder.error(cause))?.into())?;
        there.keys().try_for_each(|outdated| self.objects.delete(outdated))?;
        Ok(copied)
    }

    fn claim(&self, folder_id: i64) -> Result<()> {
        let place = &self.location.place;
        let id = format!("{folder_id:016x}\n");
        if let StorageUrl::Folder(path) = place {
            make_durably(path).map_err(|cause| place.error(cause))?;
        }
        match self.objects.get(BACKUP_MARKER)? {
            Some(known) if known == id => {}
            Some(_) => return Err(self.error("it holds the backup of another data folder; name an empty place")),
            None if self.objects.is_empty(place)? => {}
            None => return Err(self.error("it is neither empty nor a backup; name an empty place")),
        }
        place.make_private()?;
        self.objects.put(BACKUP_MARKER, id.into())?;
        place.prepare("")
    }

    fn catalog_bytes(&self) -> Result<bytes::Bytes> {
        let catalog = self.objects.get(CATALOG)?.ok_or_else(|| self.error("it holds no finished backup"))?;
        check_header(&catalog, &Folder::new(self.location.place.to_string())).map(|()| catalog)
    }

    pub fn verify(&self, on_file: impl FnMut(i64, i64)) -> Result<Verification> {
        let copy = tempfile::NamedTempFile::new().map_err(|cause| self.location.place.error(cause))?;
        std::fs::write(&copy, self.catalog_bytes()?).map_err(|cause| self.location.place.error(cause))?;
        check(&Catalog::open_copy(copy.path(), &Folder::new(self.location.place.to_string()))?, &self.objects, on_file)
    }

    /// Checked against this entry, whatever its location.
    fn content(&self, file: &FileEntry) -> Result<bytes::Bytes> {
        let content = self.objects.content(&FileEntry { path: path_in(LOCAL, &file.path), ..file.clone() });
        content.map_err(|error| match error {
            StoreError::Damaged { path, problem } => self.error(&format!("{path} {problem}")),
            other => other,
        })
    }
}
