//! The ten views in rrsi, in Flink SQL and as ClickHouse's materialized views, on one log.

use anyhow::{Context, Result, ensure};

use super::write_views;
use crate::config_of;
use crate::measure::{Measurement, ingest, measure};
use crate::peers::{FEW_STEPS, python_job, rows_of, sorted};
use crate::workload::Workload;

const THREADS: usize = 2;
/// Each with its requirements, its job, and an argument for that.
const PEERS: [(&str, &str, &str, Option<&str>); 3] = [
    ("Flink", "flink", "flink_views", None),
    ("ClickHouse, keeping the steps", "clickhouse", "clickhouse_views", Some("MergeTree")),
    ("ClickHouse, keeping no steps", "clickhouse", "clickhouse_views", Some("Null")),
];
/// The figures on which every peer must agree.
const CHECKED: &str = "
    SELECT 'tokens_by_tenant' AS name, tenant AS key, tokens AS figure FROM tokens_by_tenant
    UNION ALL SELECT 'success_by_model', concat(capability, '/', model), sessions FROM success_by_model
    UNION ALL SELECT 'common_errors', tool, sum(calls) FROM common_errors GROUP BY tool";

pub fn run(steps: u64) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let few = Workload::of(FEW_STEPS).write_folder(&scratch.path().join("few"))?;
    let all = Workload::of(steps).write_folder(&scratch.path().join("all"))?;
    println!("{steps} steps, {THREADS} threads. A peer's start-up is taken off its time; rrsi's is not.");
    println!("{:32}{:>10}{:>10}{:>10}{:>16}{:>8}", "", "steps/s", "CPU s", "peak MiB", "rrsi steps/s", "ratio");
    let (mut before, figures) = run_rrsi(&all, steps)?;
    println!(
        "{:32}{:>10.0}{:>10.1}{:>10.0}",
        "rrsi",
        steps as f64 / before.seconds,
        before.cpu_seconds,
        before.peak_mib
    );
    for (name, requirements, job, argument) in PEERS {
        let run = |source: &str| {
            let scratch = tempfile::tempdir()?;
            measure(python_job(requirements, job, source, scratch.path(), THREADS)?.args(argument)).context(name)
        };
        let start_up = run(&few)?.seconds.min(run(&few)?.seconds);
        let theirs = run(&all)?;
        ensure!(theirs.accepted == steps && sorted(&theirs.report["figures"]) == figures, "{name} disagrees with rrsi");
        let after = run_rrsi(&all, steps)?.0;
        let our_speed = 2.0 * steps as f64 / (before.seconds + after.seconds);
        let their_speed = steps as f64 / (theirs.seconds - start_up);
        println!(
            "{name:32}{their_speed:>10.0}{:>10.1}{:>10.0}{our_speed:>16.0}{:>8.2}",
            theirs.cpu_seconds,
            theirs.peak_mib,
            our_speed / their_speed
        );
        before = after;
    }
    Ok(())
}

fn run_rrsi(source: &str, steps: u64) -> Result<(Measurement, Vec<String>)> {
    let site = tempfile::tempdir()?;
    write_views(&config_of(site.path())?)?;
    let run = ingest(site.path(), source, &["--workers", &THREADS.to_string()], steps)?;
    Ok((run, sorted(&rows_of(site.path(), CHECKED)?)))
}
