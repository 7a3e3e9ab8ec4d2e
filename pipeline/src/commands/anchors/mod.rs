//! `rrsi anchors check`, `test` and `backtest`.

mod backtest;
mod test;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rrsi_decisions::query::Snapshot;
use rrsi_server::AppContext;
use serde_json::json;

use crate::cli::NamedAnchors;
use crate::output::counted;

pub use self::backtest::backtest;
pub use self::test::test;

/// The anchors that a command is about.
struct Selection {
    /// Its config has them all, also those from files outside its folder.
    context: AppContext,
    /// Each with the folder that its cases would be in.
    folders: BTreeMap<String, Option<PathBuf>>,
}

impl Selection {
    fn of(arguments: &NamedAnchors) -> Result<Self> {
        let mut context = arguments.upkeep.folders.load()?;
        let own_folder = context.config_path.as_ref().map(|config| config.join("anchors"));
        let mut folders = BTreeMap::new();
        for argument in &arguments.anchors {
            let path = Path::new(argument);
            if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("sql")) {
                let name = path.file_stem().context("the file has no name")?.to_string_lossy().into_owned();
                Arc::make_mut(&mut context.config).anchors.insert(name.clone(), rrsi_config::folder::read_file(path)?);
                folders.insert(name, path.parent().map(Path::to_owned));
            } else {
                let known = Vec::from_iter(context.config.anchors.keys().map(String::as_str)).join(", ");
                ensure!(
                    context.config.anchors.contains_key(argument),
                    "there is no anchor `{argument}`; there are {known}"
                );
                folders.insert(argument.clone(), own_folder.clone());
            }
        }
        if folders.is_empty() {
            folders.extend(context.config.anchors.keys().map(|name| (name.clone(), own_folder.clone())));
        }
        Ok(Self { context, folders })
    }

    fn faults<'n>(&self, names: impl Iterator<Item = &'n String>) -> Result<Vec<String>> {
        let (_scratch, empty) = AppContext::empty()?;
        let mut runner = empty.query_runner_under(&self.context.config);
        let fault = |name: &String| {
            Some(runner.check_anchor(&self.context.config.anchors[name], Snapshot::default()).err()?.in_anchor(name))
        };
        Ok(names.filter_map(fault).collect())
    }
}

pub fn check(arguments: &NamedAnchors) -> Result<()> {
    let selection = Selection::of(arguments)?;
    let faults = selection.faults(selection.folders.keys())?;
    let anchors = selection.folders.len() as u64;
    let text = if faults.is_empty() { format!("{} can run.", counted(anchors, "anchor")) } else { faults.join("\n") };
    arguments.upkeep.format.print(&json!({"anchors": anchors, "faults": faults}), &text)?;
    ensure!(faults.is_empty(), "{} cannot run", counted(faults.len() as u64, "anchor"));
    Ok(())
}
