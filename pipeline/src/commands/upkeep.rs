//! `rrsi compact`, `verify`, `backup`, `restore` and `repair`.

use anyhow::{Result, anyhow, ensure};
use indicatif::HumanBytes;
use rrsi_config::check_place;
use rrsi_store::Writer;
use rrsi_store::backup::{Backup, Copied};
use rrsi_store::catalog::Catalog;
use rrsi_store::compaction::{CompactionWork, Compactor};

use crate::cli::{Compact, OnBackup, Repair, Verify};
use crate::folders::upgrade_data;
use crate::output::counted;
use crate::progress;

pub fn compact(Compact { all, moved, upkeep }: &Compact) -> Result<()> {
    let context = upkeep.folders.as_found()?.reload()?;
    let folder = context.expect_data()?;
    if *moved {
        Catalog::open(folder)?.manifest().claim_locations()?;
    }
    upgrade_data(&context)?;
    let writer = Writer::open(folder, &context.config.harness)?;
    let mut compactor = Compactor::offline(&writer, &context.config.harness);
    compactor.is_eager = *all;
    while compactor.pass() {}
    let CompactionWork { compacted_files, expired_rows, swept_files, deleted_files } = compactor.work;
    let text = format!(
        "Compacted {}, and deleted {}, {swept_files} of them uncommitted. Retention removed {}",
        files(compacted_files),
        files(deleted_files),
        counted(expired_rows, "record")
    );
    upkeep.format.print(&compactor.work, &text)?;
    ensure!(compactor.problems().is_empty(), "some of the work must wait:\n{}", compactor.problems().join("\n"));
    Ok(())
}

pub fn verify(Verify { backup, upkeep }: &Verify) -> Result<()> {
    let found = match backup {
        Some(place) => open(place)?.verify(progress::of_bytes())?,
        None => rrsi_store::verify::verify(upkeep.folders.as_found()?.expect_data()?, progress::of_bytes())?,
    };
    let summary = format!(
        "Checked commit {}: {} in {} of {}. {} not committed, and never read",
        found.commit,
        counted(found.records, "record"),
        files(found.files),
        HumanBytes(found.bytes as u64),
        files(found.uncommitted_files)
    );
    upkeep.format.print(&found, &[&[summary], &found.problems[..]].concat().join("\n"))?;
    let advice = match backup {
        Some(_) => "delete a damaged file from the backup, and `rrsi backup` copies it again",
        None => "`rrsi repair` mends damaged and missing files, and `rrsi restore` all else",
    };
    ensure!(found.problems.is_empty(), "found {}; {advice}", counted(found.problems.len() as u64, "problem"));
    Ok(())
}

pub fn back_up(OnBackup { backup, upkeep }: &OnBackup) -> Result<()> {
    let copied = open(backup)?.take(upkeep.folders.as_found()?.expect_data()?, progress::of_bytes())?;
    let new = format!("{} of {} were new", files(copied.copied_files), HumanBytes(copied.copied_bytes as u64));
    upkeep.format.print(&copied, &format!("{backup} holds {}; {new}", contents(&copied)))
}

pub fn restore(OnBackup { backup, upkeep }: &OnBackup) -> Result<()> {
    let context = upkeep.folders.as_found()?.reload()?;
    let copied = open(backup)?.restore(&context.folder, &context.config.harness.storage, progress::of_bytes())?;
    upkeep.format.print(&copied, &format!("{} holds {}", context.folder.path().display(), contents(&copied)))
}

pub fn repair(Repair { from, drop, upkeep }: &Repair) -> Result<()> {
    let context = upkeep.folders.as_found()?.reload()?;
    let backup = from.as_deref().map(open).transpose()?;
    let writer = Writer::open(context.expect_data()?, &context.config.harness)?;
    let repair = writer.repair(backup.as_ref(), *drop, progress::of_bytes())?;
    let lists = [("Restored", &repair.restored), ("Dropped", &repair.dropped), ("Left", &repair.left)];
    let lines =
        Vec::from_iter(lists.iter().flat_map(|(verb, paths)| paths.iter().map(move |path| format!("{verb} {path}"))));
    upkeep
        .format
        .print(&repair, &if lines.is_empty() { "No file is damaged or missing".into() } else { lines.join("\n") })?;
    ensure!(
        repair.left.is_empty(),
        "the backup has no sound copy of {}; --drop goes on without",
        files(repair.left.len())
    );
    Ok(())
}

fn open(place: &str) -> Result<Backup> {
    check_place(place).map_err(|problem| anyhow!("the backup's place {problem}"))?;
    Ok(Backup::at(place.into())?)
}

fn files(count: usize) -> String {
    counted(count as u64, "file")
}

fn contents(copied: &Copied) -> String {
    format!("commit {}: {} of {}", copied.commit, files(copied.files), HumanBytes(copied.bytes as u64))
}
