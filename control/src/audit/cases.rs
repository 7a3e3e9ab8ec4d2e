//! Runs an anchor on its test cases, through the same code as a decision.

use std::collections::BTreeSet;
use std::sync::Arc;

use rrsi_config::{Config, ConfigVersion};
use rrsi_decisions::decision::{Outcome, Verdict};
use rrsi_decisions::query::{Query, Snapshot, Sql};
use rrsi_decisions::suggestion::{Candidate, Stage, Suggestion};
use rrsi_model::text::value_text;
use rrsi_model::time::Time;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::case_file::{Case, Cases, overlay};
use crate::anchor;
use crate::candidate::{Proposal, prepare};
use crate::day_figures::DayFigures;
use crate::day_figures::significant;

/// So that 0.1 + 0.2 is 0.3.
const COMPARED_DIGITS: usize = 15;
/// Thursday, 2026-01-15, at noon.
pub(super) const DEFAULT_NOW: Time = Time::from_seconds(1_768_478_400);

#[derive(Serialize)]
pub struct CaseResult {
    pub name: String,
    pub passed: bool,
    /// These two are lines that can be compared.
    pub expected: String,
    pub actual: String,
}

/// `start` must give a runner on an empty store. Fails if the cases cannot be read.
pub fn run_cases<S: Sql>(
    (anchor, sql): (&str, &str),
    cases: &str,
    config: &Config,
    start: impl Fn(&Arc<Config>) -> S,
) -> Result<Vec<CaseResult>, String> {
    let mut results = Vec::new();
    let mut last = None;
    for (case, outcome) in Cases::parse(cases)? {
        let config = config_of(&case, config).map_err(|problem| format!("{}: regularization: {problem}", case.name))?;
        let settings = json!([config.tasks, config.regularization]);
        let kept = last.take().filter(|(known, _)| *known == settings);
        let (_, runner) = last.insert(kept.unwrap_or_else(|| (settings, start(&config))));
        let snapshot = Snapshot::default().at(case.now.unwrap_or(DEFAULT_NOW));
        let query = Query { given: case.tables.clone(), ..anchor::query(sql, &candidate_of(&case, &config), snapshot) };
        results.push(compare(case, outcome, &anchor::ask(runner, anchor, &query).0));
    }
    Ok(results)
}

fn config_of(case: &Case, base: &Config) -> serde_json::Result<Arc<Config>> {
    let mut regularization = serde_json::from_value(json!(base.regularization))?;
    overlay(&mut regularization, &case.regularization);
    let regularization = serde_json::from_value(Value::Object(regularization))?;
    Ok(Arc::new(Config {
        regularization,
        tasks: case.tasks.clone().unwrap_or_else(|| base.tasks.clone()),
        ..base.clone()
    }))
}

fn candidate_of(case: &Case, config: &Config) -> Candidate {
    let texts = ["action", "trigger", "expected_gain", "risk"].map(|field| (field.to_owned(), "test".into()));
    let fields = texts.into_iter().chain([("verification".into(), "score".into())]).chain(case.suggestion.clone());
    let suggestion = Suggestion::from_object(fields.collect());
    let declared =
        config.tasks.agents.get(&suggestion.agent).map(|agent| ConfigVersion::declared(&suggestion.agent, agent));
    let base = declared.map(|declared| declared.with_changes(&suggestion.target_module, &case.old, &suggestion.scope));
    let proposal = Proposal::from_outside(suggestion, case.source.as_deref().unwrap_or("test"));
    Candidate {
        id: "test".into(),
        stage: case.stage.unwrap_or(Stage::Proposal),
        approved_by: case.approved_by.clone(),
        high_risk: case.high_risk.unwrap_or(false),
        ..prepare(proposal, base.as_ref(), config, &DayFigures(Vec::new()))
    }
}

/// An anchor that fails passes no case, not even one that expects `hold`.
fn compare(case: Case, outcome: Outcome, verdict: &Verdict) -> CaseResult {
    let mut expected = format!("verdict: {outcome}\n");
    let mut actual = format!("verdict: {}\n", verdict.outcome);
    expected.extend(case.reason.iter().map(|reason| format!("reason: {reason}\n")));
    if case.reason.is_some() || verdict.failed || verdict.outcome != outcome {
        actual += &format!("reason: {}\n", verdict.reason);
    }
    if let Some(rows) = &case.rows {
        let [expected_rows, actual_rows] = both_as_lines(rows, &verdict.evidence);
        expected += &expected_rows;
        actual += &actual_rows;
    }
    CaseResult { name: case.name, passed: !verdict.failed && expected == actual, expected, actual }
}

/// The expected rows and the actual ones as lines, with just the columns that the expected ones name.
pub(super) fn both_as_lines(expected: &[Map<String, Value>], actual: &[Map<String, Value>]) -> [String; 2] {
    // Where none is expected, any that comes is shown whole.
    let naming = if expected.is_empty() { actual } else { expected };
    let columns = Vec::from_iter(BTreeSet::from_iter(naming.iter().flat_map(Map::keys).map(String::as_str)));
    [expected, actual].map(|rows| lines_of(rows, &columns))
}

fn lines_of(rows: &[Map<String, Value>], columns: &[&str]) -> String {
    // So that 9500 and 9500.0 are the same, and two spellings of one time.
    let show = |value: &Value| match (value.as_f64(), serde_json::from_value::<Time>(value.clone())) {
        (Some(number), _) => significant(number, COMPARED_DIGITS).to_string(),
        (_, Ok(time)) => time.to_string(),
        _ => value_text(value),
    };
    let line = |row: &Map<String, Value>| {
        let cells =
            columns.iter().map(|column| format!("{column}: {}", show(row.get(*column).unwrap_or(&Value::Null))));
        format!("row: {}\n", Vec::from_iter(cells).join(", "))
    };
    let mut lines = Vec::from_iter(rows.iter().map(line));
    lines.sort();
    lines.concat()
}
