//! `rrsi ingest`: read, commit, reflect, regulate, report.

use anyhow::{Context, Result};
use rrsi_control::Control;

use crate::cli::{Format, Ingest};
use crate::output::{print, print_json};
use crate::reading::{Options, read};
use crate::report::Report;
use crate::site::Site;

pub fn run(arguments: &Ingest) -> Result<()> {
    let site = Site::load(&arguments.folders)?;
    let mut reading =
        read(&site, &arguments.sources, Options { workers: arguments.workers, from_start: arguments.from_start })?;
    let unreported = reading.lag_reporters.drain(..).filter_map(|reporter| reporter.report().err());
    let warnings = unreported.map(|error| format!("{error:#}")).collect();

    let total = reading.total();
    let committed = || format!("{} records were accepted and committed, but there is no report", total.accepted);
    let mut sql = site.query_runner()?;
    let reflection =
        Control { config: &site.config, folder: &site.folder, sql: &mut sql }.reflect().with_context(committed)?;
    let report = Report::gather(&site, &reading, reflection, warnings, &mut sql).with_context(committed)?;
    match arguments.format {
        Format::Json => print_json(&report)?,
        // A path that does not exist needs its error, not a report on earlier runs.
        Format::Text if total == Default::default() && reading.check_sources().is_err() => {}
        Format::Text => print(&report.to_string())?,
    }
    reading.check_sources()
}
