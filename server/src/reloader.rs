//! Takes up an edited config folder. A broken edit leaves the old config in force.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use rrsi_config::SqlKind;
use rrsi_control::versions;
use rrsi_store::catalog::Catalog;

use crate::http::check_exposure;
use crate::server::{Part, Server};

/// An edit is read once the folder has been still for this long, so that half a save is not taken for one.
const POLL: Duration = Duration::from_millis(500);

/// Files that rrsi does not read are looked for less often.
const POLLS_PER_SEARCH: u64 = 10;

/// Changes when any config file does, also when a link is pointed at another.
fn stamp(folder: &Path) -> Option<Vec<(String, [i64; 4])>> {
    let stamped = rrsi_config::folder::list(folder).ok()?.into_iter().map(|(name, path)| {
        let file = path.metadata().ok();
        (
            name,
            file.map(|file| [file.ino() as i64, file.len() as i64, file.ctime(), file.ctime_nsec()])
                .unwrap_or_default(),
        )
    });
    Some(stamped.collect())
}

pub fn run(server: &Server) {
    let Some(folder) = server.context().config_path else { return };
    let mut last = stamp(&folder);
    let mut broken = server.context().broken_sql().unwrap_or_default();
    broken.iter().for_each(|fault| tracing::warn!("{}", server.context().warning_of(fault)));
    // The folder may have changed since it was first read.
    let mut has_changed = true;
    let mut ignored = server.context().ignored_files();
    for turn in 1u64.. {
        std::thread::sleep(POLL);
        if turn.is_multiple_of(POLLS_PER_SEARCH) {
            let before = std::mem::replace(&mut ignored, server.context().ignored_files());
            ignored.iter().filter(|new| !before.contains(new)).for_each(|warning| tracing::warn!("{warning}"));
        }
        let now = stamp(&folder);
        if now != last {
            last = now;
            has_changed = true;
        } else if std::mem::take(&mut has_changed) {
            let problem = reload(server, &mut broken)
                .err()
                .map(|error| format!("the edit is not in force, the config before it is: {error:#}"));
            server.note_problem(Part::Config, problem);
        }
    }
}

fn reload(server: &Server, broken: &mut BTreeMap<(SqlKind, String), String>) -> Result<()> {
    let old = server.context();
    let new = old.reload()?;
    if new.config_files == old.config_files {
        return Ok(());
    }
    check_exposure(server.address, &new.config)?;
    let now_broken = new.broken_sql()?;
    if let Some((_, fault)) = now_broken.iter().find(|(name, _)| !broken.contains_key(*name)) {
        bail!("{fault}");
    }
    versions::declare(&Catalog::open(&new.folder)?, &new.config)?;

    let before = &old.config.harness;
    let after = &new.config.harness;
    for (key, is_same) in [
        ("listen", before.listen == after.listen),
        ("sources", before.sources == after.sources),
        ("kafka", before.kafka == after.kafka),
        ("storage.shared", before.storage.shared == after.storage.shared),
        ("tls", before.tls == after.tls),
        ("rejected_mib_per_day", before.rejected_mib_per_day == after.rejected_mib_per_day),
        ("memory.session_index", before.memory.session_index == after.memory.session_index),
        ("memory.spans", before.memory.spans == after.memory.spans),
    ] {
        if !is_same {
            tracing::warn!(%key, "harness_config.yaml: the new `{key}` takes effect when rrsi serve is started again");
        }
    }
    *broken = now_broken;
    server.context.send_replace(new);
    tracing::info!("the edited config is in force");
    Ok(())
}
