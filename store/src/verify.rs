//! Checks the catalog, every byte of every file, and that the counts of the two agree.

use std::collections::{BTreeMap, BTreeSet};

use arrow_array::{Array, Int64Array};
use serde::Serialize;

use crate::catalog::Catalog;
use crate::catalog::manifest::Claims;
use crate::columns::column;
use crate::files::{FileEntry, FileKind};
use crate::folder::Folder;
use crate::location::{LOCAL, location_of};
use crate::objects::Objects;
use crate::{Result, StoreError};

#[derive(Debug, Default, Serialize)]
pub struct Verification {
    pub commit: i64,
    pub files: usize,
    pub bytes: i64,
    pub records: i64,
    /// They do no harm. Some may belong to a commit that is under way, and the compactor sweeps the others.
    pub uncommitted_files: usize,
    pub problems: Vec<String>,
}

/// It changes nothing, and may run beside a writer. `on_file` is told the bytes done and due.
pub fn verify(folder: &Folder, on_file: impl FnMut(i64, i64)) -> Result<Verification> {
    let _held = folder.hold_files()?;
    let catalog = Catalog::open_to_read(folder)?;
    check(&catalog, &Objects::new(catalog.manifest().locations()?, LOCAL)?, on_file)
}

pub(crate) fn check(catalog: &Catalog, objects: &Objects, mut on_file: impl FnMut(i64, i64)) -> Result<Verification> {
    let mut claims = catalog.manifest().claims()?;
    let mut found =
        Verification { commit: claims.commit, problems: std::mem::take(&mut claims.problems), ..Default::default() };
    let known = BTreeSet::from_iter(claims.files.iter().map(|file| &file.path).chain(&claims.discarded));
    let due = claims.files.iter().map(|file| file.bytes).sum();
    let mut steps = BTreeMap::<FileKind, i64>::new();
    for location in objects.locations.all() {
        let files = Vec::from_iter(claims.files.iter().filter(|file| location_of(&file.path) == location.name));
        match location.expect_to_be_there().and_then(|()| objects.list(&location)) {
            Ok(there) => found.uncommitted_files += there.iter().filter(|(path, _)| !known.contains(path)).count(),
            Err(_) if files.is_empty() => continue,
            Err(error) => {
                found.problems.push(format!("{} files cannot be checked: {error}", files.len()));
                continue;
            }
        }
        for file in files {
            match objects.content(file).and_then(|_| count_steps(file, objects)) {
                Ok(count) => *steps.entry(file.kind).or_default() += count,
                Err(StoreError::Damaged { path, problem }) => {
                    found.problems.push(format!("{}/{path} {problem}", location.place))
                }
                Err(error) => found.problems.push(error.to_string()),
            }
            found.files += 1;
            found.bytes += file.bytes;
            on_file(found.bytes, due);
        }
    }
    found.records = claims.rows(FileKind::Records);
    if found.problems.is_empty() {
        found.problems = claims.disagreements(|kind| steps.get(&kind).copied().unwrap_or(0));
    }
    Ok(found)
}

fn count_steps(file: &FileEntry, objects: &Objects) -> Result<i64> {
    let name = match file.kind {
        FileKind::Records => "step_id",
        FileKind::CallPanes | FileKind::LedgerPanes => "steps",
        _ => "commit_id",
    };
    let mut rows = 0;
    let mut steps = 0;
    objects.read(file, Some(&[name]), |batch| {
        let values: &Int64Array = column(batch, name)?;
        rows += values.len() as i64;
        steps +=
            if name == "steps" { values.values().iter().sum() } else { (values.len() - values.null_count()) as i64 };
        Ok(())
    })?;
    match rows == file.rows {
        true => Ok(steps),
        false => {
            Err(StoreError::in_file(&file.path, format!("it has {rows} rows, and the catalog says {}", file.rows)))
        }
    }
}

impl Claims {
    fn rows(&self, kind: FileKind) -> i64 {
        self.files.iter().filter(|file| file.kind == kind).map(|file| file.rows).sum()
    }

    fn disagreements(&self, steps: impl Fn(FileKind) -> i64) -> Vec<String> {
        let mut problems = Vec::new();
        for (kind, committed) in [(FileKind::Records, self.accepted), (FileKind::Rejections, self.kept_rejections)] {
            let stored = self.rows(kind);
            let removed = self.removed[&kind];
            if stored + removed != committed {
                problems.push(format!(
                    "{committed} {kind} were committed, but {stored} are stored and {removed} were removed"
                ));
            }
        }
        // Panes outlast the records that retention removes, some of which were scores.
        let stored = steps(FileKind::Records);
        for kind in [FileKind::LedgerPanes, FileKind::CallPanes] {
            if self.removed[&kind] == 0 && !(stored..=stored + self.removed[&FileKind::Records]).contains(&steps(kind))
            {
                problems.push(format!("the {kind} count {} steps, but {stored} are stored", steps(kind)));
            }
        }
        problems
    }
}
