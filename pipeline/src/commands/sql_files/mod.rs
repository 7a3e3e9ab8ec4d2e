//! `check`, `test` and `backtest`, of anchors, views, metrics and monitors.

mod backtest;
mod history;
mod list;
mod test;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Error, Result, ensure};
use rrsi_config::SqlKind;
use rrsi_decisions::query::Snapshot;
use rrsi_server::AppContext;
use rrsi_sql::Checked;
use serde_json::json;

pub use self::list::list_views;
use crate::cli::{NamedFiles, OnSqlFiles};
use crate::output::counted;

pub fn run(kind: SqlKind, action: &OnSqlFiles) -> Result<()> {
    match action {
        OnSqlFiles::Check(named) => check(&Selection::of(kind, named)?, named),
        OnSqlFiles::Test(named) => test::test(&Selection::of(kind, named)?, named),
        OnSqlFiles::Backtest(arguments) if kind == SqlKind::Anchor => {
            backtest::backtest(&Selection::of(kind, &arguments.named)?, arguments)
        }
        OnSqlFiles::Backtest(arguments) => history::backtest(&Selection::of(kind, &arguments.named)?, arguments),
    }
}

/// The files that a command is about.
struct Selection {
    kind: SqlKind,
    /// Its config has them all, also those from outside its folder.
    context: AppContext,
    /// By name, the folder that each one's cases would be in.
    folders: BTreeMap<String, Option<PathBuf>>,
}

impl Selection {
    fn of(kind: SqlKind, arguments: &NamedFiles) -> Result<Self> {
        let mut context = arguments.upkeep.folders.load()?;
        let own_folder = context.config_path.as_ref().map(|config| config.join(kind.name()));
        let mut folders = BTreeMap::new();
        for argument in &arguments.names {
            let path = Path::new(argument);
            if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("sql")) {
                let name = path.file_stem().context("the file has no name")?.to_string_lossy();
                let added =
                    Arc::make_mut(&mut context.config).add_sql(kind, &name, &rrsi_config::folder::read_file(path)?);
                folders.insert(added.map_err(Error::msg)?, path.parent().map(Path::to_owned));
            } else {
                let files = context.config.sql_of(kind);
                let known = Vec::from_iter(files.keys().map(String::as_str)).join(", ");
                ensure!(files.contains_key(argument), "there is no {} `{argument}`; there are {known}", kind.noun());
                folders.insert(argument.clone(), own_folder.clone());
            }
        }
        if folders.is_empty() {
            folders.extend(context.config.sql_of(kind).keys().map(|name| (name.clone(), own_folder.clone())));
        }
        Ok(Self { kind, context, folders })
    }

    /// In the same order. An error is the fault of that file.
    fn check<'n>(&self, names: impl Iterator<Item = &'n String>) -> Result<Vec<Result<Checked, String>>> {
        let (_scratch, empty) = AppContext::empty()?;
        let mut runner = empty.query_runner_under(&self.context.config);
        Ok(names.map(|name| runner.check(self.kind, name, Snapshot::default())).collect())
    }

    fn faults<'n>(&self, names: impl Iterator<Item = &'n String>) -> Result<Vec<String>> {
        Ok(self.check(names)?.into_iter().filter_map(Result::err).collect())
    }
}

fn check(selection: &Selection, arguments: &NamedFiles) -> Result<()> {
    let kind = selection.kind;
    let faults = selection.faults(selection.folders.keys())?;
    let files = selection.folders.len() as u64;
    let text = if faults.is_empty() { format!("{} can run.", counted(files, kind.noun())) } else { faults.join("\n") };
    arguments.upkeep.format.print(&json!({kind.name(): files, "faults": faults}), &text)?;
    ensure!(faults.is_empty(), "{} cannot run", counted(faults.len() as u64, kind.noun()));
    Ok(())
}
