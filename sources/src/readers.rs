//! The threads that read one process's share of the sources, and how far behind they are.

use std::collections::BTreeMap;
use std::iter::Sum;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use rrsi_model::intake::Offsets;
use rrsi_operators::intake::Inlet;
use rrsi_support::backoff::Backoff;
use serde::{Deserialize, Serialize};

use crate::feed::{Feed, Mode, ReadSettings};
use crate::kafka::{self, LagReporter};
use crate::{Source, folder};

/// Further behind than this, the pipeline is catching up.
const MAX_LAG: Duration = Duration::from_secs(20);
const LONGEST_RETRY_WAIT: Duration = Duration::from_secs(8);

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceStatus {
    pub is_behind: bool,
    /// By source.
    pub problems: BTreeMap<String, String>,
    /// The unread messages of each topic, in the partitions that have been surveyed.
    pub lags: BTreeMap<String, u64>,
}

impl Sum for SourceStatus {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |mut all, part| {
            all.problems.extend(part.problems);
            part.lags.into_iter().for_each(|(topic, lag)| *all.lags.entry(topic).or_default() += lag);
            Self { is_behind: all.is_behind || part.is_behind, ..all }
        })
    }
}

/// Where this process stands among those that read.
#[derive(Clone, Copy)]
pub struct Topology {
    pub process: usize,
    pub processes: usize,
    /// In each process.
    pub workers: usize,
}

/// Of reading to the end. A source that fails keeps what it had read, and the others are still read.
#[derive(Default)]
pub struct ReadOutcome {
    /// By the place of the source.
    pub errors: BTreeMap<usize, String>,
    pub lag_reporters: Vec<LagReporter>,
}

struct SourceReader {
    source: Source,
    is_pipe: bool,
    feed: Feed,
}

pub struct Readers {
    all: Vec<Arc<SourceReader>>,
    to_end: Option<JoinHandle<ReadOutcome>>,
}

impl Readers {
    /// `sources` come with their places. The threads end at the latest when the inlet closes.
    pub fn start(
        sources: &[(usize, Source)],
        settings: &ReadSettings,
        topology: Topology,
        inlet: &Inlet,
        offsets: &Offsets,
    ) -> Self {
        let mut all = Vec::new();
        for (origin, source) in sources {
            // A topic has a reader for each worker, dealt to the processes in turn.
            let readers = if matches!(source, Source::Kafka(_)) { topology.workers * topology.processes } else { 1 };
            for index in (topology.process..readers).step_by(topology.processes) {
                let feed = Feed {
                    origin: *origin,
                    source_name: source.to_string(),
                    index,
                    readers,
                    settings: settings.clone(),
                    inlet: inlet.clone(),
                    offsets: offsets.clone().into(),
                    state: Mutex::default(),
                };
                all.push(Arc::new(SourceReader { source: source.clone(), is_pipe: source.is_pipe(), feed }));
            }
        }
        let readers = all.clone();
        if settings.mode == Mode::Follow {
            readers.into_iter().for_each(|reader| drop(std::thread::spawn(move || reader.follow())));
            return Self { all, to_end: None };
        }
        let inlet = inlet.clone();
        Self { all, to_end: Some(std::thread::spawn(move || read_in_turn(&readers, &inlet))) }
    }

    pub fn status(&self) -> SourceStatus {
        self.all.iter().map(|reader| reader.status()).sum()
    }

    /// Waits for those that read to the end. Those that follow are not waited for.
    pub fn finish(self) -> ReadOutcome {
        self.to_end
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .unwrap_or_default()
    }
}

fn read_in_turn(readers: &[Arc<SourceReader>], inlet: &Inlet) -> ReadOutcome {
    let mut outcome = ReadOutcome::default();
    for of_source in readers.chunk_by(|a, b| a.feed.origin == b.feed.origin) {
        let Feed { origin, source_name, settings, .. } = &of_source[0].feed;
        settings.progress.begin(source_name, 0);
        std::thread::scope(|scope| {
            for thread in Vec::from_iter(of_source.iter().map(|reader| scope.spawn(|| reader.read()))) {
                match thread.join().unwrap_or_else(|_| Err(anyhow::anyhow!("its reader panicked"))) {
                    Ok(reporter) => outcome.lag_reporters.extend(reporter),
                    Err(error) => drop(outcome.errors.entry(*origin).or_insert(format!("{error:#}"))),
                }
            }
        });
    }
    inlet.end();
    outcome
}

impl SourceReader {
    fn read(&self) -> Result<Option<LagReporter>> {
        match &self.source {
            Source::Kafka(topic) => return kafka::read(topic, &self.feed),
            Source::StandardInput => folder::read_stream("-", std::io::stdin().lock(), &self.feed)?,
            Source::Path(path) => folder::read_path(path, &self.feed)?,
        }
        Ok(None)
    }

    /// Until the inlet closes, or standard input ends.
    fn follow(&self) {
        let mut backoff = Backoff::up_to(LONGEST_RETRY_WAIT);
        while !self.feed.inlet.is_closed() {
            match self.read() {
                Err(error) if !self.feed.inlet.is_closed() => {
                    self.feed.note_problem(Some(format!("{error:#}")));
                    std::thread::sleep(backoff.next_wait());
                }
                _ if matches!(self.source, Source::StandardInput) => return,
                _ => backoff.reset(),
            }
        }
    }

    fn status(&self) -> SourceStatus {
        let name = || self.feed.source_name.clone();
        let state = self.feed.state.lock();
        SourceStatus {
            // A pipe has no backlog to measure.
            is_behind: !self.is_pipe && state.read_up_to.is_none_or(|time| time.elapsed() > MAX_LAG),
            problems: state.problem.iter().map(|problem| (name(), problem.clone())).collect(),
            lags: state.lag.iter().map(|lag| (name(), *lag)).collect(),
        }
    }
}
