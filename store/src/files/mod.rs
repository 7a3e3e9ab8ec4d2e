//! The kinds of Parquet file. Every row of every kind carries its `commit_id`.

pub mod builder;
mod packed;
pub mod panes;
pub mod records;
pub mod sessions;
pub mod table;

use arrow_schema::SchemaRef;
use rrsi_config::Storage;
use rrsi_model::batch::Batch;
use rrsi_model::intake::Rejection;
use rrsi_model::named_enum;
use rrsi_model::time::Time;
use serde::{Deserialize, Serialize};

use self::table::Rows;
use crate::checksums::Checksums;
use crate::coverage::Coverage;

pub const SAMPLED_ONE_IN: u64 = 64;
/// A session is sampled if its hash is under this.
pub const SAMPLED_HASHES: u64 = u64::MAX / SAMPLED_ONE_IN;

named_enum! {
    pub enum FileKind {
        /// Steps and scores.
        Records = "records",
        /// Those of one session in [`SAMPLED_ONE_IN`], again, without their texts.
        SampledRecords = "sampled_records",
        FailedCalls = "failed_calls",
        BoundaryViolations = "boundary_violations",
        Rejections = "rejections",
        CallPanes = "call_panes",
        LedgerPanes = "ledger_panes",
        ScorePanes = "score_panes",
        LoadPanes = "load_panes",
        ArmPanes = "arm_panes",
        /// Findings are made from these two.
        FailurePanes = "failure_panes",
        CohortPanes = "cohort_panes",
        /// Of the user's own live views. They only spare a query the steps, so they can always be made again.
        ViewPanes = "view_panes",
        SessionSummaries = "session_summaries",
    }
}

impl FileKind {
    /// It is whatever the kind's encoder makes of no rows.
    pub fn schema(self) -> SchemaRef {
        let rows = &mut Rows::default();
        let nothing = &Batch::default();
        match self {
            Self::Records | Self::SampledRecords => records::encode(rows, nothing, 0),
            Self::FailedCalls => records::encode_failures(rows, nothing, &[], 0),
            Self::BoundaryViolations => records::encode_violations(rows, nothing, &[], 0),
            Self::Rejections => encode_rejections(rows, &[], 0),
            Self::CallPanes => panes::encode_calls(rows, &[], 0),
            Self::LedgerPanes => panes::encode_ledger(rows, &[], 0),
            Self::ScorePanes => panes::encode_scores(rows, &[], 0),
            Self::LoadPanes => panes::encode_load(rows, &[], 0),
            Self::ArmPanes => panes::encode_arms(rows, &[], 0),
            Self::FailurePanes | Self::CohortPanes => panes::encode_packed::<(), ()>(rows, &[], 0),
            Self::ViewPanes => panes::encode_views(rows, &[], 0),
            Self::SessionSummaries => sessions::encode(rows, &[], 0),
        }
        rows.schema().into()
    }

    /// Its rows can be added up.
    pub(crate) fn is_pane(self) -> bool {
        matches!(
            self,
            Self::CallPanes
                | Self::LedgerPanes
                | Self::ScorePanes
                | Self::LoadPanes
                | Self::ArmPanes
                | Self::ViewPanes
                | Self::FailurePanes
                | Self::CohortPanes
        )
    }

    /// Retention removes its rows. Other panes stay, but those of findings quote errors and name sessions.
    pub(crate) fn expires(self) -> bool {
        !self.is_pane() || matches!(self, Self::FailurePanes | Self::CohortPanes)
    }

    /// The column that a file's `min_ts` and `max_ts` describe.
    pub fn time_column(self) -> &'static str {
        match self {
            Self::Records | Self::SampledRecords | Self::FailedCalls | Self::BoundaryViolations | Self::Rejections => {
                "ts"
            }
            Self::CallPanes
            | Self::LedgerPanes
            | Self::ScorePanes
            | Self::LoadPanes
            | Self::ArmPanes
            | Self::FailurePanes
            | Self::CohortPanes => "start",
            Self::ViewPanes => "expires_at",
            Self::SessionSummaries => "ended_at",
        }
    }
}

named_enum! {
    pub enum Tier {
        Hot = "hot",
        Warm = "warm",
        Cold = "cold",
    }
}

impl Tier {
    /// `None` for where new files go. The narrow kinds are small and often read, so they stay there while warm.
    pub(crate) fn place_for(self, kind: FileKind, storage: &Storage) -> Option<&str> {
        let warm = storage.warm.as_deref().filter(|_| matches!(kind, FileKind::Records | FileKind::Rejections));
        match self {
            Self::Hot => None,
            Self::Warm => warm,
            Self::Cold => storage.cold.as_deref().or(warm),
        }
    }
}

/// A file as the catalog knows it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileEntry {
    pub path: String,
    pub kind: FileKind,
    pub tier: Tier,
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
    pub(crate) checksums: Checksums,
}

pub(crate) fn encode_rejections(rows: &mut Rows, rejections: &[Rejection], commit: i64) {
    rows.append(rejections)
        .label("source", |rejection| rejection.source.as_str())
        .integer("position", |rejection| rejection.position)
        .text("reason", |rejection| rejection.reason.as_str())
        .text("raw", |rejection| rejection.raw.as_str())
        .time("ts", |rejection| rejection.ts)
        .integer("commit_id", |_| commit);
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

/// A file's commits up to `up_to` can no longer be told apart, except at `pins`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summed {
    pub up_to: i64,
    pub pins: Vec<i64>,
}
