//! What the user's live views cost: ten of them in throughput, and 64 event streams in throughput and memory.

mod peers;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::Value;

use crate::config_of;
use crate::measure::{ingest, percentile, status_kib};
use crate::server::Server;
use crate::workload::{Tenants, Workload};

macro_rules! compiled_in {
    ($($name:literal),+) => { [$(($name, include_str!(concat!("../../views/", $name, ".sql")))),+] };
}

const VIEWS: [(&str, &str); 10] = compiled_in!(
    "errors_by_tool",
    "latency_by_minute",
    "spend_by_tier",
    "tokens_by_tenant",
    "heavy_tenants",
    "totals_found",
    "active_sessions",
    "common_errors",
    "slow_calls",
    "success_by_model"
);
/// It has a row for each tenant.
const STREAMED_VIEW: &str = "tokens_by_tenant";
const STREAMS: usize = 64;
const STREAMED_KEYS: usize = 20_000;
const MAX_COST_OF_VIEWS: f64 = 0.2;
const MAX_COST_OF_STREAMS: f64 = 0.05;
const MAX_MIB_OF_STREAMS: f64 = 200.0;

#[derive(Args)]
pub struct Arguments {
    #[arg(long, default_value_t = 2_000_000)]
    steps: u64,
    #[arg(long, default_value_t = 5)]
    turns: usize,
    /// Instead, the same views in Flink and ClickHouse, which it installs
    #[arg(long)]
    peers: bool,
}

pub fn write_views(config: &Path) -> Result<()> {
    ["views", "tables"].iter().try_for_each(|folder| std::fs::create_dir_all(config.join(folder)))?;
    let customers = (0..50).map(|tenant| format!("tenant-{tenant},tier-{}\n", tenant % 3));
    std::fs::write(config.join("tables/customers.csv"), format!("tenant,tier\n{}", String::from_iter(customers)))?;
    Ok(VIEWS.iter().try_for_each(|(name, sql)| std::fs::write(config.join(format!("views/{name}.sql")), sql))?)
}

pub fn run(arguments: &Arguments) -> Result<()> {
    if arguments.peers {
        return peers::run(arguments.steps);
    }
    let meets_targets = [cost_of_views(arguments)?, cost_of_streams(arguments)?];
    ensure!(!meets_targets.contains(&false), "a target was missed");
    Ok(())
}

/// Prints the median share of the throughput that is lost, from the seconds of each turn without and with.
fn report_cost(what: &str, turns: &[[f64; 2]], target: f64) -> bool {
    let mut costs = Vec::from_iter(turns.iter().map(|[without, with]| 100.0 * (1.0 - without / with)));
    let [least, median, most] = [0.0, 0.5, 1.0].map(|share| percentile(&mut costs, share));
    println!("{what} cost {median:.1}% of the throughput ({least:.1} to {most:.1}; target {}%)", 100.0 * target);
    median < 100.0 * target
}

fn cost_of_views(&Arguments { steps, turns, .. }: &Arguments) -> Result<bool> {
    let scratch = tempfile::tempdir()?;
    let log = Workload::of(steps).write_folder(&scratch.path().join("log"))?;
    let seconds = |has_views: bool| -> Result<f64> {
        let site = tempfile::tempdir()?;
        if has_views {
            write_views(&config_of(site.path())?)?;
        }
        let run = ingest(site.path(), &log, &[], steps)?;
        let listed: Vec<Value> =
            serde_json::from_slice(&crate::rrsi_in(site.path())?.args(["views", "--format", "json"]).output()?.stdout)?;
        let live = listed.iter().filter(|view| view["state"] == "live").count();
        ensure!(live == if has_views { VIEWS.len() } else { 0 }, "not all views were kept: {listed:?}");
        println!(
            "{live:2} views: {:.0} steps a second, {:.1} CPU seconds, {:.0} MiB",
            steps as f64 / run.seconds,
            run.cpu_seconds,
            run.peak_mib
        );
        Ok(run.seconds)
    };
    let turns = (0..turns).map(|_| Ok([seconds(false)?, seconds(true)?])).collect::<Result<Vec<_>>>()?;
    Ok(report_cost("ten views", &turns, MAX_COST_OF_VIEWS))
}

fn cost_of_streams(&Arguments { steps, turns, .. }: &Arguments) -> Result<bool> {
    let scratch = tempfile::tempdir()?;
    let log = scratch.path().join("steps.jsonl");
    Workload { tenants: Tenants::Even(STREAMED_KEYS), ..Workload::of(steps) }.write_file(&log)?;
    let turns =
        (0..turns).map(|_| Ok([serve(&log, steps, 0)?, serve(&log, steps, STREAMS)?])).collect::<Result<Vec<_>>>()?;
    let more_mib = percentile(&mut Vec::from_iter(turns.iter().map(|[without, with]| with.1 - without.1)), 0.5);
    println!("{STREAMS} streams add {more_mib:.0} MiB to the peak (target {MAX_MIB_OF_STREAMS})");
    let seconds = Vec::from_iter(turns.iter().map(|turn| turn.map(|(seconds, _)| seconds)));
    Ok(report_cost(&format!("{STREAMS} streams"), &seconds, MAX_COST_OF_STREAMS) && more_mib < MAX_MIB_OF_STREAMS)
}

/// The seconds until `serve` shows all of the log, and its peak memory in MiB. The subscribers share its cores.
fn serve(log: &Path, steps: u64, streams: usize) -> Result<(f64, f64)> {
    let site = tempfile::tempdir()?;
    let views = config_of(site.path())?.join("views");
    std::fs::create_dir(&views)?;
    let streamed = VIEWS.iter().find(|(name, _)| *name == STREAMED_VIEW).context("it is one of the views")?;
    std::fs::write(views.join(format!("{STREAMED_VIEW}.sql")), streamed.1)?;
    std::fs::write(views.join("progress.sql"), "SELECT count(*) AS steps FROM steps")?;
    std::fs::create_dir(site.path().join("logs"))?;
    let server = Server::start(site.path(), "logs")?;
    let subscribe = |_| {
        let reply = server.agent.get(format!("{}/v1/events?streams={STREAMED_VIEW}", server.url)).call()?;
        Ok(std::thread::spawn(move || {
            let mut events = std::io::BufReader::with_capacity(1 << 18, reply.into_body().into_reader());
            let mut received = Counter(0);
            // It ends in an error, when the server is killed.
            drop(std::io::copy(&mut events, &mut received));
            received.0
        }))
    };
    let subscribers = (0..streams).map(subscribe).collect::<Result<Vec<_>>>()?;
    std::fs::hard_link(log, site.path().join("logs/steps.jsonl"))?;
    let began = Instant::now();
    while server.get("/v1/live/progress")?[0]["steps"] != steps {
        ensure!(began.elapsed() < Duration::from_mins(10), "serve never showed all steps");
        std::thread::sleep(Duration::from_millis(50));
    }
    let seconds = began.elapsed().as_secs_f64();
    let peak_mib = status_kib(&server.process.id().to_string(), "VmHWM:") as f64 / 1024.0;
    drop(server);
    let least_received = subscribers.into_iter().map(|subscriber| subscriber.join().expect("it does not panic")).min();
    ensure!(least_received != Some(0), "a subscriber got nothing");
    println!(
        "{streams:2} streams: {:.0} steps a second, {peak_mib:.0} MiB; each got at least {} KiB",
        steps as f64 / seconds,
        least_received.unwrap_or(0) >> 10
    );
    Ok((seconds, peak_mib))
}

/// Counts bytes, and keeps none.
struct Counter(usize);

impl std::io::Write for Counter {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
