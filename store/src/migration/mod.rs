//! Brings a data folder of an earlier release to this release's format.
//!
//! A migration first writes the files that it needs beside the old ones, where they count for nothing. One transaction then
//! lists them, changes the schema and raises the version. So a crash leaves the folder whole in one format or the
//! other, and the files of an attempt that was cut short are swept as those of a failed commit are.

mod next_file;
mod outcomes;

use rrsi_config::Config;

use crate::catalog::{Catalog, FORMAT_VERSION};
use crate::files::{FileEntry, FileKind};
use crate::folder::Folder;
use crate::objects::Objects;
use crate::{Result, Writer};

/// What a migration works with.
struct MigrationContext<'a> {
    catalog: &'a Catalog,
    objects: &'a Objects,
    config: &'a Config,
    /// Told the bytes done and due.
    on_progress: &'a mut dyn FnMut(i64, i64),
}

/// From one format to the next.
struct Migration {
    from: i64,
    kind: FileKind,
    /// Writes the files that take the place of all those of that kind, and any of a new kind.
    rewrite: fn(&mut MigrationContext<'_>) -> Result<Vec<FileEntry>>,
    schema: &'static str,
}

const MIGRATIONS: [Migration; 1] = [Migration {
    from: 7,
    kind: FileKind::SessionSummaries,
    rewrite: outcomes::rebuild_summaries,
    schema: include_str!("7_to_8.sql"),
}];

/// The format of the folder, if it is an earlier one. It changes nothing.
pub fn outdated_format(folder: &Folder) -> Result<Option<i64>> {
    Ok(Some(Catalog::open_to_read(folder)?.format()?).filter(|format| *format < FORMAT_VERSION))
}

/// Waits for another process that is doing the same, and fails if one of the earlier release still writes.
pub fn migrate(folder: &Folder, config: &Config, on_progress: &mut dyn FnMut(i64, i64)) -> Result<()> {
    let catalog = Catalog::open(folder)?;
    let _alone = folder.lock_for_migrating()?;
    for migration in &MIGRATIONS {
        if catalog.format()? != migration.from {
            continue;
        }
        let writer = Writer::open(folder, &config.harness)?;
        // There may be a new kind of file.
        writer.shared().into_iter().try_for_each(|shared| shared.place.prepare(&shared.name))?;
        let mut context = MigrationContext { catalog: &catalog, objects: &writer.history.objects, config, on_progress };
        let new_files = (migration.rewrite)(&mut context)?;
        catalog.atomically(|| {
            catalog.manifest().strike_off(&catalog.manifest().files(migration.kind, i64::MAX)?)?;
            new_files.iter().try_for_each(|file| catalog.manifest().add_file(file))?;
            catalog.change_format(migration.schema, migration.from + 1)
        })?;
    }
    Ok(())
}
