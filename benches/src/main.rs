//! The benchmarks of rrsi. Each prints its figures, and exits with 1 if one misses its target. Linux only.

#[path = "../../tests/broker.rs"]
#[expect(dead_code, reason = "the tests use more of it")]
mod broker;
mod ingest;
mod measure;
mod peers;
mod serving;
mod simulation;
mod workload;

use std::process::Command;

use anyhow::Result;
use clap::{Parser, Subcommand};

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
    /// What `serve` costs when idle, and how long a boundary check takes
    Serving,
    /// How often rollouts, repairs and drift alarms come out right
    Simulation(simulation::Arguments),
}

fn main() -> Result<()> {
    match Arguments::parse() {
        Arguments { other: Some(Other::Peers(arguments)), .. } => peers::run(&arguments),
        Arguments { other: Some(Other::Serving), .. } => serving::run(),
        Arguments { other: Some(Other::Simulation(arguments)), .. } => simulation::run(&arguments),
        Arguments { ingest, .. } => ingest::run(&ingest),
    }
}

/// The binary that was built with this one.
fn rrsi() -> Result<Command> {
    Ok(Command::new(std::env::current_exe()?.with_file_name("rrsi")))
}
