//! Reads sources to their end through the dataflow. [`read`] is where the crates meet.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, anyhow, bail};
use rrsi_model::classify::Classifier;
use rrsi_model::intake::{Mark, Tally};
use rrsi_operators::Clock;
use rrsi_operators::dataflow::Dataflow;
use rrsi_operators::intake::Intake;
use rrsi_operators::live::Live;
use rrsi_store::Writer;
use rrsi_store::catalog::Catalog;

use crate::cli::ReadOptions;
use crate::progress;
use crate::site::Site;
use crate::source::{Feed, LagReporter, Source};

/// More workers than this outrun the one thread that reads a source.
const DEFAULT_MAX_WORKERS: NonZeroUsize = NonZeroUsize::new(8).expect("not zero");

impl ReadOptions {
    pub fn workers(self) -> NonZeroUsize {
        let cores = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        self.workers.unwrap_or(cores.min(DEFAULT_MAX_WORKERS))
    }

    pub fn positions(self, catalog: &Catalog) -> Result<BTreeMap<String, Mark>> {
        Ok(if self.from_start { BTreeMap::new() } else { catalog.positions()? })
    }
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
pub fn read(site: &Site, sources: &[Source], options: ReadOptions) -> Result<Reading> {
    let started = Instant::now();
    let history = Arc::new(Writer::open(&site.folder, &site.config.harness)?);
    let catalog = Catalog::open(&site.folder)?;
    rrsi_control::versions::declare(&catalog, &site.config)?;
    let positions = options.positions(&catalog)?;
    let (intake, live) = (Arc::new(Intake::default()), Arc::new(Live::default()));
    let dataflow = Dataflow {
        history,
        config: Arc::clone(&site.config),
        classifier: Arc::new(Arc::new(Classifier::new(&site.config, &catalog.config_versions()?)).into()),
        resets: catalog.baseline_resets(i64::MAX)?,
        clock: Clock::NewestStep,
        intake: Arc::clone(&intake),
        live: Arc::clone(&live),
        workers: options.workers(),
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
