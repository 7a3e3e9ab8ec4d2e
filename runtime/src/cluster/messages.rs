//! What the leader and a member tell each other, beside the dataflow. No credential is among it.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::num::{NonZeroU64, NonZeroUsize};
use std::sync::Arc;

use rrsi_config::{Config, ConfigVersion};
use rrsi_judge::rollout::Trials;
use rrsi_model::history::RecoveryState;
use rrsi_model::intake::Offsets;
use rrsi_model::pane::scores::ScoreKey;
use rrsi_model::time::Time;
use rrsi_operators::Clock;
use rrsi_sources::SourceStatus;
use rrsi_store::files::FileEntry;
use rrsi_store::history::{FileListChange, Listing};
use serde::{Deserialize, Serialize};

use crate::own_views::ViewPlan;

#[derive(Serialize, Deserialize)]
pub enum Command {
    Begin {
        process: usize,
        epoch: Arc<Epoch>,
        listing: Arc<Listing>,
    },
    Apply(FileListChange),
    /// All config versions so far.
    Know(Arc<Vec<ConfigVersion>>),
    /// The rollouts that sessions are now enrolled in.
    Enrol(Arc<Trials>),
    Abort,
    /// The `ingest` that it joined is done.
    Leave,
}

#[derive(Serialize, Deserialize)]
pub struct Epoch {
    pub id: NonZeroU64,
    /// The listener of each process after the first.
    pub listeners: Vec<SocketAddr>,
    pub workers: NonZeroUsize,
    pub config: Arc<Config>,
    pub resets: Vec<(ScoreKey, Time)>,
    pub views: ViewPlan,
    pub clock: Clock,
    pub recovery: RecoveryState<FileEntry>,
    /// Each with its place among the sources. Files are read by the leader alone.
    pub topics: Vec<(usize, String)>,
    pub offsets: Offsets,
    pub accepts_gaps: bool,
}

#[derive(Serialize, Deserialize)]
pub enum MemberReport {
    Sources(SourceStatus),
    /// This many config versions.
    Knows(usize),
    Ended(EpochOutcome),
}

#[derive(Default, Serialize, Deserialize)]
pub struct EpochOutcome {
    /// False if the epoch broke off.
    pub is_complete: bool,
    /// Why the member cannot go on.
    pub fault: Option<String>,
    /// By the place of the source.
    pub source_errors: BTreeMap<usize, String>,
    pub bytes_sent: u64,
}
