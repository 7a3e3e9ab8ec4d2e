//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::source::Source;

const MAX_WORKERS: usize = 256;

/// Keeps fleets of AI agents healthy: finds what keeps failing in their step logs, suggests
/// config changes, and regulates each one with SQL.
#[derive(Parser)]
#[command(name = "rrsi", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Read step logs to their end, reflect and regulate once, and print a report
    Ingest(Ingest),
    /// Run read-only SQL on the last commit
    Sql(Sql),
    /// Put a suggestion before the anchors
    Propose(Propose),
    /// Write a commented config folder
    Init(Init),
    #[command(hide = true)]
    QueryRunner,
}

#[derive(Args)]
pub struct Folders {
    /// Where history and decisions are kept
    #[arg(long, value_name = "DIR", default_value = "rrsi-data")]
    pub data: PathBuf,
    /// The config folder [default: rrsi-config, if it exists]
    #[arg(long, value_name = "DIR")]
    pub config: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[value(alias = "table")]
    Text,
    Json,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum RowFormat {
    #[value(alias = "text")]
    Table,
    Json,
    Csv,
}

#[derive(Args)]
pub struct Ingest {
    /// A file (also .gz or .zst), a folder, - for standard input, or kafka://host:port/topic
    #[arg(required = true, value_name = "SOURCE")]
    pub sources: Vec<Source>,
    /// Dataflow threads [default: one per core, up to 8]
    #[arg(long, value_name = "N", value_parser = workers)]
    pub workers: Option<NonZeroUsize>,
    /// Read the sources from their start, not from their stored positions. Resends still count once
    #[arg(long)]
    pub from_start: bool,
    #[arg(long, default_value = "text")]
    pub format: Format,
    #[command(flatten)]
    pub folders: Folders,
}

#[derive(Args)]
pub struct Sql {
    /// One statement, or - to read it from standard input. SHOW TABLES lists the tables
    #[arg(allow_hyphen_values = true)]
    pub query: String,
    #[arg(long, default_value = "table")]
    pub format: RowFormat,
    #[command(flatten)]
    pub folders: Folders,
}

#[derive(Args)]
pub struct Propose {
    /// A suggestion as a JSON object, or - for standard input
    pub file: PathBuf,
    /// Show the decision, but record nothing and spend nothing
    #[arg(long)]
    pub dry_run: bool,
    #[arg(long, default_value = "text")]
    pub format: Format,
    #[command(flatten)]
    pub folders: Folders,
}

#[derive(Args)]
pub struct Init {
    /// The folder to write; no file in it is overwritten
    #[arg(value_name = "DIR")]
    pub folder: PathBuf,
    /// Declare the agents and tools of this log
    #[arg(long, value_name = "SOURCE")]
    pub from: Vec<Source>,
    #[arg(long, default_value = "text")]
    pub format: Format,
    #[command(flatten)]
    pub folders: Folders,
}

fn workers(text: &str) -> Result<NonZeroUsize, String> {
    let count = text.parse().ok().filter(|count: &NonZeroUsize| count.get() <= MAX_WORKERS);
    count.ok_or_else(|| format!("expected a number from 1 to {MAX_WORKERS}"))
}
