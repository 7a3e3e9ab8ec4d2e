//! rrsi, DuckDB, Flink and Pathway in turn, on one log and on one topic of a real broker.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use serde_json::Value;

use crate::measure::{Measurement, ingest, measure};
use crate::rrsi_in;
use crate::workload::{Workload, start_broker};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
/// A run on this many steps is all start-up.
pub const FEW_STEPS: u64 = 1000;
/// The same columns as `TOTALS` in peers/job.py.
const TOTALS: &str = "
    SELECT agent, tool, count(*), count(*) FILTER (WHERE failure_class = 'TIMEOUT'),
           count(*) FILTER (WHERE failure_class = 'TOOL_ERROR'), count(*) FILTER (WHERE failure_class = 'EMPTY_OUTPUT'),
           CAST(sum(cost_nanos) AS BIGINT)
    FROM steps GROUP BY agent, tool";

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Peer {
    Duckdb,
    Flink,
    Pathway,
}

impl Peer {
    fn name(self) -> &'static str {
        match self {
            Self::Duckdb => "duckdb",
            Self::Flink => "flink",
            Self::Pathway => "pathway",
        }
    }

    fn leaves_out(self) -> &'static str {
        match self {
            Self::Duckdb => "a batch: no live views, no resuming, no sync; counts distinct steps but keeps resends",
            Self::Flink => "no archive, percentiles or checkpoints; drops resends by ids alone",
            Self::Pathway => "no archive, percentiles or checkpoints; keeps resends",
        }
    }

    /// How many times its speed rrsi should have. `None` if it cannot read Kafka.
    fn target(self, is_kafka: bool) -> Option<f64> {
        match (self, is_kafka) {
            (Self::Duckdb, false) => Some(1.0),
            (Self::Duckdb, true) => None,
            (Self::Flink, false) => Some(8.0),
            (Self::Flink, true) | (Self::Pathway, _) => Some(5.0),
        }
    }
}

/// Installs what `peers/REQUIREMENTS.txt` lists, the first time.
pub fn python_job(requirements: &str, job: &str, source: &str, scratch: &Path, threads: usize) -> Result<Command> {
    let mut install = Command::new(format!("{ROOT}/tests/python-env"));
    let environment = install.arg(format!("benches/peers/{requirements}.txt")).stderr(Stdio::inherit()).output()?;
    ensure!(environment.status.success(), "cannot install {requirements}");
    let mut command = Command::new(format!("{}/bin/python", String::from_utf8(environment.stdout)?.trim()));
    command.arg(format!("{ROOT}/benches/peers/{job}.py")).arg(source).arg(scratch).arg(threads.to_string());
    Ok(command)
}

#[derive(Args)]
pub struct Arguments {
    /// [default: all]
    peers: Vec<Peer>,
    /// Enough for a JVM to run for over a minute
    #[arg(long, default_value_t = 5_000_000)]
    steps: u64,
    #[arg(long, default_value_t = 2)]
    workers: usize,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let [few, all] = [FEW_STEPS, arguments.steps].map(Workload::of);
    let logs = [few.write_folder(&scratch.path().join("few"))?, all.write_folder(&scratch.path().join("all"))?];
    println!(
        "{} steps, {} threads. A peer's start-up is taken off its time; rrsi's is not.",
        arguments.steps, arguments.workers
    );
    let mut meets_targets = compare(arguments, logs, false)?;
    scratch.close()?;
    let broker = start_broker();
    meets_targets &= compare(arguments, [few.fill_topic(&broker, "few")?, all.fill_topic(&broker, "all")?], true)?;

    println!(
        "\nEvery peer's counts and costs agree with rrsi's. All classify by prefix, and follow no sessions, scores or drift."
    );
    Peer::value_variants().iter().for_each(|peer| println!("{:10}{}", peer.name(), peer.leaves_out()));
    ensure!(meets_targets, "a target was missed");
    Ok(())
}

/// A shared machine's speed drifts, so rrsi runs before and after each peer, and is given the mean.
fn compare(arguments: &Arguments, [few, all]: [String; 2], is_kafka: bool) -> Result<bool> {
    let steps = arguments.steps as f64;
    let mut meets_targets = true;
    println!(
        "\n{:10}{:>10}{:>10}{:>10}{:>10}{:>16}{:>8}{:>8}",
        if is_kafka { "Kafka" } else { "file" },
        "steps/s",
        "start s",
        "CPU s",
        "peak MiB",
        "rrsi steps/s",
        "ratio",
        "target"
    );
    let (mut before, totals) = run_rrsi(&all, arguments)?;
    println!(
        "{:10}{:>10.0}{:>10}{:>10.1}{:>10.0}",
        "rrsi",
        steps / before.seconds,
        "",
        before.cpu_seconds,
        before.peak_mib
    );
    for peer in
        Peer::value_variants().iter().filter(|peer| arguments.peers.is_empty() || arguments.peers.contains(peer))
    {
        let Some(target) = peer.target(is_kafka) else { continue };
        let run = |source: &str| {
            let scratch = tempfile::tempdir()?;
            let job = format!("{}_job", peer.name());
            measure(&mut python_job(peer.name(), &job, source, scratch.path(), arguments.workers)?).context(peer.name())
        };
        // The first run also downloads, and fills the disk cache.
        let start_up = run(&few)?.seconds.min(run(&few)?.seconds);
        let theirs = run(&all)?;
        ensure!(
            theirs.accepted == arguments.steps && sorted(&theirs.report["totals"]) == totals,
            "{} disagrees with rrsi",
            peer.name()
        );
        let after = run_rrsi(&all, arguments)?.0;
        let our_speed = 2.0 * steps / (before.seconds + after.seconds);
        let their_speed = steps / (theirs.seconds - start_up);
        let ratio = our_speed / their_speed;
        println!(
            "{:10}{their_speed:>10.0}{start_up:>10.1}{:>10.1}{:>10.0}{our_speed:>16.0}{ratio:>8.2}{target:>8}",
            peer.name(),
            theirs.cpu_seconds,
            theirs.peak_mib
        );
        before = after;
        meets_targets = meets_targets && ratio >= target;
    }
    Ok(meets_targets)
}

fn run_rrsi(source: &str, arguments: &Arguments) -> Result<(Measurement, Vec<String>)> {
    let scratch = tempfile::tempdir()?;
    let run = ingest(scratch.path(), source, &["--workers", &arguments.workers.to_string()], arguments.steps)?;
    Ok((run, sorted(&rows_of(scratch.path(), TOTALS)?)))
}

/// Each row as an array.
pub fn rows_of(site: &Path, query: &str) -> Result<Value> {
    let output = rrsi_in(site)?.args(["sql", query, "--format", "json"]).stderr(Stdio::inherit()).output()?;
    let rows: Vec<serde_json::Map<_, _>> = serde_json::from_slice(&output.stdout)?;
    Ok(rows.into_iter().map(|row| Value::from_iter(row.into_values())).collect())
}

pub fn sorted(rows: &Value) -> Vec<String> {
    let mut rows = Vec::from_iter(rows.as_array().into_iter().flatten().map(Value::to_string));
    rows.sort();
    rows
}
