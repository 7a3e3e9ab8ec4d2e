//! What it takes to ask SQL a question, for those who must not run SQL themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use rrsi_config::SqlKind;
use rrsi_model::pane::window::Period;
use rrsi_model::time::{HOUR, Time};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::suggestion::Candidate;

/// The one state of the store, and the one time, that a query or a whole decision sees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub commit: i64,
    /// The number of the last journal entry.
    pub journal: i64,
    /// What `now()` returns.
    pub now: Time,
    pub wall_now: Time,
    /// The oldest step of the latest run that read any. Findings reach back at least to it.
    pub read_since: Option<Time>,
}

impl Snapshot {
    /// With the clock running freely, as under `serve`.
    pub fn at(self, now: Time) -> Self {
        Self { now, wall_now: now, read_since: None, ..self }
    }

    /// A session whose last step is no later has finished. Without `serve`, no more of any is coming.
    pub fn quiet_since(&self, settle: Duration) -> Time {
        if self.read_since.is_some() { self.now } else { self.wall_now - settle }
    }

    /// The start of the 24-hour window, or of the hour with the oldest step just read.
    pub fn findings_since(&self) -> Time {
        let day_since = Period::Day.range(self.now).since;
        self.read_since.map_or(day_since, |oldest| oldest.floor(HOUR).min(day_since))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Query {
    pub sql: String,
    pub snapshot: Snapshot,
    /// Fills `suggestion` and `changes`, for an anchor.
    pub candidate: Option<Candidate>,
    /// Values for `$name`, beside the thresholds.
    pub parameters: Map<String, Value>,
    /// Rows that stand in for tables, in a test case.
    pub given: BTreeMap<String, Vec<Map<String, Value>>>,
    /// The only sessions whose records are read.
    pub sessions: Option<BTreeSet<String>>,
    /// None of those began earlier, so older summaries need not be searched for them.
    pub sessions_since: Option<Time>,
    /// Leaves out the history that is later than the snapshot's `now`, for a backtest.
    pub hides_future: bool,
}

impl Query {
    pub fn new(sql: impl Into<String>, snapshot: Snapshot) -> Self {
        Self {
            sql: sql.into(),
            snapshot,
            candidate: None,
            parameters: Map::new(),
            given: BTreeMap::new(),
            sessions: None,
            sessions_since: None,
            hides_future: false,
        }
    }

    pub fn with(mut self, parameter: &str, value: impl Serialize) -> Self {
        self.parameters.insert(parameter.to_owned(), serde_json::json!(value));
        self
    }

    /// No part of what its commit has stored is hidden from it, or stood in for.
    pub fn sees_all_history(&self) -> bool {
        self.given.is_empty() && self.sessions.is_none() && !self.hides_future
    }

    pub fn of_sessions(self, ids: impl IntoIterator<Item = String>) -> Self {
        Self { sessions: Some(ids.into_iter().collect()), ..self }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub columns: Vec<String>,
    pub rows: Vec<Map<String, Value>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub struct QueryError {
    pub problem: String,
    /// The line and column in the SQL, from 1.
    pub place: Option<(u64, u64)>,
}

impl QueryError {
    pub fn new(problem: impl ToString) -> Self {
        Self { problem: problem.to_string(), place: None }
    }

    /// In the form that editors follow.
    pub fn in_file(&self, kind: SqlKind, name: &str) -> String {
        let place = self.place.map(|(line, column)| format!(":{line}:{column}")).unwrap_or_default();
        format!("{}{place}: {}", kind.path(name), self.problem)
    }
}

impl fmt::Display for QueryError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.place.iter().try_for_each(|(line, column)| write!(formatter, "line {line}, column {column}: "))?;
        formatter.write_str(&self.problem)
    }
}

pub trait Sql {
    fn ask(&mut self, query: &Query) -> Result<Answer, QueryError>;

    /// For a query with no parameters.
    fn rows<Row: DeserializeOwned>(&mut self, sql: &str, snapshot: Snapshot) -> Result<Vec<Row>, QueryError>
    where
        Self: Sized,
    {
        self.ask(&Query::new(sql, snapshot))?.into_rows()
    }
}

impl Sql for Box<dyn Sql + Send> {
    fn ask(&mut self, query: &Query) -> Result<Answer, QueryError> {
        (**self).ask(query)
    }
}

impl Answer {
    pub fn into_rows<Row: DeserializeOwned>(self) -> Result<Vec<Row>, QueryError> {
        let read = |row| serde_json::from_value(Value::Object(row)).map_err(QueryError::new);
        self.rows.into_iter().map(read).collect()
    }
}
