//! Ten times the steps, in three shapes: time and memory, and then a restart and a decision on that history.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use serde_json::{Value, json};

use crate::measure::{ingest, percentile};
use crate::workload::{Tenants, Workload, start_broker};
use crate::{config_of, rrsi_in};

const MAX_TIME_RATIO: f64 = 11.0;
const MAX_PEAK_MIB: f64 = 1536.0;
const MAX_RESTART_SECONDS: f64 = 5.0;
const MAX_DECISION_SECONDS: f64 = 1.0;
const TASKS: &str = "agents: {agent-0: {tools: {shell: {parameters: {timeout_ms: {type: integer, default: 60000}}}}}}";

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Shape {
    /// An hour, from files
    Plain,
    /// The same, with 100,000 tenants
    Tenants,
    /// Thirty days, from partitions that are days apart
    Backfill,
}

#[derive(Args)]
pub struct Arguments {
    /// [default: all]
    shapes: Vec<Shape>,
    /// Of the larger run, which needs 1.2 KB of temporary disk for each
    #[arg(long, default_value_t = 20_000_000)]
    steps: u64,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    println!("{} steps against a tenth of them, which run twice before and twice after", arguments.steps);
    let headings = ["tenth s", "all s", "ratio", "peak MiB", "restart s", "then MiB", "anchors s"];
    println!("{:10}{}", "", String::from_iter(headings.map(|heading| format!("{heading:>11}"))));
    let shapes = if arguments.shapes.is_empty() { Shape::value_variants() } else { &arguments.shapes };
    let met = shapes.iter().map(|shape| compare(*shape, arguments.steps)).collect::<Result<Vec<_>>>()?;
    println!(
        "{:32}{MAX_TIME_RATIO:>11}{MAX_PEAK_MIB:>11}{MAX_RESTART_SECONDS:>11}{MAX_DECISION_SECONDS:>22}",
        "target"
    );
    ensure!(!met.contains(&false), "a target was missed");
    Ok(())
}

fn compare(shape: Shape, steps: u64) -> Result<bool> {
    let scratch = tempfile::tempdir()?;
    let broker = (shape == Shape::Backfill).then(start_broker);
    let source = |name: &str, steps| {
        let tenants = if shape == Shape::Tenants { Tenants::Even(100_000) } else { Tenants::Few };
        let workload = Workload { steps, tenants, is_backfill: shape == Shape::Backfill, ends_at: None };
        match &broker {
            Some(broker) => workload.fill_topic(broker, name),
            None => workload.write_folder(&scratch.path().join(name)),
        }
    };
    let all = source("all", steps)?;
    let tenth = source("tenth", steps / 10)?;
    let site = scratch.path();
    let time_tenth = || anyhow::Ok(ingest(tempfile::tempdir()?.path(), &tenth, &[], steps / 10)?.seconds);
    let time_twice = || anyhow::Ok([time_tenth()?, time_tenth()?]);
    let before = time_twice()?;
    let run = ingest(site, &all, &[], steps)?;
    let after = time_twice()?;
    let mut tenths = [before, after].concat();
    let tenth_seconds = (percentile(&mut tenths, 0.25) + percentile(&mut tenths, 0.5)) / 2.0;

    std::fs::write(config_of(site)?.join("task_config.yaml"), TASKS)?;
    let (restart_seconds, restart_mib) = restart(site, &all, &run.report)?;
    let ratio = run.seconds / tenth_seconds;
    let decision_seconds = decide(site)?;
    println!(
        "{:10}{tenth_seconds:>11.1}{:>11.1}{ratio:>11.1}{:>11.0}{restart_seconds:>11.2}{restart_mib:>11.0}{decision_seconds:>11.2}",
        shape.to_possible_value().context("it has no name")?.get_name(),
        run.seconds,
        run.peak_mib
    );
    Ok(ratio <= MAX_TIME_RATIO
        && run.peak_mib.max(restart_mib) <= MAX_PEAK_MIB
        && restart_seconds < MAX_RESTART_SECONDS
        && decision_seconds < MAX_DECISION_SECONDS)
}

/// With `ingest`, whose clock stays at the newest step: `serve` would find this history too old for
/// its views, and load less. Returns the seconds until the views are back and the source is at its end.
fn restart(site: &Path, source: &str, before: &Value) -> Result<(f64, f64)> {
    let again = ingest(site, source, &[], 0)?;
    ensure!(again.report["live"] == before["live"], "the live views differ after the restart");
    Ok((again.report["seconds"].as_f64().context("it reported no time")?, again.peak_mib))
}

/// The median of five whole `rrsi propose` commands. `utility` replays the new limit on seven days of calls.
fn decide(site: &Path) -> Result<f64> {
    let suggestion = json!({
        "agent": "agent-0", "target_module": "shell", "parameters": {"timeout_ms": 2000},
        "trigger": "t", "expected_gain": "g", "risk": "r", "verification": "latency",
    });
    std::fs::write(site.join("suggestion.json"), suggestion.to_string())?;
    let propose = |_| {
        let began = Instant::now();
        let output = rrsi_in(site)?.args(["propose", "suggestion.json", "--dry-run", "--format", "json"]).output()?;
        let seconds = began.elapsed().as_secs_f64();
        let decision = serde_json::from_slice::<Value>(&output.stdout)?;
        ensure!(
            decision["decision"] == "canary" && decision["verdicts"].as_array().map(Vec::len) == Some(6),
            "{decision}"
        );
        Ok(seconds)
    };
    Ok(percentile(&mut (0..5).map(propose).collect::<Result<Vec<_>>>()?, 0.5))
}
