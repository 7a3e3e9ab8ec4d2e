//! Runs files of SQL on their cases. It reads no history, and writes nothing.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use rrsi_config::SqlKind;
use rrsi_config::folder::CASE_ENDINGS;
use rrsi_control::audit::run_row_cases;
use rrsi_control::audit::{CaseResult, run_cases};
use rrsi_server::AppContext;
use serde_json::json;
use similar::TextDiff;

use super::Selection;
use crate::cli::NamedFiles;
use crate::output::counted;

struct Tested {
    name: String,
    /// Why none of its cases could run.
    fault: Option<String>,
    cases: Vec<CaseResult>,
}

pub(super) fn test(selection: &Selection, arguments: &NamedFiles) -> Result<()> {
    let (_scratch, empty) = AppContext::empty()?;
    if arguments.names.is_empty() {
        expect_no_strays(selection)?;
    }
    let tested = selection.folders.iter().map(|(file, folder)| {
        let (cases, fault) = match test_one(file, folder.as_deref(), selection, &empty) {
            Ok(cases) => (cases, None),
            Err(error) => (Vec::new(), Some(format!("{error:#}"))),
        };
        Tested { name: file.clone(), fault, cases }
    });
    let tested = Vec::from_iter(tested);
    let count = |passed| tested.iter().flat_map(|of_file| &of_file.cases).filter(|case| case.passed == passed).count();
    let passed = count(true);
    let failed = count(false) + tested.iter().filter(|of_file| of_file.fault.is_some()).count();
    let text = format!("{}\n{passed} passed, {failed} failed", String::from_iter(tested.iter().map(describe)));
    let kind = selection.kind;
    let as_json = |Tested { name, fault, cases }: &Tested| json!({kind.noun(): name, "fault": fault, "cases": cases});
    let files = Vec::from_iter(tested.iter().map(as_json));
    arguments.upkeep.format.print(&json!({"passed": passed, "failed": failed, kind.name(): files}), &text)?;
    ensure!(failed == 0, "{} failed", counted(failed as u64, "test"));
    ensure!(passed > 0, "there are no cases; write them in NAME.test.yaml, beside NAME.sql");
    Ok(())
}

/// A file of cases with a misspelt name would never run.
fn expect_no_strays(Selection { kind, context, folders }: &Selection) -> Result<()> {
    let Some(folder) =
        context.config_path.as_ref().map(|config| config.join(kind.name())).filter(|folder| folder.is_dir())
    else {
        return Ok(());
    };
    for entry in folder.read_dir()? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        let is_yaml = [".yaml", ".yml"].iter().any(|ending| name.to_lowercase().ends_with(ending));
        let has_sql =
            CASE_ENDINGS.iter().filter_map(|ending| name.strip_suffix(ending)).any(|file| folders.contains_key(file));
        ensure!(
            !is_yaml || has_sql || name.starts_with('.'),
            "{kind}/{name} belongs to no {}; the cases of NAME.sql go in NAME.test.yaml",
            kind.noun()
        );
    }
    Ok(())
}

/// A built-in anchor with no cases of the user's has its own, which are for the default config.
fn test_one(file: &str, folder: Option<&Path>, selection: &Selection, empty: &AppContext) -> Result<Vec<CaseResult>> {
    if let Some(fault) = selection.faults([file.to_owned()].iter())?.pop() {
        return Err(anyhow!(fault));
    }
    let kind = selection.kind;
    let sql = &selection.context.config.sql_of(kind)[file];
    let run = |cases: &str, context: &AppContext| {
        let config = &context.config;
        let results = match kind {
            SqlKind::Anchor => run_cases((file, sql), cases, config, |config| empty.query_runner_under(config)),
            _ => run_row_cases(kind, file, cases, config, &mut empty.query_runner_under(config)),
        };
        results.map_err(|problem| anyhow!(problem))
    };
    let paths = folder.into_iter().flat_map(|folder| CASE_ENDINGS.map(|ending| folder.join(format!("{file}{ending}"))));
    let mut results = Vec::new();
    for path in paths.filter(|path: &PathBuf| path.exists()) {
        results.extend(
            run(&rrsi_config::folder::read_file(&path)?, &selection.context)
                .with_context(|| path.display().to_string())?,
        );
    }
    match rrsi_sql::BUILT_IN_CASES.iter().find(|(name, _)| *name == file) {
        Some((_, cases)) if results.is_empty() && rrsi_sql::is_built_in_anchor(sql) => run(cases, empty),
        _ => Ok(results),
    }
}

fn describe(Tested { name: file, fault, cases }: &Tested) -> String {
    let failure = |CaseResult { name, expected, actual, .. }: &CaseResult| {
        let diff = TextDiff::from_lines(expected, actual);
        let lines =
            String::from_iter(diff.iter_all_changes().map(|line| format!("    {} {}", line.tag(), line.value())));
        format!("  FAILED {name}  (- expected, + actual)\n{lines}")
    };
    match fault {
        Some(fault) => format!("{file}: FAILED {fault}\n"),
        None if cases.is_empty() => format!("{file}: no cases\n"),
        None => {
            let failures = String::from_iter(cases.iter().filter(|case| !case.passed).map(failure));
            format!("{file}: {} of {} passed\n{failures}", cases.iter().filter(|case| case.passed).count(), cases.len())
        }
    }
}
