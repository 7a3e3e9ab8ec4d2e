//! A new data folder from a backup. It shares nothing with the backup, or with the folder that was backed up.

use std::collections::BTreeMap;

use rrsi_config::Storage;

use super::{Backup, Copied};
use crate::catalog::Catalog;
use crate::folder::{Folder, RESTORING_CATALOG};
use crate::location::{LOCAL, Location, path_in};
use crate::objects::Objects;
use crate::storage_url::sync;
use crate::{Result, StoreError};

impl Backup {
    /// Each file goes where `storage` has its tier. The catalog gets its name last, so a restore that is cut
    /// short is no data folder, and can be run again.
    pub fn restore(&self, folder: &Folder, storage: &Storage, mut on_file: impl FnMut(i64, i64)) -> Result<Copied> {
        let content = self.catalog_bytes()?;
        if !matches!(folder.has_catalog(), Err(StoreError::HalfRestored(_))) && folder.has_catalog()? {
            return Err(StoreError::Occupied(folder.path().to_owned()));
        }
        folder.make_folders()?;
        let _alone = folder.lock_for_writing()?;
        let unfinished = folder.scratch(RESTORING_CATALOG)?.keep();
        let unfinished = unfinished.map_err(|cause| folder.error(cause.error))?;
        std::fs::write(&unfinished, content).and_then(|()| sync(folder.path())).map_err(|cause| folder.error(cause))?;
        let catalog = Catalog::open_copy(&unfinished, folder)?;
        let files = catalog.manifest().all_files()?;
        let objects = Objects::new(catalog.manifest().locations()?, LOCAL)?;

        let mut copied =
            Copied { commit: catalog.manifest().checkpoint()?.commit, files: files.len(), ..Copied::default() };
        let due = files.iter().map(|file| file.bytes).sum();
        let mut names = BTreeMap::from([(None, LOCAL.to_owned())]);
        catalog.atomically(|| {
            for file in &files {
                let place = file.tier.place_for(file.kind, storage).or(storage.shared.as_deref());
                if let Some(new) = place.filter(|_| !names.contains_key(&place)) {
                    let location = Location::find_or_create(Vec::new(), new)?;
                    catalog.manifest().record_location(&location)?;
                    names.insert(place, location.name.clone());
                    objects.locations.insert(location);
                }
                let path = path_in(&names[&place], &file.path);
                objects.put(&path, self.content(file)?.into())?;
                catalog.manifest().move_file(&file.path, &path)?;
                copied.bytes += file.bytes;
                on_file(copied.bytes, due);
            }
            catalog.manifest().claim_locations()?;
            catalog.manifest().set_folder_id(rand::random())
        })?;
        drop(catalog);
        // SQLite would play the log of a lost catalog into this one.
        for side_file in ["sqlite-wal", "sqlite-shm"].map(|name| folder.catalog_path().with_extension(name)) {
            if side_file.exists() {
                std::fs::remove_file(side_file)
                    .and_then(|()| sync(folder.path()))
                    .map_err(|cause| folder.error(cause))?;
            }
        }
        let named = sync(&unfinished).and_then(|()| std::fs::rename(&unfinished, folder.catalog_path()));
        named.and_then(|()| sync(folder.path())).map_err(|cause| folder.error(cause))?;
        Ok(Copied { copied_files: copied.files, copied_bytes: copied.bytes, ..copied })
    }
}
