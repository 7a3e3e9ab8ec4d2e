//! The command line.

mod cost;
mod learning;
mod sql_files;

use std::net::{SocketAddr, ToSocketAddrs};
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use chrono::NaiveDate;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Arg, ArgGroup, Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use clap_complete::Shell;
use rrsi_control::service::ControlRole;
use rrsi_sources::Source;
use rrsi_sql::FileType;

pub use self::cost::Cost;
pub use self::learning::{Digest, Evaluator, Lessons, Models, Recall, Texts};
pub use self::sql_files::{Backtest, NamedFiles, OnSqlFiles, Views};

const MAX_WORKERS: usize = 256;

/// Keeps fleets of AI agents healthy: finds what keeps failing in their step logs, suggests
/// config changes, regulates each one with SQL, and proves it live before every session gets it.
#[derive(Parser)]
#[command(name = "rrsi", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// How the log and errors are written, on standard error
    #[arg(long, global = true, env = "RRSI_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    pub log_format: Format,
    /// The least that is logged: error, warn, info, debug or trace
    #[arg(long, global = true, env = "RRSI_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    pub log_level: tracing::level_filters::LevelFilter,
}

impl Cli {
    /// Exits on wrong usage.
    pub fn read() -> Self {
        let mut matches = without_empty_variables(Self::command()).get_matches();
        Self::from_arg_matches_mut(&mut matches).unwrap_or_else(|error| error.exit())
    }
}

/// Compose and Kubernetes pass a variable that is not set as an empty one.
fn without_empty_variables(command: clap::Command) -> clap::Command {
    let is_empty = |argument: &Arg| argument.get_env().and_then(std::env::var_os).is_some_and(|value| value.is_empty());
    let command = command.mut_args(|argument| if is_empty(&argument) { argument.env(None) } else { argument });
    command.mut_subcommands(without_empty_variables)
}

#[derive(Subcommand)]
pub enum Command {
    /// Watch simulated agents meet a fault, and the whole loop mend it. Needs nothing
    Demo(Demo),
    /// Follow step logs, serve config to agents, and run every loop
    Serve(Serve),
    /// Read step logs to their end, reflect and regulate once, and print a report
    Ingest(Ingest),
    /// Share the work of a serve or ingest that was started with --cluster
    Join(Join),
    /// Run read-only SQL on the last commit. With no query, a shell
    Sql(Sql),
    /// Show spend, where it is heading, and how much room the providers' limits leave
    Cost(Cost),
    /// Write the result of a query as Parquet, CSV or JSON Lines
    Export(Export),
    /// Put a suggestion before the anchors
    Propose(Propose),
    /// Show why the decisions on a suggestion fell as they did, and how it turned out
    Explain(PastSuggestion),
    /// Make the decisions on a suggestion again, and exit with 1 if a verdict differs
    Replay(PastSuggestion),
    /// Check, test and backtest anchors
    #[command(subcommand)]
    Anchors(OnSqlFiles),
    /// List your views, with which are live and why; or check, test and backtest them
    Views(Views),
    /// Check, test and backtest your metrics
    #[command(subcommand)]
    Metrics(OnSqlFiles),
    /// Check, test and backtest your monitors
    #[command(subcommand)]
    Monitors(OnSqlFiles),
    /// Release a suggestion that is held for a person
    Approve(OnSuggestion),
    /// Refuse a suggestion that is held, queued or waiting to start, or withdraw a lesson
    Reject(Reject),
    /// Give every session the config of a rollout that is undecided
    Promote(OnSuggestion),
    /// Stop an agent's running rollout, or else return to its previous config
    Rollback(Rollback),
    /// Have an agent's score baselines learned anew
    ResetBaseline(ResetBaseline),
    /// List, propose, widen and export lessons
    #[command(subcommand)]
    Lessons(Lessons),
    /// Show what an agent would recall
    Recall(Recall),
    /// Remember every finished session for recall, and forget what has lost its value, as serve does within its budget
    Remember(Upkeep),
    /// Fit and run the model that scores sessions which have no score
    #[command(subcommand)]
    Evaluator(Evaluator),
    /// Fetch and try the ONNX models
    #[command(subcommand)]
    Models(Models),
    /// Show what changed lately, to audit it
    Digest(Digest),
    /// Write a commented config folder
    Init(Init),
    /// Merge files, move them through the tiers and apply retention, as serve does by itself
    Compact(Compact),
    /// Check the catalog and every history file, or a backup
    Verify(Verify),
    /// Copy the data folder and all its history, also while it is served
    Backup(OnBackup),
    /// Make a new data folder from a backup
    Restore(OnBackup),
    /// Replace damaged and missing history files from a backup, or go on without them
    Repair(Repair),
    /// Keep the prices of models
    #[command(subcommand)]
    Prices(Prices),
    /// Print the JSON Schema of a config file, the OpenAPI document, or the reference of the tables
    Schema(Schema),
    /// Print a shell's completion script
    Completions(Completions),
    #[command(hide = true)]
    QueryRunner,
    #[command(hide = true)]
    ModelRunner {
        #[arg(long)]
        background: bool,
    },
    #[command(hide = true)]
    Control {
        #[arg(value_parser = |name: &str| ControlRole::from_name(name).ok_or("there is no such role"))]
        role: ControlRole,
        #[command(flatten)]
        folders: Folders,
    },
}

#[derive(Args)]
pub struct Folders {
    /// Where history and decisions are kept
    #[arg(long, env = "RRSI_DATA", value_name = "DIR", default_value = "rrsi-data")]
    pub data: PathBuf,
    /// The config folder [default: rrsi-config, if it exists]
    #[arg(long, env = "RRSI_CONFIG", value_name = "DIR")]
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

#[derive(Args, Clone, Copy, Default)]
pub struct ReadOptions {
    /// Dataflow threads [default: one per core, up to 8]
    #[arg(long, env = "RRSI_WORKERS", value_name = "N", value_parser = count)]
    pub workers: Option<NonZeroUsize>,
    /// Read the sources from their start, not from their stored positions. Resends still count once
    #[arg(long)]
    pub from_start: bool,
    /// Go on past messages that Kafka no longer has, and record each gap in the table `gaps`
    #[arg(long)]
    pub accept_gaps: bool,
    /// Where other processes can join this one. It needs storage.shared, and a private network
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub cluster: Option<SocketAddr>,
}

#[derive(Args)]
pub struct Join {
    /// The --cluster address of the first process
    #[arg(value_name = "ADDR")]
    pub first: String,
    /// Where the other processes reach this one [default: a free port]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    pub port: u16,
    #[command(flatten)]
    pub folders: Folders,
}

#[derive(Args)]
pub struct Serve {
    /// What to follow, as for ingest [default: `sources` in harness_config.yaml]. Steps can also be posted
    #[arg(value_name = "SOURCE")]
    pub sources: Vec<Source>,
    /// Where to serve HTTP [default: `listen` in harness_config.yaml, or 127.0.0.1:8790]
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<String>,
    #[command(flatten)]
    pub options: ReadOptions,
    /// How the address is printed once it is served
    #[arg(long, default_value = "text")]
    pub format: Format,
    #[command(flatten)]
    pub folders: Folders,
}

#[derive(Args)]
pub struct Demo {
    /// Go on serving the dashboard, with the simulated agents, once the story has ended
    #[arg(long)]
    pub stay: bool,
    /// Where to serve HTTP [default: a free port on 127.0.0.1]
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<String>,
    #[arg(long, default_value = "text")]
    pub format: Format,
    /// Keep the simulated history in this new folder [default: a temporary one]
    #[arg(long, value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// Write the demo's config into this new folder [default: a temporary one]
    #[arg(long, value_name = "DIR")]
    pub config: Option<PathBuf>,
}

/// What every act of a person takes.
#[derive(Args)]
pub struct Signed {
    /// Who does it, for the journal [default: your user name]
    #[arg(long, value_name = "NAME")]
    pub by: Option<String>,
    #[arg(long, default_value = "text")]
    pub format: Format,
    #[command(flatten)]
    pub folders: Folders,
}

#[derive(Args)]
pub struct OnSuggestion {
    /// A suggestion's id, such as s3
    pub id: String,
    #[command(flatten)]
    pub signed: Signed,
}

#[derive(Args)]
pub struct PastSuggestion {
    /// A suggestion's id, such as s3
    pub id: String,
    #[command(flatten)]
    pub upkeep: Upkeep,
}

#[derive(Args)]
pub struct Reject {
    #[command(flatten)]
    pub on: OnSuggestion,
    /// Why, for the journal
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
}

#[derive(Args)]
pub struct Rollback {
    pub agent: String,
    /// Why, for the journal
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
    #[command(flatten)]
    pub signed: Signed,
}

#[derive(Args)]
pub struct ResetBaseline {
    pub agent: String,
    /// [default: all whose baseline is learned]
    pub capability: Option<String>,
    #[command(flatten)]
    pub signed: Signed,
}

#[derive(Args)]
pub struct Ingest {
    /// A file (also .gz or .zst), a folder, - for standard input, or kafka://host:port/topic
    #[arg(required = true, value_name = "SOURCE")]
    pub sources: Vec<Source>,
    #[command(flatten)]
    pub options: ReadOptions,
    /// Start once there are this many processes, this one included [default: 2]
    #[arg(long, value_name = "N", requires = "cluster", value_parser = count)]
    pub processes: Option<NonZeroUsize>,
    #[arg(long, default_value = "text")]
    pub format: Format,
    #[command(flatten)]
    pub folders: Folders,
}

#[derive(Args)]
pub struct Sql {
    /// One statement, or - to read it from standard input. SHOW TABLES lists the tables
    #[arg(allow_hyphen_values = true)]
    pub query: Option<String>,
    #[arg(long, default_value = "table")]
    pub format: RowFormat,
    #[command(flatten)]
    pub folders: Folders,
}

#[derive(Args)]
pub struct Export {
    /// One statement, or - to read it from standard input
    #[arg(allow_hyphen_values = true)]
    pub query: String,
    /// The file to write, or - for standard output
    pub file: PathBuf,
    /// [default: as the file's name ends]
    #[arg(long = "as", value_name = "TYPE", value_parser = file_type())]
    pub file_type: Option<FileType>,
    /// Replace the file if it exists
    #[arg(long)]
    pub overwrite: bool,
    /// The time limit, in place of sql.seconds
    #[arg(long, default_value = "3600")]
    pub seconds: NonZeroU32,
    #[command(flatten)]
    pub upkeep: Upkeep,
}

/// What every command on the store takes.
#[derive(Args)]
pub struct Upkeep {
    /// How the outcome is printed
    #[arg(long, default_value = "text")]
    pub format: Format,
    #[command(flatten)]
    pub folders: Folders,
}

#[derive(Args)]
pub struct Compact {
    /// Do not leave the newest files hot
    #[arg(long)]
    pub all: bool,
    /// This data folder was moved to another disk, and the original is gone for good
    #[arg(long)]
    pub moved: bool,
    #[command(flatten)]
    pub upkeep: Upkeep,
}

#[derive(Args)]
pub struct Verify {
    /// A backup to check, in place of the data folder
    #[arg(value_name = "BACKUP")]
    pub backup: Option<String>,
    #[command(flatten)]
    pub upkeep: Upkeep,
}

#[derive(Args)]
pub struct OnBackup {
    /// A folder, or s3://bucket/prefix
    #[arg(value_name = "BACKUP")]
    pub backup: String,
    #[command(flatten)]
    pub upkeep: Upkeep,
}

#[derive(Args)]
#[command(group = ArgGroup::new("remedy").required(true).multiple(true))]
pub struct Repair {
    /// Where to find sound copies
    #[arg(long, value_name = "BACKUP", group = "remedy")]
    pub from: Option<String>,
    /// Give up each file of which there is no sound copy, and record it in the table `gaps`
    #[arg(long, group = "remedy")]
    pub drop: bool,
    #[command(flatten)]
    pub upkeep: Upkeep,
}

#[derive(Args)]
pub struct Propose {
    /// A JSON object, or - for standard input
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

#[derive(Subcommand)]
pub enum Prices {
    /// Read LiteLLM's price file into the config folder. Those in prices.yaml still come first
    Import(ImportPrices),
}

#[derive(Args)]
pub struct ImportPrices {
    /// Its model_prices_and_context_window.json, or - for standard input
    pub file: PathBuf,
    /// The UTC day from which these prices hold [default: today for a changed price, all time for a new model]
    #[arg(long, value_name = "YYYY-MM-DD")]
    pub from: Option<NaiveDate>,
    #[command(flatten)]
    pub upkeep: Upkeep,
}

#[derive(Args)]
pub struct Schema {
    pub name: SchemaName,
    #[command(flatten)]
    _unused: Unused,
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum SchemaName {
    TaskConfig,
    Regularization,
    HarnessConfig,
    Prices,
    Template,
    AnchorTest,
    /// The cases of a view, a metric or a monitor
    ViewTest,
    Openapi,
    Tables,
}

#[derive(Args)]
pub struct Completions {
    pub shell: Shell,
    #[command(flatten)]
    _unused: Unused,
}

/// So that a script can give every command the same options.
#[derive(Args)]
struct Unused {
    #[arg(long, hide = true)]
    data: Option<PathBuf>,
    #[arg(long, hide = true)]
    config: Option<PathBuf>,
    #[arg(long, hide = true)]
    format: Option<Format>,
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let mut found = text.to_socket_addrs().map_err(|error| format!("expected host:port ({error})"))?;
    found.next().ok_or_else(|| "the host has no address".into())
}

fn file_type() -> impl TypedValueParser<Value = FileType> {
    let names = PossibleValuesParser::new(FileType::ALL.iter().map(|known| known.name()));
    names.map(|name| FileType::from_name(&name).expect("it is one of the names"))
}

fn count(text: &str) -> Result<NonZeroUsize, String> {
    let count = text.parse().ok().filter(|count: &NonZeroUsize| count.get() <= MAX_WORKERS);
    count.ok_or_else(|| format!("expected a number from 1 to {MAX_WORKERS}"))
}
