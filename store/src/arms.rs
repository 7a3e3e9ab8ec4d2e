//! Reads the arm panes of rollouts, each commit once.

use std::collections::BTreeMap;

use rrsi_model::pane::ArmPane;

use crate::Result;
use crate::catalog::Catalog;
use crate::files::{FileKind, panes};
use crate::location::LOCAL;
use crate::objects::Objects;

/// What a reader has of one rollout.
pub trait ArmReader {
    /// It has the panes of every commit up to this one.
    fn commit(&self) -> i64;
    /// Forgets all that it has, since that can no longer be told from what it lacks.
    fn start_over(&mut self);
    fn add(&mut self, pane: ArmPane);
}

/// Gives each reader, by suggestion, the panes that it lacks up to this commit.
pub fn read_arms(catalog: &Catalog, readers: &mut BTreeMap<String, impl ArmReader>, up_to_commit: i64) -> Result<()> {
    let oldest = |readers: &BTreeMap<_, _>| readers.values().map(ArmReader::commit).min().unwrap_or(up_to_commit);
    if oldest(readers) >= up_to_commit {
        return Ok(());
    }
    // Compaction may have summed commits that a reader has with some that it has not.
    let files = catalog.manifest().files_after(FileKind::ArmPanes, oldest(readers), up_to_commit)?;
    let blurred = readers.values_mut().filter(|reader| files.iter().any(|file| !file.can_be_read_at(reader.commit())));
    blurred.for_each(ArmReader::start_over);

    let objects = Objects::new(catalog.manifest().locations()?, LOCAL)?;
    for file in catalog.manifest().files_after(FileKind::ArmPanes, oldest(readers), up_to_commit)? {
        objects.read(&file, None, |batch| {
            let is_new = |id: &str, commit| {
                commit <= up_to_commit && readers.get(id).is_some_and(|reader| commit > reader.commit())
            };
            for pane in panes::decode_arms_if(batch, is_new)?.0 {
                readers.get_mut(pane.key.suggestion_id.as_str()).expect("only those of a reader are decoded").add(pane);
            }
            Ok(())
        })?;
    }
    Ok(())
}
