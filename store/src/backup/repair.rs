//! Mends a data folder whose files are damaged or missing.

use rrsi_model::intake::{Gap, GapCause};
use serde::Serialize;

use super::Backup;
use crate::files::FileEntry;
use crate::location::{LOCAL, Location, location_of, path_in};
use crate::{Result, StoreError, Writer};

/// The paths of the files that were damaged or missing.
#[derive(Debug, Default, Serialize)]
pub struct Repair {
    pub restored: Vec<String>,
    pub dropped: Vec<String>,
    pub left: Vec<String>,
}

impl Writer {
    /// Takes each such file from the backup. If that has no sound copy and `may_drop` is set, it goes on
    /// without the file, and records a gap. Storage that does not answer is an error, and no damage.
    pub fn repair(&self, backup: Option<&Backup>, may_drop: bool, mut on_file: impl FnMut(i64, i64)) -> Result<Repair> {
        let objects = &self.history.objects;
        let files = self.state.lock().catalog.manifest().all_files()?;
        let is_used = |location: &&Location| files.iter().any(|file| location_of(&file.path) == location.name);
        objects.locations.all().iter().filter(is_used).try_for_each(Location::expect_to_be_there)?;
        backup.map(Backup::catalog_bytes).transpose()?;
        let mut repair = Repair::default();
        let mut done = 0;
        let due = files.iter().map(|file| file.bytes).sum();
        for file in &files {
            if is_sound(objects.content(file))?.is_none() {
                let copy = FileEntry { path: path_in(LOCAL, &file.path), ..file.clone() };
                let list = match backup.map(|backup| is_sound(backup.objects.content(&copy))).transpose()?.flatten() {
                    Some(content) => objects.put(&file.path, content.into()).map(|()| &mut repair.restored)?,
                    None if may_drop => self.drop_file(file).map(|()| &mut repair.dropped)?,
                    None => &mut repair.left,
                };
                list.push(file.path.clone());
            }
            done += file.bytes;
            on_file(done, due);
        }
        Ok(repair)
    }

    fn drop_file(&self, file: &FileEntry) -> Result<()> {
        let FileEntry { path, kind, rows, min_ts, max_ts, .. } = file;
        let description = format!("{rows} rows of {kind}, from {min_ts} to {max_ts}, were damaged or missing");
        let gap = Gap {
            source: path.clone(),
            cause: GapCause::FileDropped,
            first_offset: None,
            last_offset: None,
            description,
        };
        let catalog = &self.state.lock().catalog;
        catalog.atomically(|| {
            catalog.manifest().replace_files(std::slice::from_ref(file), None)?;
            catalog.manifest().record_gap(catalog.manifest().checkpoint()?.commit, &gap)
        })
    }
}

fn is_sound<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(StoreError::Damaged { .. }) => Ok(None),
        other => other.map(Some),
    }
}
