//! Keeps reading a source as it grows, and says how far behind that is.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use parking_lot::Mutex;
use rrsi_model::intake::Mark;
use rrsi_operators::intake::Intake;

use super::{Feed, Source, growing, kafka};
use crate::site::Site;

/// Further behind than this, the pipeline is catching up.
const MAX_LAG: Duration = Duration::from_secs(20);
const RETRY_AFTER: Duration = Duration::from_secs(5);

pub struct Follower {
    pub source: Source,
    /// All that the source held at this time has been read. A pipe has no backlog to measure.
    read_up_to: Option<Mutex<Option<Instant>>>,
    problem: Mutex<Option<String>>,
}

impl Follower {
    /// Fails for what is more likely a typo than an outage.
    pub fn new(source: Source, site: &Site) -> Result<Self> {
        let is_pipe = match &source {
            Source::StandardInput => Ok(true),
            Source::Path(path) => path.metadata().map(|found| !found.is_file() && !found.is_dir()).map_err(Into::into),
            Source::Kafka(topic) => topic.connect(site).map(|_| false),
        };
        let read_up_to = (!is_pipe.with_context(|| source.to_string())?).then(Mutex::default);
        Ok(Self { source, read_up_to, problem: Mutex::default() })
    }

    /// Until the intake closes, or a pipe ends. A source that fails is tried again.
    pub fn run(&self, origin: usize, site: &Site, intake: &Intake, mut positions: BTreeMap<String, Mark>) {
        let bar = ProgressBar::hidden();
        while !intake.is_closed() {
            let stored = positions.clone();
            let feed = Feed { origin, site, intake, positions: &stored, bar: &bar };
            let outcome = match &self.source {
                Source::Kafka(topic) => kafka::follow(topic, &feed, self, &mut positions),
                Source::Path(path) if self.read_up_to.is_some() => growing::follow(path, &feed, self),
                pipe => pipe.read(&feed).map(drop),
            };
            if let Some(error) = outcome.err().filter(|_| !intake.is_closed()) {
                self.note_problem(Some(format!("{error:#}")));
                std::thread::sleep(RETRY_AFTER);
            } else if matches!(self.source, Source::StandardInput) {
                return;
            }
        }
    }

    pub fn is_behind(&self) -> bool {
        self.read_up_to.as_ref().is_some_and(|time| time.lock().is_none_or(|time| time.elapsed() > MAX_LAG))
    }

    pub fn problem(&self) -> Option<String> {
        self.problem.lock().clone()
    }

    pub(super) fn note_read_up_to(&self, time: Instant) {
        self.read_up_to.iter().for_each(|known| *known.lock() = Some(time));
    }

    pub(super) fn note_problem(&self, problem: Option<String>) {
        let mut known = self.problem.lock();
        match &problem {
            Some(problem) if known.is_none() => tracing::error!("{}: {problem}", self.source),
            None if known.is_some() => tracing::info!("{} is being read again", self.source),
            _ => {}
        }
        *known = problem;
    }
}
