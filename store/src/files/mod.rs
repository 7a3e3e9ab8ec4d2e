//! The kinds of Parquet file. Every row of every kind carries its `commit_id`.

pub(crate) mod builder;
pub mod panes;
pub(crate) mod records;
pub(crate) mod sessions;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use rrsi_model::intake::Rejection;
use rrsi_model::named_enum;
use rrsi_model::time::Time;
use serde::{Deserialize, Serialize};

use crate::columns::Columns;
use crate::coverage::Coverage;
use crate::merging::Summed;

named_enum! {
    pub enum FileKind {
        /// Steps and scores.
        Records = "records",
        FailedCalls = "failed_calls",
        BoundaryViolations = "boundary_violations",
        Rejections = "rejections",
        CallPanes = "call_panes",
        LedgerPanes = "ledger_panes",
        ScorePanes = "score_panes",
        SessionSummaries = "session_summaries",
    }
}

impl FileKind {
    pub fn schema(self) -> SchemaRef {
        let no_rows = match self {
            Self::Records => records::encode(&[], &Default::default(), 0),
            Self::FailedCalls => records::encode_failures(&[], 0),
            Self::BoundaryViolations => records::encode_violations(&[], 0),
            Self::Rejections => encode_rejections(&[], 0),
            Self::CallPanes => panes::encode_calls(&[], 0),
            Self::LedgerPanes => panes::encode_ledger(&[], 0),
            Self::ScorePanes => panes::encode_scores(&[], 0),
            Self::SessionSummaries => sessions::encode(&[], 0),
        };
        no_rows.schema()
    }

    /// Its rows can be added up.
    pub(crate) fn is_pane(self) -> bool {
        matches!(self, Self::CallPanes | Self::LedgerPanes | Self::ScorePanes)
    }

    /// The column that a file's `min_ts` and `max_ts` describe.
    pub fn time_column(self) -> &'static str {
        match self {
            Self::Records | Self::FailedCalls | Self::BoundaryViolations | Self::Rejections => "ts",
            Self::CallPanes | Self::LedgerPanes | Self::ScorePanes => "start",
            Self::SessionSummaries => "ended_at",
        }
    }
}

/// A file as the catalog knows it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileEntry {
    pub path: String,
    pub kind: FileKind,
    pub rows: i64,
    pub bytes: i64,
    pub min_ts: Time,
    pub max_ts: Time,
    pub first_commit: i64,
    pub last_commit: i64,
    /// How often its rows have been merged.
    pub(crate) level: i64,
    pub(crate) summed: Option<Summed>,
    pub(crate) untimed: i64,
    pub(crate) coverage: Coverage,
}

pub(crate) fn encode_rejections(rejections: &[Rejection], commit: i64) -> RecordBatch {
    Columns::of(rejections)
        .text("source", |rejection| rejection.source.as_str())
        .integer("position", |rejection| rejection.position)
        .text("reason", |rejection| rejection.reason.as_str())
        .text("raw", |rejection| rejection.raw.as_str())
        .time("ts", |rejection| rejection.ts)
        .integer("commit_id", |_| commit)
        .finish()
}

impl FileEntry {
    /// Whether its rows up to this commit are just what had been committed by then.
    pub(crate) fn can_be_read_at(&self, commit: i64) -> bool {
        let is_blurred =
            |summed: &Summed| (self.first_commit..summed.up_to).contains(&commit) && !summed.pins.contains(&commit);
        !self.summed.as_ref().is_some_and(is_blurred)
    }

    /// The fewest newest files that together hold this many of something.
    pub(crate) fn newest_holding(files: &[Self], count: usize, held: impl Fn(&Self) -> i64) -> &[Self] {
        let mut total = 0;
        let enough = files.iter().rposition(|file| {
            total += held(file) as usize;
            total >= count
        });
        &files[enough.unwrap_or(0)..]
    }
}
