//! The benchmarks of rrsi. Each prints its figures, and exits with 1 if one misses its target. Linux only.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use clap::{Parser, Subcommand};

#[path = "../../tests/broker.rs"]
#[expect(dead_code, reason = "the tests use more of it")]
mod broker;
mod components;
mod control;
mod forecast;
mod ingest;
mod latency;
mod measure;
mod memory;
mod otlp;
mod pages;
mod peers;
mod scaling;
mod server;
mod serving;
mod simulation;
mod soak;
mod storage;
mod views;
mod volume;
mod workload;

/// The allocator of `rrsi`, so that the floor has the same advantage.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// With no subcommand: the whole pipeline against merely archiving the same log.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(subcommand)]
    other: Option<Other>,
    #[command(flatten)]
    ingest: ingest::Arguments,
}

#[derive(Subcommand)]
enum Other {
    /// rrsi against DuckDB, Flink and Pathway, which it installs
    Peers(peers::Arguments),
    /// rrsi's own JSON scanner and Parquet encoder, each alone, against the libraries
    Components,
    /// Two cores against one, and what several processes send each other
    Scaling(scaling::Arguments),
    /// Ten times the steps: time, memory, restart and anchors
    Volume(volume::Arguments),
    /// From Kafka to the live view at half of full load, and requests meanwhile
    Latency(latency::Arguments),
    /// What ten views of the user's cost, and 64 event streams
    Views(views::Arguments),
    /// What control costs with 100 rollouts, after a day of 50 million steps
    Control(control::Arguments),
    /// What `serve` costs when idle, and how long a boundary check takes
    Serving,
    /// How often rollouts, repairs and drift alarms come out right
    Simulation(simulation::Arguments),
    /// Two processes under load, while they, their helpers and the broker are killed at random
    Soak(soak::Arguments),
    /// Bytes for a step before and after compaction, and the time of each command on the store
    Storage,
    /// Spans in protobuf against the same steps in JSON
    Otlp(otlp::Arguments),
    /// The month-end forecast on simulated months
    Forecast {
        #[arg(long, default_value_t = 0)]
        seed: u64,
    },
    /// Each page of the dashboard, on a long history
    Pages(pages::Arguments),
    /// What the models cost, and how quick and how precise recall is
    #[command(subcommand)]
    Memory(memory::Part),
}

fn main() -> Result<()> {
    match Arguments::parse() {
        Arguments { other: Some(Other::Peers(arguments)), .. } => peers::run(&arguments),
        Arguments { other: Some(Other::Scaling(arguments)), .. } => scaling::run(&arguments),
        Arguments { other: Some(Other::Volume(arguments)), .. } => volume::run(&arguments),
        Arguments { other: Some(Other::Latency(arguments)), .. } => latency::run(&arguments),
        Arguments { other: Some(Other::Views(arguments)), .. } => views::run(&arguments),
        Arguments { other: Some(Other::Control(arguments)), .. } => control::run(&arguments),
        Arguments { other: Some(Other::Components), .. } => components::run(),
        Arguments { other: Some(Other::Serving), .. } => serving::run(),
        Arguments { other: Some(Other::Simulation(arguments)), .. } => simulation::run(&arguments),
        Arguments { other: Some(Other::Soak(arguments)), .. } => soak::run(&arguments),
        Arguments { other: Some(Other::Storage), .. } => storage::run(),
        Arguments { other: Some(Other::Otlp(arguments)), .. } => otlp::run(&arguments),
        Arguments { other: Some(Other::Forecast { seed }), .. } => forecast::run(seed),
        Arguments { other: Some(Other::Pages(arguments)), .. } => pages::run(&arguments),
        Arguments { other: Some(Other::Memory(part)), .. } => memory::run(&part),
        Arguments { ingest, .. } => ingest::run(&ingest),
    }
}

/// The binary that was built with this one.
fn rrsi() -> Result<Command> {
    Ok(Command::new(std::env::current_exe()?.with_file_name("rrsi")))
}

/// The default ones.
fn models() -> Result<rrsi_inference::Runner> {
    let mut command = rrsi()?;
    command.arg("model-runner");
    Ok(rrsi_inference::Runner::new(command, Default::default(), PathBuf::new()))
}

/// With the data and config folders that it has by default in `site`.
fn rrsi_in(site: &Path) -> Result<Command> {
    let mut command = rrsi()?;
    command.current_dir(site);
    Ok(command)
}

/// Makes the folder that [`rrsi_in`] takes its config from.
fn config_of(site: &Path) -> Result<PathBuf> {
    let config = site.join("rrsi-config");
    std::fs::create_dir_all(&config)?;
    Ok(config)
}
