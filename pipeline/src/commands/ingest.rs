//! `rrsi ingest`: read, commit, reflect, regulate, report.

use anyhow::{Context, Result};
use rrsi_control::Reflection;
use rrsi_operators::live::Live;
use rrsi_store::catalog::Catalog;

use crate::cli::{Format, Ingest};
use crate::log;
use crate::output::{print, print_json};
use crate::reading::read;
use crate::report::{Overview, Report};
use crate::site::Site;

pub fn run(arguments: &Ingest) -> Result<()> {
    let site = Site { accepts_gaps: arguments.options.accept_gaps, ..Site::load(&arguments.folders)? };
    if arguments.options.cluster.is_some() {
        log::start();
    }
    let broken = site.broken_anchors()?;
    let mut reading = read(&site, &arguments.sources, arguments.options, arguments.processes.map_or(2, Into::into))?;
    let unreported = reading.lag_reporters.drain(..).filter_map(|reporter| reporter.report().err());
    let warnings = unreported.map(|error| format!("{error:#}")).chain(reading.warnings.drain(..));
    let warnings = warnings.chain(broken.iter().map(|fault| site.warning_of(fault))).collect();

    let total = reading.total();
    let (overview, reflection) = review(&site, &reading.live)
        .with_context(|| format!("{} records were accepted and committed, but there is no report", total.accepted))?;
    let report = Report::new(&site, &reading, overview, reflection, warnings);
    match arguments.format {
        Format::Json => print_json(&report)?,
        // A path that does not exist needs its error, not a report on earlier runs.
        Format::Text if total == Default::default() && reading.check_sources().is_err() => {}
        Format::Text => print(&report.to_string())?,
    }
    reading.check_sources()
}

fn review(site: &Site, live: &Live) -> Result<(Overview, Reflection)> {
    std::thread::scope(|scope| {
        let overview = scope.spawn(|| Overview::read(site, live));
        let mut control = site.control(Catalog::open(&site.folder)?);
        let retried = control.retry_put_off()?;
        let mut reflection = control.reflect()?;
        control.escalate_refusals()?;
        reflection.standing.retain(|standing| !retried.contains(standing));
        reflection.decisions.splice(..0, retried);
        Ok((overview.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?, reflection))
    })
}
