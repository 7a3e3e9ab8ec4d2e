//! What the dataflow needs from a planned view or metric.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::RecordBatch;
use rrsi_model::Label;
use rrsi_model::batch::Batch;
use rrsi_model::pane::views::{Encoded, Partial, Partials};
use rrsi_model::session::Session;
use rrsi_model::time::Time;
use serde_json::{Map, Value};

/// When the panes of a view with no rolling period expire: the year 9000.
pub const NEVER: Time = Time::from_seconds(221_845_392_000);
/// So many buckets of a histogram take about the memory of one group.
const BUCKETS_PER_KEY: usize = 32;

/// The error is the cause, in words for the author of the SQL.
pub type ProgramResult<T> = Result<T, String>;

/// What is summed under one key, and when it expires.
pub type Group = (Encoded, Time, Partials);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    Records,
    Summaries,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    View,
    /// With what a rollout's sums of it are stored under.
    Metric(u32),
}

#[derive(Clone, Debug)]
pub struct Definition {
    pub name: String,
    /// Its path in the config folder.
    pub file: String,
    pub role: Role,
    /// Of all that the sums of its first stage depend on.
    pub fingerprint: i64,
    pub input: Input,
    /// The stored columns that it reads.
    pub columns: Vec<String>,
    pub is_rolling: bool,
    /// If it is rolling by the stored time of its input: no older row counts.
    pub reach: Option<Duration>,
    /// For each stage, whether it has no `GROUP BY`, and so one group even with no rows.
    pub is_global: Vec<bool>,
}

pub trait Program: Send + Sync {
    fn definition(&self) -> &Definition;

    /// Stored rows into the sums of the first stage. A column that they lack is NULL.
    fn fold(&self, rows: &RecordBatch) -> ProgramResult<Vec<Group>>;

    /// Groups of this stage into the sums of the next.
    fn refold(&self, stage: usize, groups: &[(&Encoded, &Partials)]) -> ProgramResult<Vec<Group>>;

    /// The row of each group of the last stage, if it has one.
    fn rows(&self, groups: &[(&Encoded, &Partials)]) -> ProgramResult<Vec<Option<Encoded>>>;

    /// The columns that name the row of each group.
    fn keys_as_json(&self, groups: &[&Encoded]) -> ProgramResult<Vec<Map<String, Value>>>;

    fn rows_as_json(&self, rows: &[&Encoded]) -> ProgramResult<Vec<Map<String, Value>>>;

    /// For a metric: stored rows into sums by session.
    fn fold_by_session(&self, rows: &RecordBatch) -> ProgramResult<Vec<(Label, Partials)>>;

    /// For a metric: the value of each session that has one.
    fn values(&self, sessions: &[(&str, &Partials)]) -> ProgramResult<Vec<Option<f64>>>;
}

/// Makes stored rows of what the workers hold, with the columns that some program reads.
pub trait Inputs: Send + Sync {
    fn records(&self, batch: &Batch, commit: i64) -> ProgramResult<RecordBatch>;
    fn summaries(&self, sessions: &[(Label, Arc<Session>)]) -> ProgramResult<RecordBatch>;
}

/// Those views and metrics of a config that can be kept.
pub struct Programs {
    pub inputs: Arc<dyn Inputs>,
    pub all: Vec<Arc<dyn Program>>,
}

/// What a group counts for against the budget of keys.
pub fn keys_of(group: &Partials) -> i64 {
    let more = |part: &Partial| match part {
        Partial::Values(_) => part.entries(),
        _ => part.entries() / BUCKETS_PER_KEY,
    };
    1 + group.parts.iter().map(more).sum::<usize>() as i64
}
