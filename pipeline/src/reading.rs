//! Reads sources to their end through the dataflow. [`read`] is where the crates meet.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail};
use indicatif::ProgressBar;
use rrsi_model::classify::Classifier;
use rrsi_model::intake::{Mark, Tally};
use rrsi_operators::dataflow::Dataflow;
use rrsi_operators::intake::Stopped;
use rrsi_operators::live::Live;
use rrsi_operators::{Clock, DataflowError};
use rrsi_store::Writer;
use rrsi_store::catalog::Catalog;
use rrsi_store::compaction::Compactor;
use rrsi_store::history::FileHistory;

use crate::cli::ReadOptions;
use crate::cluster::First;
use crate::progress;
use crate::site::Site;
use crate::source::{Feed, LagReporter, Source};

/// More workers than this outrun the one thread that reads a file.
const DEFAULT_MAX_WORKERS: NonZeroUsize = NonZeroUsize::new(8).expect("not zero");

impl ReadOptions {
    pub fn workers(self) -> NonZeroUsize {
        let cores = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        self.workers.unwrap_or(cores.min(DEFAULT_MAX_WORKERS))
    }

    pub fn positions(self, catalog: &Catalog) -> Result<BTreeMap<String, Mark>> {
        let set_aside = |(key, mark): (String, Mark)| Some((key, Mark::KafkaSetAside(mark.kafka()?)));
        let stored = catalog.positions()?;
        Ok(if self.from_start { stored.into_iter().filter_map(set_aside).collect() } else { stored })
    }
}

pub struct Reading {
    pub sources: Vec<SourceOutcome>,
    pub live: Arc<Live>,
    pub seconds: f64,
    pub lag_reporters: Vec<LagReporter>,
    pub warnings: Vec<String>,
    /// These two are of the round that reached the end.
    pub processes: usize,
    pub bytes_exchanged: u64,
}

#[derive(Default)]
pub struct SourceEndings {
    /// By the place of the source.
    pub errors: BTreeMap<usize, String>,
    lag_reporters: Vec<LagReporter>,
}

pub struct SourceOutcome {
    pub name: String,
    pub tally: Tally,
    pub error: Option<String>,
}

/// With `--cluster`, it starts once there are `processes`. If one is lost, the others go on from the last commit.
pub fn read(site: &Site, sources: &[Source], options: ReadOptions, processes: usize) -> Result<Reading> {
    let mut started = Instant::now();
    let writer = Arc::new(Writer::open(&site.folder, &site.config.harness)?);
    let catalog = Catalog::open(&site.folder)?;
    site.check_reserve().or_else(|_| {
        Compactor::offline(&writer, &site.config.harness).tidy();
        site.check_reserve()
    })?;
    rrsi_control::versions::declare(&catalog, &site.config)?;
    let (mut positions, versions) = (options.positions(&catalog)?, catalog.config_versions()?);
    let trials = Arc::new(catalog.open_trials(&site.config)?);
    let cluster = options.cluster.map(|address| First::open(address, site, &writer, sources, || {})).transpose()?;
    if let Some(cluster) = &cluster {
        tracing::info!("starting at {processes} processes; `rrsi join {}` adds one", cluster.address());
        cluster.share_trials(&trials);
        cluster.share_versions(&versions);
        cluster.await_processes(processes);
        started = Instant::now();
    }

    let numbered = Vec::from_iter(sources.iter().cloned().enumerate());
    let mut live = Arc::new(Live::default());
    loop {
        let mut dataflow = Dataflow {
            access: writer.access(None)?,
            config: Arc::clone(&site.config),
            classifier: Arc::new(Arc::new(Classifier::new(&site.config, &versions)).into()),
            trials: Arc::new(Arc::clone(&trials).into()),
            resets: catalog.baseline_resets(i64::MAX)?,
            clock: Clock::NewestStep,
            intake: Arc::default(),
            live: Arc::clone(&live),
            network: Arc::default(),
            workers: options.workers(),
        };
        cluster.iter().try_for_each(|cluster| cluster.begin(&mut dataflow, sources, &positions))?;
        let (network, bar) = (Arc::clone(&dataflow.network), progress::bar(Arc::clone(&live)));
        let intake = Arc::clone(&dataflow.intake);
        let ((outcome, SourceEndings { mut errors, lag_reporters }), shortage) =
            site.watching_reserve(|| intake.close(), || read_to_end(dataflow, &numbered, site, &positions, &bar));
        bar.finish_and_clear();
        // The query runners come next, and could use what the dataflow has freed.
        mimalloc::collect(true);

        let committed = live.committed.lock().clone();
        let others = match (outcome, cluster.as_ref().map_or(Some(Vec::new()), First::end)) {
            (Ok(()), Some(others)) => others,
            (Ok(()) | Err(DataflowError::Lost), _) => {
                committed.move_on(&mut positions);
                live = Arc::new(Live { committed: committed.into(), ..Live::default() });
                continue;
            }
            (Err(error), _) => {
                Compactor::offline(&writer, &site.config.harness).tidy();
                return Err(error.into());
            }
        };
        cluster.iter().for_each(First::dismiss);
        let bytes_exchanged = network.bytes_sent() + others.iter().map(|ending| ending.bytes_sent).sum::<u64>();
        if let Some(shortage) = shortage {
            let stopped = errors.values_mut().filter(|error| error.ends_with(&Stopped.to_string()));
            stopped.for_each(|error| {
                *error = format!("reading stopped early, and what was read is committed: {shortage}")
            });
        }
        errors.extend(others.into_iter().flat_map(|ending| ending.source_errors));
        let outcome = |(origin, source): &(usize, Source)| {
            let tally = committed.tallies.get(origin).cloned().unwrap_or_default();
            SourceOutcome { name: source.to_string(), error: errors.remove(origin).or(all_rejected(&tally)), tally }
        };
        let gaps = committed.gaps.iter().map(|gap| format!("{}: {}; this is in `gaps`", gap.source, gap.description));
        let warnings = gaps.chain(tidy_up(&writer, site)).collect();
        let (sources, seconds) = (numbered.iter().map(outcome).collect(), started.elapsed().as_secs_f64());
        let processes = network.processes();
        return Ok(Reading { sources, live, seconds, lag_reporters, warnings, processes, bytes_exchanged });
    }
}

/// Compacts only once earlier runs have left files that are due, so a first run is not slowed. Returns the problems.
fn tidy_up(writer: &Writer, site: &Site) -> impl Iterator<Item = String> {
    let mut compactor = Compactor::offline(writer, &site.config.harness);
    let is_due = compactor.sum_busy_panes().and_then(|()| compactor.has_aged_files());
    if matches!(is_due, Ok(true)) && std::io::stderr().is_terminal() {
        eprintln!("note: all is committed; compacting the files of earlier runs");
    }
    while matches!(is_due, Ok(true)) && compactor.pass() {}
    compactor.tidy();
    let problems = is_due.err().map(|error| error.to_string()).into_iter().chain(compactor.problems());
    problems.map(|problem| format!("compaction is delayed: {problem}"))
}

/// Runs the dataflow on this process's share of the sources. One that fails keeps what it had read,
/// and the others are still read.
pub fn read_to_end(
    dataflow: Dataflow<FileHistory>,
    sources: &[(usize, Source)],
    site: &Site,
    positions: &BTreeMap<String, Mark>,
    bar: &ProgressBar,
) -> (Result<(), DataflowError>, SourceEndings) {
    let (intake, mut endings) = (Arc::clone(&dataflow.intake), SourceEndings::default());
    let (inlet, readers) =
        (&intake.inlet(), Vec::from_iter(sources.iter().map(|(_, source)| source.readers(&dataflow))));
    let outcome = std::thread::scope(|scope| {
        let running = scope.spawn(|| dataflow.run().inspect_err(|_| intake.close()));
        for (&(origin, ref source), readers) in sources.iter().zip(readers) {
            progress::begin(bar, &source.to_string(), Some(0));
            let read = |reader| scope.spawn(move || source.read(&Feed { origin, reader, site, inlet, positions, bar }));
            for thread in Vec::from_iter(readers.into_iter().map(read)) {
                match thread.join() {
                    Ok(Ok(reporter)) => endings.lag_reporters.extend(reporter),
                    Ok(Err(error)) => drop(endings.errors.entry(origin).or_insert(format!("{error:#}"))),
                    Err(_) => drop(endings.errors.insert(origin, "its reader panicked".into())),
                }
            }
        }
        intake.close();
        running.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    (outcome, endings)
}

fn all_rejected(tally: &Tally) -> Option<String> {
    let commonest = tally.rejections.values().max_by_key(|summary| summary.count)?;
    (tally.accepted + tally.duplicates + tally.skipped == 0).then(|| {
        format!(
            "every record was rejected ({} in all); at position {}: {}{}",
            tally.rejected,
            commonest.position,
            commonest.reason,
            tally.advice().map(|advice| format!("\n{advice}")).unwrap_or_default()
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
