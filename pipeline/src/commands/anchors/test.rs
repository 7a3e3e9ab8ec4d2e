//! `rrsi anchors test`. It reads no history, and writes nothing.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use rrsi_control::audit::{CaseResult, run_cases};
use rrsi_server::AppContext;
use serde::Serialize;
use serde_json::json;
use similar::TextDiff;

use super::Selection;
use crate::cli::NamedAnchors;
use crate::output::counted;

const ENDINGS: [&str; 2] = [".test.yaml", ".test.yml"];

#[derive(Serialize)]
struct Tested {
    anchor: String,
    /// Why none of its cases could run.
    fault: Option<String>,
    cases: Vec<CaseResult>,
}

pub fn test(arguments: &NamedAnchors) -> Result<()> {
    let selection = Selection::of(arguments)?;
    let (_scratch, empty) = AppContext::empty()?;
    if arguments.anchors.is_empty() {
        expect_no_strays(&selection)?;
    }
    let tested = selection.folders.iter().map(|(anchor, folder)| {
        let (cases, fault) = match test_one(anchor, folder.as_deref(), &selection, &empty) {
            Ok(cases) => (cases, None),
            Err(error) => (Vec::new(), Some(format!("{error:#}"))),
        };
        Tested { anchor: anchor.clone(), fault, cases }
    });
    let tested = Vec::from_iter(tested);
    let count =
        |passed| tested.iter().flat_map(|of_anchor| &of_anchor.cases).filter(|case| case.passed == passed).count();
    let passed = count(true);
    let failed = count(false) + tested.iter().filter(|of_anchor| of_anchor.fault.is_some()).count();
    let text = format!("{}\n{passed} passed, {failed} failed", String::from_iter(tested.iter().map(describe)));
    arguments.upkeep.format.print(&json!({"passed": passed, "failed": failed, "anchors": tested}), &text)?;
    ensure!(failed == 0, "{} failed", counted(failed as u64, "test"));
    ensure!(passed > 0, "there are no cases; write them in NAME.test.yaml, beside NAME.sql");
    Ok(())
}

/// A file of cases with a misspelt name would never run.
fn expect_no_strays(Selection { context, folders }: &Selection) -> Result<()> {
    let Some(folder) =
        context.config_path.as_ref().map(|config| config.join("anchors")).filter(|folder| folder.is_dir())
    else {
        return Ok(());
    };
    for entry in folder.read_dir()? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        let is_yaml = [".yaml", ".yml"].iter().any(|ending| name.to_lowercase().ends_with(ending));
        let has_anchor =
            ENDINGS.iter().filter_map(|ending| name.strip_suffix(ending)).any(|anchor| folders.contains_key(anchor));
        ensure!(
            !is_yaml || has_anchor || name.starts_with('.'),
            "anchors/{name} belongs to no anchor; the cases of NAME.sql go in NAME.test.yaml"
        );
    }
    Ok(())
}

/// A built-in anchor with no cases of the user's has its own, which are for the default config.
fn test_one(anchor: &str, folder: Option<&Path>, selection: &Selection, empty: &AppContext) -> Result<Vec<CaseResult>> {
    if let Some(fault) = selection.faults([anchor.to_owned()].iter())?.pop() {
        return Err(anyhow!(fault));
    }
    let sql = &selection.context.config.anchors[anchor];
    let run = |cases: &str, context: &AppContext| {
        run_cases((anchor, sql), cases, &context.config, |config| empty.query_runner_under(config))
            .map_err(|problem| anyhow!(problem))
    };
    let paths = folder.into_iter().flat_map(|folder| ENDINGS.map(|ending| folder.join(format!("{anchor}{ending}"))));
    let mut results = Vec::new();
    for path in paths.filter(|path: &PathBuf| path.exists()) {
        results.extend(
            run(&rrsi_config::folder::read_file(&path)?, &selection.context)
                .with_context(|| path.display().to_string())?,
        );
    }
    match rrsi_sql::BUILT_IN_CASES.iter().find(|(name, _)| *name == anchor) {
        Some((_, cases)) if results.is_empty() && rrsi_sql::is_built_in_anchor(sql) => run(cases, empty),
        _ => Ok(results),
    }
}

fn describe(Tested { anchor, fault, cases }: &Tested) -> String {
    let failure = |CaseResult { name, expected, actual, .. }: &CaseResult| {
        let diff = TextDiff::from_lines(expected, actual);
        let lines =
            String::from_iter(diff.iter_all_changes().map(|line| format!("    {} {}", line.tag(), line.value())));
        format!("  FAILED {name}  (- expected, + actual)\n{lines}")
    };
    match fault {
        Some(fault) => format!("{anchor}: FAILED {fault}\n"),
        None if cases.is_empty() => format!("{anchor}: no cases\n"),
        None => {
            let failures = String::from_iter(cases.iter().filter(|case| !case.passed).map(failure));
            format!(
                "{anchor}: {} of {} passed\n{failures}",
                cases.iter().filter(|case| case.passed).count(),
                cases.len()
            )
        }
    }
}
