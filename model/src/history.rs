//! What the dataflow needs from durable storage.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Label;
use crate::batch::Batch;
use crate::intake::{Gap, Offsets, Position, Receipt, Tally};
use crate::pane::Panes;
use crate::pane::views::ViewEvent;
use crate::record::{Arrival, Fingerprint};
use crate::session::Session;
use crate::time::Time;
use crate::trace::{self, Spans};

/// Fingerprints are kept, loaded and forgotten by slices of this much stated time.
pub const FINGERPRINT_SLICE: Duration = Duration::from_secs(10);

pub type HistoryError = Box<dyn std::error::Error + Send + Sync>;
pub type HistoryResult<T> = Result<T, HistoryError>;

/// Reads see every commit up to [`Self::last_commit`], and nothing uncommitted.
pub trait History: Send + Sync + 'static {
    type StagedFiles: StagedFiles;
    type PaneFile: Send + Sync;

    fn last_commit(&self) -> i64;

    /// Retention has deleted records before this time, so a resend of one could not be told.
    fn expired_before(&self) -> Time;

    /// A few thousand at a time.
    fn panes<'h>(&'h self, file: &'h Self::PaneFile) -> HistoryResult<impl Iterator<Item = HistoryResult<Panes>>>;

    /// Calls `found` with the slice and fingerprint of each record in these slices.
    fn fingerprints(&self, slices: &BTreeSet<Time>, found: &mut dyn FnMut(Time, Fingerprint)) -> HistoryResult<()>;

    /// `None` unless [`Self::fingerprints`] of these slices would read warm or cold storage. Else a test of whether that answers.
    fn probe(
        self: &Arc<Self>,
        slices: &BTreeSet<Time>,
    ) -> Option<impl FnOnce() -> HistoryResult<()> + Send + use<Self>>;

    /// Calls `found` for at least the last `count` records with no timestamp, oldest first.
    fn untimed_fingerprints(&self, count: usize, found: &mut dyn FnMut(Fingerprint)) -> HistoryResult<()>;

    /// The newest stored summary of each of these sessions that has one.
    fn sessions(&self, ids: &[&str]) -> HistoryResult<Vec<(Label, Session)>>;

    /// One worker's share of a commit.
    fn stage(&self, commit: i64) -> Self::StagedFiles;
}

pub type Sealed<H> = <<H as History>::StagedFiles as StagedFiles>::Sealed;

pub trait Committer<Sealed>: Send + Sync {
    /// Makes the files part of history and moves the positions, all or nothing.
    fn commit(&self, commit: &Commit<Sealed>) -> HistoryResult<()>;
}

/// History as one process of one run has it.
pub struct Access<H: History> {
    pub history: Arc<H>,
    /// Only the first process commits.
    pub committer: Option<Arc<dyn Committer<Sealed<H>>>>,
    pub recovery: RecoveryState<H::PaneFile>,
}

/// What a run starts from. All its processes have the same.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecoveryState<PaneFile> {
    pub checkpoint: Checkpoint,
    pub clock: Option<Time>,
    /// They hold the panes that the live views need at that clock, and maybe older ones.
    pub pane_files: Vec<PaneFile>,
    /// The traces that are remembered, and the work that waits in them.
    pub spans: Spans,
}

pub trait StagedFiles: Send + 'static {
    /// Names what was written.
    type Sealed: Clone + Send + Sync + Serialize + for<'de> Deserialize<'de> + 'static;

    fn write(&mut self, batch: &Batch) -> HistoryResult<()>;

    /// These summaries are of earlier commits, and this commit replaces them.
    fn take_back(&mut self, sessions: &[(Label, Arc<Session>)]);

    /// Returns once all of it would survive a power cut.
    fn seal(
        self,
        panes: &Panes,
        sessions: &[(Label, Arc<Session>)],
        traces: &trace::Changes,
    ) -> HistoryResult<Self::Sealed>;
}

/// Where the last commit left off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub commit: i64,
    pub newest_step: Option<Time>,
    pub next_arrival: Arrival,
}

#[derive(Clone, Debug)]
pub struct Commit<Sealed> {
    /// Grows with each commit, with gaps.
    pub id: i64,
    pub staged: Vec<Sealed>,
    pub progress: Progress,
}

/// What some batches read, and how far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    /// By the index of the source.
    pub tallies: BTreeMap<usize, Tally>,
    pub next_arrival: Arrival,
    /// Of each chunk whose sender waits.
    pub receipts: Vec<(Receipt, Tally)>,
    pub gaps: Vec<Gap>,
    pub view_events: BTreeSet<(i64, ViewEvent)>,
    positions: BTreeMap<String, (Arrival, Position)>,
}

impl Progress {
    pub fn of(batch: &Batch) -> Self {
        let position = |position: &Position| (position.key.clone(), (batch.next_arrival, position.clone()));
        let tally = batch.tally.clone();
        Self {
            receipts: batch.receipt.iter().map(|receipt| (*receipt, tally.clone())).collect(),
            tallies: [(batch.origin, tally)].into(),
            next_arrival: batch.next_arrival,
            gaps: batch.resume.iter().filter_map(|position| position.gap.clone()).collect(),
            view_events: BTreeSet::new(),
            positions: batch.resume.iter().map(position).collect(),
        }
    }

    pub fn add(&mut self, other: &Self) {
        for (origin, tally) in &other.tallies {
            self.tallies.entry(*origin).or_default().add(tally);
        }
        self.next_arrival = self.next_arrival.max(other.next_arrival);
        self.receipts.extend_from_slice(&other.receipts);
        self.gaps.extend_from_slice(&other.gaps);
        self.view_events.extend(other.view_events.iter().cloned());
        for (key, new) in &other.positions {
            if self.positions.get(key).is_none_or(|known| known.0 < new.0) {
                self.positions.insert(key.clone(), new.clone());
            }
        }
    }

    /// The furthest position of each file and partition.
    pub fn positions(&self) -> impl Iterator<Item = &Position> {
        self.positions.values().map(|(_, position)| position)
    }

    pub fn move_on(&self, offsets: &mut Offsets) {
        offsets.extend(self.positions().map(|position| (position.key.clone(), position.offset)));
    }

    pub fn total(&self) -> Tally {
        let mut total = Tally::default();
        self.tallies.values().for_each(|tally| total.add(tally));
        total
    }
}
