//! `rrsi ingest`: read, commit, reflect, regulate, report.

use anyhow::{Context, Result};
use rrsi_control::alerts::Escalator;
use rrsi_control::reflector::{Reflection, Reflector};
use rrsi_control::regulator::Retrier;
use rrsi_operators::live::Live;
use rrsi_server::AppContext;
use rrsi_store::catalog::Catalog;
use rrsi_support::log;

use crate::cli::{Format, Ingest};
use crate::output::{print, print_json};
use crate::reading::read;
use crate::report::{Overview, Report};

pub fn run(arguments: &Ingest) -> Result<()> {
    let context = arguments.folders.load()?;
    if arguments.options.cluster.is_some() {
        log::start();
    }
    let broken = context.broken_sql()?;
    let mut reading = read(&context, &arguments.sources, arguments.options, arguments.processes.map_or(2, Into::into))?;
    let unreported = reading.lag_reporters.drain(..).filter_map(|reporter| reporter.report().err());
    let warnings = unreported.map(|error| format!("{error:#}")).chain(reading.warnings.drain(..));
    let warnings = warnings.chain(broken.iter().map(|fault| context.warning_of(fault))).collect();

    let total = reading.total();
    let (overview, reflection) = review(&context, &reading.live)
        .with_context(|| format!("{} records were accepted and committed, but there is no report", total.accepted))?;
    let report = Report::new(&context, &reading, overview, reflection, warnings);
    match arguments.format {
        Format::Json => print_json(&report)?,
        // A path that does not exist needs its error, not a report on earlier runs.
        Format::Text if total == Default::default() && reading.check_sources().is_err() => {}
        Format::Text => print(&report.to_string())?,
    }
    reading.check_sources()
}

fn review(context: &AppContext, live: &Live) -> Result<(Overview, Reflection)> {
    std::thread::scope(|scope| {
        let overview = scope.spawn(|| Overview::read(context, live));
        let mut workspace = context.workspace(Catalog::open(&context.folder)?);
        let retried = Retrier::default().retry_put_off(&mut workspace)?;
        let mut reflection = Reflector::default().reflect(&mut workspace)?;
        Escalator::default().escalate_refusals(&mut workspace)?;
        reflection.standing.retain(|standing| !retried.contains(standing));
        reflection.decisions.splice(..0, retried);
        Ok((overview.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?, reflection))
    })
}
