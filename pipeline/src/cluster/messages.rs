//! What the first process and a member tell each other, beside the dataflow. No credential is among it.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::num::{NonZeroU64, NonZeroUsize};
use std::sync::Arc;

use rrsi_model::config::{Config, ConfigVersion};
use rrsi_model::history::Opening;
use rrsi_model::intake::Mark;
use rrsi_model::pane::scores::ScoreKey;
use rrsi_model::rollout::Trials;
use rrsi_model::time::Time;
use rrsi_operators::Clock;
use rrsi_store::files::FileEntry;
use rrsi_store::history::{Change, Listing};
use serde::{Deserialize, Serialize};

use crate::source::Status;

#[derive(Serialize, Deserialize)]
pub enum Order {
    Begin {
        process: usize,
        round: Arc<Round>,
        listing: Arc<Listing>,
    },
    Apply(Change),
    /// All config versions so far.
    Know(Arc<Vec<ConfigVersion>>),
    /// The rollouts that sessions are now enrolled in.
    Enrol(Arc<Trials>),
    CallOff,
    /// The `ingest` that it joined is done.
    Leave,
}

#[derive(Serialize, Deserialize)]
pub struct Round {
    pub id: NonZeroU64,
    /// The door of each process after the first.
    pub doors: Vec<SocketAddr>,
    pub workers: NonZeroUsize,
    pub config: Arc<Config>,
    pub resets: Vec<(ScoreKey, Time)>,
    pub clock: Clock,
    pub opening: Opening<FileEntry>,
    /// Each with its place among the sources. Files are read by the first process alone.
    pub topics: Vec<(usize, String)>,
    pub positions: BTreeMap<String, Mark>,
    pub accepts_gaps: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    Sources(Status),
    /// This many config versions.
    Knows(usize),
    Ended(Ending),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Ending {
    /// False if the round broke off.
    pub is_complete: bool,
    /// Why the member cannot go on.
    pub fault: Option<String>,
    /// By the place of the source.
    pub source_errors: BTreeMap<usize, String>,
    pub bytes_sent: u64,
}
