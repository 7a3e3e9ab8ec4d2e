//! What one reader thread is given, and what it reports back.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use anyhow::Result;
use parking_lot::Mutex;
use rrsi_model::intake::Offsets;
use rrsi_operators::intake::Inlet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Stop at the end that each source had when reading began.
    ToEnd,
    /// Go on as the sources grow, and retry one that fails.
    Follow,
}

#[derive(Clone)]
pub struct ReadSettings {
    pub mode: Mode,
    /// For librdkafka.
    pub kafka: BTreeMap<String, String>,
    /// Whether reading goes on past messages that Kafka no longer has.
    pub accepts_gaps: bool,
    /// No file in these is read, though they may lie in a folder that is.
    pub skipped_folders: Vec<PathBuf>,
    /// What has been committed by now. Only the first reader of a topic asks, to tell the consumer group.
    pub committed_offsets: Arc<dyn Fn() -> Result<Offsets> + Send + Sync>,
    pub progress: Arc<ReadProgress>,
}

/// How far the file or topic that is being read has come, in bytes or messages.
#[derive(Default)]
pub struct ReadProgress {
    pub name: Mutex<String>,
    pub done: AtomicU64,
    /// Zero if it is unknown.
    pub total: AtomicU64,
}

impl ReadProgress {
    pub(crate) fn begin(&self, name: &str, total: u64) {
        name.clone_into(&mut self.name.lock());
        self.done.store(0, Ordering::Relaxed);
        self.total.store(total, Ordering::Relaxed);
    }
}

pub struct Feed {
    /// The place of the source among the run's sources.
    pub origin: usize,
    pub source_name: String,
    /// This is reader `index` of `readers`, which share a topic's partitions across all processes.
    pub index: usize,
    pub readers: usize,
    pub settings: ReadSettings,
    pub inlet: Inlet,
    /// Where reading starts.
    pub offsets: Mutex<Offsets>,
    pub state: Mutex<ReaderState>,
}

#[derive(Default)]
pub struct ReaderState {
    /// All that the source held at this time has been read.
    pub read_up_to: Option<Instant>,
    pub problem: Option<String>,
    /// In messages.
    pub lag: Option<u64>,
}

impl Feed {
    pub fn follows(&self) -> bool {
        self.settings.mode == Mode::Follow
    }

    /// The errors of one outage differ in their details, so only a new kind of problem is logged.
    pub fn note_problem(&self, problem: Option<String>) {
        let kind = |problem: &String| problem.split([':', '(']).next().map(str::to_owned);
        let source = &self.source_name;
        let mut state = self.state.lock();
        match &problem {
            _ if !self.follows() || state.problem.as_ref().map(kind) == problem.as_ref().map(kind) => {}
            Some(problem) => tracing::error!(source, "{source}: {problem}"),
            None => tracing::info!(source, "{source} is being read again"),
        }
        state.problem = problem;
    }
}
