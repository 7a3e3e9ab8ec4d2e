//! `rrsi views`: which views are live, and why the others are not.

use anyhow::Result;
use rrsi_config::SqlKind;
use rrsi_model::text::value_text;
use rrsi_sql::Checked;
use rrsi_store::catalog::Catalog;
use rrsi_store::catalog::manifest::KeptView;
use serde::Serialize;

use crate::cli::Upkeep;
use crate::output::columns;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    /// The dataflow keeps it.
    Live,
    /// It will once it has been filled from history.
    Filling,
    /// It passed a budget, or erred on a row.
    Failed,
    /// Each query works it out.
    Ordinary,
    /// No query can.
    Broken,
}

#[derive(Serialize)]
struct Listed<'a> {
    view: &'a str,
    state: State,
    reason: Option<String>,
}

pub fn list_views(arguments: &Upkeep) -> Result<()> {
    let context = arguments.folders.load()?;
    let catalog = Catalog::open_to_read(&context.folder)?;
    let snapshot = catalog.snapshot()?;
    let kept = catalog.manifest().kept_views()?;
    let mut runner = context.query_runner();
    let listed = Vec::from_iter(context.config.views.keys().map(|view| {
        let (state, reason) = match runner.check(SqlKind::View, view, snapshot) {
            Err(fault) => (State::Broken, Some(fault)),
            Ok(Checked { fingerprint: None, reason, .. }) => (State::Ordinary, reason),
            Ok(Checked { fingerprint, .. }) => {
                let is_it =
                    |kept: &&KeptView| kept.file == SqlKind::View.path(view) && Some(kept.fingerprint) == fingerprint;
                state_of(kept.iter().find(is_it), snapshot.commit)
            }
        };
        Listed { view, state, reason }
    }));
    let row = |Listed { view, state, reason }: &Listed<'_>| {
        vec![(*view).to_owned(), value_text(&serde_json::json!(state)), reason.clone().unwrap_or_default()]
    };
    let text = match listed.is_empty() {
        true => "There are no views. Each is a file views/NAME.sql in the config folder.".into(),
        false => columns(&["view", "state", "reason"], listed.iter().map(row), usize::MAX),
    };
    arguments.format.print(&listed, text.trim_end())
}

fn state_of(kept: Option<&KeptView>, last_commit: i64) -> (State, Option<String>) {
    match kept {
        Some(KeptView { failure: Some(cause), .. }) => (State::Failed, Some(cause.clone())),
        Some(KeptView { filled_commit: Some(_), .. }) => (State::Live, None),
        _ if last_commit == 0 => (State::Live, None),
        _ => (State::Filling, Some("`rrsi serve` fills it from history; until then each query works it out".into())),
    }
}
