//! Reads sources to their end through the dataflow, for `ingest` and `init`.

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail};
use rrsi_model::intake::Tally;
use rrsi_operators::intake::Stopped;
use rrsi_operators::live::Live;
use rrsi_runtime::cluster::Leader;
use rrsi_runtime::{Driver, DriverOptions, RunOutcome};
use rrsi_server::AppContext;
use rrsi_sources::kafka::LagReporter;
use rrsi_sources::{Mode, Source};
use rrsi_store::Writer;
use rrsi_store::catalog::Catalog;
use rrsi_store::compaction::Compactor;

use crate::cli::ReadOptions;
use crate::progress;

impl ReadOptions {
    pub fn for_driver(self, mode: Mode, context: &AppContext) -> DriverOptions {
        let Self { workers, from_start, accept_gaps, cluster } = self;
        DriverOptions {
            mode,
            workers,
            from_start,
            accepts_gaps: accept_gaps,
            cluster,
            config_folder: context.config_path.clone(),
            plan_views: rrsi_sql::live::plan_all,
        }
    }
}

pub struct IngestRun {
    pub sources: Vec<SourceOutcome>,
    pub live: Arc<Live>,
    pub seconds: f64,
    pub lag_reporters: Vec<LagReporter>,
    pub warnings: Vec<String>,
    /// These two are of the epoch that reached the end.
    pub processes: usize,
    pub bytes_exchanged: u64,
}

pub struct SourceOutcome {
    pub name: String,
    pub tally: Tally,
    pub error: Option<String>,
}

/// With `--cluster`, it starts once there are `processes`. If one is lost, the others go on from the last commit.
pub fn read(context: &AppContext, sources: &[Source], options: ReadOptions, processes: usize) -> Result<IngestRun> {
    let mut started = Instant::now();
    let driver = Arc::new(Driver::open(
        &context.folder,
        &context.config,
        sources.to_vec(),
        options.for_driver(Mode::ToEnd, context),
    )?);
    let delete_discarded = || Compactor::offline(&driver.writer, &context.config.harness).tidy();
    driver.check_reserve().or_else(|_| {
        delete_discarded();
        driver.check_reserve()
    })?;
    let catalog = Catalog::open(&context.folder)?;
    rrsi_control::versions::declare(&catalog, &context.config)?;
    driver.set_trials(catalog.journal().open_trials(&context.config)?);
    driver.set_versions(&context.config, &catalog.journal().config_versions()?);
    if let Some(leader) = &driver.leader {
        tracing::info!(processes, "starting at {processes} processes; `rrsi join {}` adds one", leader.address());
        leader.await_processes(processes);
        started = Instant::now();
    }
    let bar = progress::bar(&driver);
    let outcome = driver.run();
    bar.finish_and_clear();
    // The query runners come next, and could use what the dataflow has freed.
    mimalloc::collect(true);
    let RunOutcome { live, reading, shortage, processes, bytes_exchanged } =
        outcome.inspect_err(|_| delete_discarded())?;
    driver.leader.iter().for_each(Leader::dismiss);
    let committed = live.committed.lock().clone();
    let outcome_of = |(origin, source): (usize, &Source)| {
        let tally = committed.tallies.get(&origin).cloned().unwrap_or_default();
        let error = reading.errors.get(&origin).map(|error| match &shortage {
            Some(shortage) if error.ends_with(&Stopped.to_string()) => {
                format!("reading stopped early, and what was read is committed: {shortage}")
            }
            _ => error.clone(),
        });
        SourceOutcome { name: source.to_string(), error: error.or(all_rejected(&tally)), tally }
    };
    let sources = sources.iter().enumerate().map(outcome_of).collect();
    let gaps = committed.gaps.iter().map(|gap| format!("{}: {}; this is in `gaps`", gap.source, gap.description));
    let warnings = gaps.chain(tidy_up(&driver.writer, context)).collect();
    let seconds = started.elapsed().as_secs_f64();
    Ok(IngestRun { sources, live, seconds, lag_reporters: reading.lag_reporters, warnings, processes, bytes_exchanged })
}

/// Compacts only once earlier runs have left files that are due, so a first run is not slowed. Returns the problems.
fn tidy_up(writer: &Writer, context: &AppContext) -> impl Iterator<Item = String> {
    let mut compactor = Compactor::offline(writer, &context.config.harness);
    let is_due = compactor.sum_busy_panes().and_then(|()| compactor.has_aged_files());
    if matches!(is_due, Ok(true)) && std::io::stderr().is_terminal() {
        eprintln!("note: all is committed; compacting the files of earlier runs");
    }
    while matches!(is_due, Ok(true)) && compactor.pass() {}
    compactor.tidy();
    let problems = is_due.err().map(|error| error.to_string()).into_iter().chain(compactor.problems());
    problems.map(|problem| format!("compaction is delayed: {problem}"))
}

fn all_rejected(tally: &Tally) -> Option<String> {
    let commonest = tally.rejections.values().max_by_key(|summary| summary.count)?;
    (tally.accepted + tally.duplicates + tally.skipped == 0).then(|| {
        format!(
            "every record was rejected ({} in all); at position {}: {}{}",
            tally.rejected,
            commonest.position,
            commonest.reason,
            rrsi_formats::mapping::advice(tally).map(|advice| format!("\n{advice}")).unwrap_or_default()
        )
    })
}

impl IngestRun {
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
