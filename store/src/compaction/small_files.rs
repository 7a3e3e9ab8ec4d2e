//! Which files to merge next. Ten of one level make one of the next, so a row is rewritten only
//! a few times, and the files of a kind stay few until they are large.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::files::{FileEntry, FileKind, Tier};

const FILES_PER_MERGE: usize = 10;
const LARGE_VIEW_FILES: usize = 3;
const SMALL_BYTES: i64 = 4 << 20;
const BUSY_SPAN: Duration = Duration::from_hours(1);
const BUSY_ROWS: i64 = 10_000;
/// Bounds the memory of one sum.
const STRETCH: Duration = Duration::from_hours(6);

fn is_small(file: &FileEntry) -> bool {
    // A late record has a whole file of summaries read while its worker waits.
    let max_rows = if file.kind == FileKind::SessionSummaries { 10_000 } else { 200_000 };
    file.tier == Tier::Hot && file.bytes < SMALL_BYTES && file.rows < max_rows
}

fn has_unsummed(file: &FileEntry) -> bool {
    file.summed.as_ref().is_some_and(|summed| summed.up_to < file.last_commit)
}

/// Whether a file of panes may yet be merged or summed.
pub fn is_unfinished(file: &FileEntry) -> bool {
    is_small(file) || has_unsummed(file)
}

/// `files` are those of one kind, oldest first. Panes up to the commit `settled` may be summed.
pub fn next_merge(files: &[FileEntry], settled: i64) -> Option<Vec<FileEntry>> {
    if !files.first()?.kind.is_pane() {
        // Neighbours only, since lookups rely on the order of files.
        let mut runs = files.chunk_by(|a, b| a.level == b.level && is_small(a) && is_small(b));
        return runs.find_map(|run| run.get(..FILES_PER_MERGE)).map(<[_]>::to_vec);
    }
    // Other panes grow with history. A view's do not, and a query of it must not either.
    if files[0].kind == FileKind::ViewPanes {
        let large = Vec::from_iter(files.iter().filter(|file| !is_small(file) && file.last_commit <= settled).cloned());
        if large.len() >= LARGE_VIEW_FILES {
            return Some(large);
        }
    }
    let of_level = |level| {
        Vec::from_iter(files.iter().filter(|file| is_small(file) && file.level == level).take(FILES_PER_MERGE).cloned())
    };
    let mut groups = (0..=files.iter().map(|file| file.level).max()?).map(of_level);
    groups.find(|group| group.len() == FILES_PER_MERGE).or_else(|| {
        // One that grew large before it was old enough to be summed.
        files
            .iter()
            .find(|file| !is_small(file) && file.last_commit <= settled && has_unsummed(file))
            .map(|file| vec![file.clone()])
    })
}

/// Groups of call pane files, never merged, that cover so little time that summing shrinks them.
pub fn busy_stretches(files: &[FileEntry]) -> Vec<Vec<FileEntry>> {
    let mut by_stretch: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for file in
        files.iter().filter(|file| file.tier == Tier::Hot && file.level == 0 && file.max_ts <= file.min_ts + BUSY_SPAN)
    {
        by_stretch.entry(file.min_ts.floor(STRETCH)).or_default().push(file.clone());
    }
    let is_worth_it =
        |files: &Vec<FileEntry>| files.len() > 1 && files.iter().map(|file| file.rows).sum::<i64>() >= BUSY_ROWS;
    by_stretch.into_values().filter(is_worth_it).collect()
}
