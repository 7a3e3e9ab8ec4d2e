//! Two cores against one; then two and four processes against one, and the bytes that they exchange.

use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::Value;

use crate::measure::{Measurement, ingest, measure, percentile, tree_cpu_seconds};
use crate::workload::{Workload, start_broker};
use crate::{config_of, rrsi_in};

const MIN_GAIN: f64 = 1.6;
const ANSWERS: [&str; 4] = [
    "SELECT * FROM tool_health ORDER BY agent, tool, period",
    "SELECT * FROM cost_ledger ORDER BY agent, tenant, model, tool",
    "SELECT * FROM drift ORDER BY agent, capability",
    "SELECT agent, tool, signature, steps, sessions FROM findings ORDER BY 1, 2, 3",
];

#[derive(Args)]
pub struct Arguments {
    #[arg(long, default_value_t = 2_000_000)]
    steps: u64,
    /// One core and two take turns this many times
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let gain = compare_cores(arguments)?;
    compare_processes(arguments.steps)?;
    ensure!(gain >= MIN_GAIN, "a target was missed");
    Ok(())
}

fn compare_cores(&Arguments { steps, rounds }: &Arguments) -> Result<f64> {
    let scratch = tempfile::tempdir()?;
    let log = Workload::of(steps).write_folder(&scratch.path().join("log"))?;
    // rrsi takes its number of workers from the cores that it may use.
    let seconds_on = |cores: &str| -> Result<f64> {
        let site = tempfile::tempdir()?;
        let mut command = Command::new("taskset");
        command.current_dir(&site).args(["-c", cores]).arg(crate::rrsi()?.get_program());
        let run = measure(command.args(["ingest", &log, "--format", "json"])).context("taskset")?;
        ensure!(run.accepted == steps, "rrsi accepted {} steps", run.accepted);
        Ok(run.seconds)
    };
    let mut ones = Vec::new();
    let mut twos = Vec::new();
    for _ in 0..rounds {
        ones.push(seconds_on("0")?);
        twos.push(seconds_on("0,1")?);
    }
    let mut gains = Vec::from_iter(ones.iter().zip(&twos).map(|(one, two)| one / two));
    let [lowest, gain, highest] = [0.0, 0.5, 1.0].map(|share| percentile(&mut gains, share));
    let [one, two] = [ones, twos].map(|mut seconds| steps as f64 / percentile(&mut seconds, 0.5));
    println!("{steps} steps from files: {one:.0} a second on one core, {two:.0} on two");
    println!("two cores: {gain:.2} times one, from {lowest:.2} to {highest:.2} (target {MIN_GAIN})\n");
    Ok(gain)
}

fn compare_processes(steps: u64) -> Result<()> {
    let broker = start_broker();
    let workload = Workload::of(steps);
    println!(
        "{:12}{:>10}{:>10}{:>10}{:>16}{:>16}",
        "Kafka", "processes", "steps/s", "CPU s", "sent per step", "stored per step"
    );
    for (name, source) in
        [("by session", workload.fill_topic(&broker, "keyed")?), ("no key", workload.scatter(&broker, "unkeyed")?)]
    {
        let mut of_one = None;
        for processes in [1, 2, 4] {
            let site = tempfile::tempdir()?;
            let run = ingest_on(site.path(), &source, processes, steps)?;
            let ask = |query: &str| -> Result<Value> {
                Ok(serde_json::from_slice(
                    &rrsi_in(site.path())?.args(["sql", query, "--format", "json"]).output()?.stdout,
                )?)
            };
            let answers = (run.report["live"].clone(), ANSWERS.into_iter().map(ask).collect::<Result<Vec<_>>>()?);
            ensure!(
                *of_one.get_or_insert_with(|| answers.clone()) == answers,
                "{processes} processes disagree with one"
            );
            let sent = run.report["bytes_exchanged"].as_f64().context("it reported no bytes")? / steps as f64;
            let speed = steps as f64 / run.seconds;
            let stored = bytes_below(&site.path().join("shared"))? / steps;
            println!("{name:12}{processes:>10}{speed:>10.0}{:>10.1}{sent:>16.1}{stored:>16}", run.cpu_seconds);
        }
    }
    println!("Live views, health, ledger, drift and findings are equal for 1, 2 and 4 processes.");
    Ok(())
}

/// Two workers in all, or one in each process.
fn ingest_on(site: &Path, source: &str, processes: usize, steps: u64) -> Result<Measurement> {
    let shared = site.join("shared");
    std::fs::create_dir(&shared)?;
    std::fs::write(
        config_of(site)?.join("harness_config.yaml"),
        format!("storage: {{shared: '{}'}}", shared.display()),
    )?;
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
    let count = processes.to_string();
    let join = |_| Ok(rrsi_in(site)?.args(["join", &address]).stderr(Stdio::null()).spawn()?);
    let mut members = (1..processes).map(join).collect::<Result<Vec<_>>>()?;
    let options = ["--cluster", &address, "--processes", &count, "--workers", if processes == 1 { "2" } else { "1" }];
    let run = ingest(site, source, &options, steps);
    let cpu_seconds: f64 = members.iter().map(|member| tree_cpu_seconds(&member.id().to_string())).sum();
    for member in &mut members {
        member.kill().and_then(|()| member.wait())?;
    }
    let run = run?;
    ensure!(run.report["processes"] == processes, "a process was lost");
    Ok(Measurement { cpu_seconds: run.cpu_seconds + cpu_seconds, ..run })
}

fn bytes_below(path: &Path) -> Result<u64> {
    match path.read_dir() {
        Ok(entries) => entries.map(|entry| bytes_below(&entry?.path())).sum(),
        Err(_) => Ok(path.metadata()?.len()),
    }
}
