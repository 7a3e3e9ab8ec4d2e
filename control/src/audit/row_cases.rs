//! `NAME.test.yaml` beside a view, a metric or a monitor: rows in, rows out.

use std::collections::BTreeMap;

use rrsi_config::{Config, METRIC_TABLE_PREFIX, SqlKind, yaml};
use rrsi_decisions::query::{Query, Snapshot, Sql};
use rrsi_model::time::Time;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::CaseResult;
use super::cases::{DEFAULT_NOW, both_as_lines};

type Row = Map<String, Value>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RowCases {
    /// What every case has, unless it says otherwise.
    #[serde(default)]
    defaults: RowCase,
    cases: Vec<RowCase>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct RowCase {
    name: String,
    #[schemars(with = "Option<chrono::DateTime<chrono::Utc>>")]
    now: Option<Time>,
    /// A lookup table that is not here has its file's rows, a view is worked out, and any other table has none.
    tables: BTreeMap<String, Vec<Row>>,
    /// All that it returns, in any order, with just the columns that matter.
    rows: Option<Vec<Row>>,
}

/// The query that gives the rows of a view, a metric or a monitor. Their names hold no quote.
pub(super) fn rows_of(kind: SqlKind, name: &str, config: &Config, snapshot: Snapshot) -> Query {
    let sql = match kind {
        SqlKind::View => format!("SELECT * FROM \"{name}\""),
        SqlKind::Metric => format!("SELECT * FROM \"{METRIC_TABLE_PREFIX}{name}\""),
        SqlKind::Anchor | SqlKind::Monitor => config.sql_of(kind)[name].clone(),
    };
    Query::new(sql, snapshot)
}

/// `sql` must be on an empty store. Fails if the cases cannot be read.
pub fn run_row_cases(
    kind: SqlKind,
    name: &str,
    cases: &str,
    config: &Config,
    sql: &mut impl Sql,
) -> Result<Vec<CaseResult>, String> {
    let RowCases { defaults, cases } = yaml(cases)?;
    if cases.is_empty() {
        return Err("it has no cases".into());
    }
    let run = |(number, case): (usize, RowCase)| {
        let case_name = if case.name.is_empty() { format!("case {number}") } else { case.name };
        let rows = case.rows.as_ref().or(defaults.rows.as_ref());
        let rows =
            rows.ok_or_else(|| format!("{case_name} needs `rows`; write `rows: []` if it should return none"))?;
        let snapshot = Snapshot::default().at(case.now.or(defaults.now).unwrap_or(DEFAULT_NOW));
        let given = defaults.tables.clone().into_iter().chain(case.tables).collect();
        let answer = sql.ask(&Query { given, ..rows_of(kind, name, config, snapshot) });
        let [expected, actual] = both_as_lines(rows, answer.as_ref().map_or(&[], |answer| &answer.rows));
        let actual = answer.map_or_else(|error| format!("it failed: {error}\n"), |_| actual);
        Ok(CaseResult { name: case_name, passed: expected == actual, expected, actual })
    };
    (1..).zip(cases).map(run).collect()
}
