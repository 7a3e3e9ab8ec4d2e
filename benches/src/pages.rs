//! How long each page of the dashboard takes on a long history. `pages.py` drives the browser.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use rrsi_model::time::Time;
use serde_json::json;

use crate::config_of;
use crate::measure::ingest;
use crate::server::Server;
use crate::workload::{Tenants, Workload};

const TASKS: &str = "agents: {agent-0: {tools: {shell: {parameters: {timeout_ms: {type: integer, default: 60000}}}}}}";
const PRICES: &str = "providers: {models: {models: ['*'], requests_per_minute: 1000000}}";

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Shape {
    /// The last thirty days
    Month,
    /// All in the last hour
    Hour,
    /// The last thirty days, with 100,000 tenants
    Tenants,
}

#[derive(Args)]
pub struct Arguments {
    #[arg(default_value = "month")]
    shape: Shape,
    /// Each needs 1.2 KB of temporary disk
    #[arg(long, default_value_t = 20_000_000)]
    steps: u64,
    /// Keep the history in this folder, and use it again
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
}

pub fn run(Arguments { shape, steps, keep }: &Arguments) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let site = keep.as_deref().unwrap_or(scratch.path());
    if !site.join("rrsi-data").exists() {
        std::fs::write(config_of(site)?.join("task_config.yaml"), TASKS)?;
        std::fs::write(config_of(site)?.join("prices.yaml"), PRICES)?;
        let tenants = if *shape == Shape::Tenants { Tenants::Even(100_000) } else { Tenants::Few };
        let workload = Workload {
            tenants,
            is_backfill: *shape != Shape::Hour,
            ends_at: Some(Time::now()),
            ..Workload::of(*steps)
        };
        let log = tempfile::tempdir()?;
        ingest(site, &workload.write_folder(&log.path().join("log"))?, &[], *steps)?;
        // Or `serve` would be doing this all through the measurement.
        ensure!(crate::rrsi_in(site)?.args(["compact", "--all"]).status()?.success(), "compaction failed");
    }
    let server = Server::start(site, &tempfile::tempdir_in(scratch.path())?.keep().display().to_string())?;
    let suggestion = json!({
        "agent": "agent-0", "target_module": "shell", "parameters": {"timeout_ms": 0},
        "trigger": "t", "expected_gain": "g", "risk": "r", "verification": "latency",
    });
    server.post("/v1/suggestions", &suggestion.to_string())?;
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
    let environment = String::from_utf8(Command::new(format!("{root}/tests/python-env")).output()?.stdout)?;
    let mut python = Command::new(format!("{}/bin/python", environment.trim()));
    ensure!(python.arg(format!("{root}/benches/pages.py")).arg(&server.url).status()?.success(), "a target was missed");
    Ok(())
}
