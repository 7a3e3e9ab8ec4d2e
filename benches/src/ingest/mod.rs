//! The whole pipeline against the floor, on one generated log, in one run.

pub mod floor;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Args;

use crate::measure::{Measurement, measure};
use crate::workload::Workload;

const MIN_SPEED_RATIO: f64 = 0.6;
const MAX_PEAK_MIB: f64 = 1024.0;

#[derive(Args)]
pub struct Arguments {
    #[arg(long, default_value_t = 2_000_000)]
    steps: u64,
    #[arg(long, default_value_t = 2)]
    workers: usize,
    /// The floor and the pipeline take turns this many times
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// Keep the generated log here. One that exists is used as it is; its steps must be distinct and valid
    #[arg(long)]
    log: Option<PathBuf>,
    /// Be the floor, writing into this folder
    #[arg(long, hide = true, requires = "log")]
    floor_into: Option<PathBuf>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    if let Some((log, folder)) = arguments.log.as_ref().zip(arguments.floor_into.as_ref()) {
        println!(r#"{{"accepted": {}}}"#, floor::run(log, folder, arguments.workers)?);
        return Ok(());
    }
    let scratch = tempfile::tempdir()?;
    let log = arguments.log.clone().unwrap_or_else(|| scratch.path().join("steps.jsonl"));
    if !log.exists() {
        Workload::of(arguments.steps).write_file(&log)?;
    }

    let mut floors = Vec::new();
    let mut pipelines = Vec::new();
    for _ in 0..arguments.rounds {
        let output = tempfile::tempdir_in(scratch.path())?;
        let (mut floor, mut pipeline) = commands(&log, output.path(), arguments.workers)?;
        floors.push(measure(&mut floor).context("the floor")?);
        pipelines.push(measure(&mut pipeline).context("rrsi; `cargo build --release` builds it")?);
    }
    let steps = floors[0].accepted;
    ensure!(pipelines.iter().all(|run| run.accepted == steps), "rrsi did not accept the floor's {steps} steps");

    let step_bytes = log.metadata()?.len() / steps.max(1);
    println!("{steps} steps of {step_bytes} bytes, {} workers, {} rounds", arguments.workers, arguments.rounds);
    println!("{:10}{:>10}{:>10}{:>16}{:>10}{:>10}", "", "steps/s", "median s", "range s", "CPU s", "peak MiB");
    // A shared machine's speed drifts, so each run is compared with the floor run just before it.
    let mut ratios: Vec<_> = floors.iter().zip(&pipelines).map(|(floor, run)| floor.seconds / run.seconds).collect();
    ratios.sort_by(f64::total_cmp);
    let lowest = ratios[0];
    let ratio = ratios[ratios.len() / 2];
    let highest = ratios[ratios.len() - 1];
    summarize("floor", &mut floors);
    let peak_mib = summarize("pipeline", &mut pipelines);
    println!("speed: {ratio:.2} of the floor, from {lowest:.2} to {highest:.2} (target {MIN_SPEED_RATIO})");
    println!("memory: {peak_mib:.0} MiB (target {MAX_PEAK_MIB})");
    ensure!(ratio >= MIN_SPEED_RATIO && peak_mib <= MAX_PEAK_MIB, "a target was missed");
    Ok(())
}

fn commands(log: &Path, output: &Path, workers: usize) -> Result<(Command, Command)> {
    let mut floor = Command::new(std::env::current_exe()?);
    let mut pipeline = crate::rrsi()?;
    floor.arg("--log").arg(log).arg("--floor-into").arg(output);
    pipeline.arg("ingest").arg(log).arg("--data").arg(output.join("data")).args(["--format", "json"]);
    for command in [&mut floor, &mut pipeline] {
        command.args(["--workers", &workers.to_string()]);
    }
    Ok((floor, pipeline))
}

/// Prints a row; returns the highest peak.
fn summarize(name: &str, runs: &mut [Measurement]) -> f64 {
    runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    let median = &runs[runs.len() / 2];
    let peak_mib = runs.iter().map(|run| run.peak_mib).fold(0.0, f64::max);
    let range = format!("{:.2} to {:.2}", runs[0].seconds, runs[runs.len() - 1].seconds);
    let speed = median.accepted as f64 / median.seconds;
    println!("{name:10}{speed:>10.0}{:>10.2}{range:>16}{:>10.1}{peak_mib:>10.0}", median.seconds, median.cpu_seconds);
    peak_mib
}
