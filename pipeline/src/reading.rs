//! Reads sources to their end through the dataflow. [`read`] is where the crates meet.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, anyhow, bail};
use rrsi_model::classify::Classifier;
use rrsi_model::intake::Tally;
use rrsi_operators::dataflow::Dataflow;
use rrsi_operators::intake::Intake;
use rrsi_operators::live::Live;
use rrsi_store::Writer;
use rrsi_store::catalog::Catalog;

use crate::progress;
use crate::site::Site;
use crate::source::{Feed, LagReporter, Source};

/// More workers than this outrun the one thread that reads a source.
const DEFAULT_MAX_WORKERS: NonZeroUsize = NonZeroUsize::new(8).expect("not zero");

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub workers: Option<NonZeroUsize>,
    pub from_start: bool,
}

pub struct Reading {
    pub sources: Vec<SourceOutcome>,
    pub live: Arc<Live>,
    pub seconds: f64,
    pub lag_reporters: Vec<LagReporter>,
}

pub struct SourceOutcome {
    pub name: String,
    pub tally: Tally,
    pub error: Option<String>,
}

/// A source that fails keeps what it had read, and the others are still read.
pub fn read(site: &Site, sources: &[Source], options: Options) -> Result<Reading> {
    let started = Instant::now();
    let history = Arc::new(Writer::open(&site.folder, &site.config.harness)?);
    let mut catalog = Catalog::open(&site.folder)?;
    catalog.record_declared(&site.config)?;
    let positions = if options.from_start { Default::default() } else { catalog.positions()? };
    let (intake, live) = (Arc::new(Intake::default()), Arc::new(Live::default()));
    let cores = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
    let dataflow = Dataflow {
        history,
        config: Arc::clone(&site.config),
        classifier: Classifier::new(&site.config, &catalog.config_versions()?),
        intake: Arc::clone(&intake),
        live: Arc::clone(&live),
        workers: options.workers.unwrap_or(cores.min(DEFAULT_MAX_WORKERS)),
    };
    let running = std::thread::spawn(move || dataflow.run());

    let bar = progress::bar(Arc::clone(&live));
    let feed = |origin| Feed { origin, site, intake: &intake, positions: &positions, bar: &bar };
    let endings: Vec<_> = sources.iter().enumerate().map(|(origin, source)| source.read(&feed(origin))).collect();
    intake.close();
    let ended = running.join();
    bar.finish_and_clear();
    ended.map_err(|_| anyhow!("the dataflow panicked"))??;

    let tallies = live.committed.lock().tallies.clone();
    let mut reading =
        Reading { sources: Vec::new(), live, seconds: started.elapsed().as_secs_f64(), lag_reporters: Vec::new() };
    for (origin, (source, ending)) in sources.iter().zip(endings).enumerate() {
        let tally = tallies.get(&origin).cloned().unwrap_or_default();
        let error =
            ending.map(|reporter| reading.lag_reporters.extend(reporter)).err().map(|error| format!("{error:#}"));
        reading.sources.push(SourceOutcome { name: source.to_string(), error: error.or(all_rejected(&tally)), tally });
    }
    Ok(reading)
}

fn all_rejected(tally: &Tally) -> Option<String> {
    let commonest = tally.rejections.values().max_by_key(|summary| summary.count)?;
    (tally.accepted + tally.duplicates == 0).then(|| {
        format!(
            "every record was rejected ({} in all); at position {}: {}",
            tally.rejected, commonest.position, commonest.reason
        )
    })
}

impl Reading {
    pub fn total(&self) -> Tally {
        self.live.committed.lock().total()
    }

    pub fn check_sources(&self) -> Result<()> {
        let failure = |source: &SourceOutcome| Some(format!("{}: {}", source.name, source.error.as_ref()?));
        let failures: Vec<_> = self.sources.iter().filter_map(failure).collect();
        if !failures.is_empty() {
            bail!(failures.join("\n"));
        }
        Ok(())
    }
}
