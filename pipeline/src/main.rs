//! The `rrsi` command.

mod cli;
mod commands;
mod demo;
mod folders;
mod output;
mod progress;
mod reading;
mod report;
mod rows;

use std::process::ExitCode;

use rrsi_config::SqlKind;
use rrsi_support::log;
use rrsi_support::priority::Priority;
use serde_json::Map;

use crate::cli::{Cli, Command, Format, Prices, Views};

/// Panes cross between workers, and the system allocator is slow to free on another thread.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let Cli { command, log_format, log_level } = Cli::read();
    log::configure(log::Settings { is_json: log_format == Format::Json, level: log_level });
    let outcome = match command {
        Command::Demo(arguments) => demo::run(&arguments),
        Command::Serve(arguments) => commands::serve::run(&arguments),
        Command::Ingest(arguments) => commands::ingest::run(&arguments),
        Command::Join(arguments) => commands::join::run(&arguments),
        Command::Sql(arguments) => commands::sql::run(&arguments),
        Command::Cost(arguments) => commands::cost::run(arguments),
        Command::Explain(arguments) => commands::explain::explain(&arguments),
        Command::Replay(arguments) => commands::explain::replay(&arguments),
        Command::Anchors(action) => commands::sql_files::run(SqlKind::Anchor, &action),
        Command::Views(Views { action: Some(action), .. }) => commands::sql_files::run(SqlKind::View, &action),
        Command::Views(Views { upkeep, .. }) => commands::sql_files::list_views(&upkeep),
        Command::Metrics(action) => commands::sql_files::run(SqlKind::Metric, &action),
        Command::Monitors(action) => commands::sql_files::run(SqlKind::Monitor, &action),
        Command::Export(arguments) => commands::export::run(&arguments, Map::new()),
        Command::Compact(arguments) => commands::upkeep::compact(&arguments),
        Command::Verify(arguments) => commands::upkeep::verify(&arguments),
        Command::Backup(arguments) => commands::upkeep::back_up(&arguments),
        Command::Restore(arguments) => commands::upkeep::restore(&arguments),
        Command::Repair(arguments) => commands::upkeep::repair(&arguments),
        Command::Propose(arguments) => commands::propose::run(&arguments),
        Command::Approve(arguments) => commands::people::approve(&arguments),
        Command::Reject(arguments) => commands::people::reject(&arguments),
        Command::Promote(arguments) => commands::people::promote(&arguments),
        Command::Rollback(arguments) => commands::people::roll_back(&arguments),
        Command::ResetBaseline(arguments) => commands::people::reset_baseline(&arguments),
        Command::Control { role, folders } => commands::control::run(role, &folders),
        Command::Init(arguments) => commands::init::run(&arguments),
        Command::Prices(Prices::Import(arguments)) => commands::prices::import(&arguments),
        Command::Schema(arguments) => commands::describe::schema(&arguments),
        Command::Completions(arguments) => commands::describe::completions(&arguments),
        Command::Lessons(lessons) => commands::lessons::run(lessons),
        Command::Recall(arguments) => commands::memory::recall(arguments),
        Command::Remember(arguments) => commands::memory::remember(&arguments),
        Command::Evaluator(evaluator) => commands::evaluator::run(evaluator),
        Command::Models(models) => commands::models::run(models),
        Command::Digest(arguments) => commands::digest::run(&arguments),
        Command::ModelRunner { background } => {
            if background {
                Priority::Embedding.take();
            }
            rrsi_inference::serve_models().map_err(Into::into)
        }
        Command::QueryRunner => {
            Priority::Background.take();
            rrsi_sql::serve_queries().map_err(Into::into)
        }
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            log::last_error(&error);
            ExitCode::FAILURE
        }
    }
}
