//! The `rrsi` command.

mod cli;
mod commands;
mod config_folder;
mod output;
mod progress;
mod reading;
mod report;
mod site;
mod source;
mod text;

use std::process::ExitCode;

use clap::Parser;

use crate::cli::{Cli, Command};

/// Panes cross between workers, and the system allocator is slow to free on another thread.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Ingest(arguments) => commands::ingest::run(&arguments),
        Command::Sql(arguments) => commands::sql::run(&arguments),
        Command::Propose(arguments) => commands::propose::run(&arguments),
        Command::Init(arguments) => commands::init::run(&arguments),
        Command::QueryRunner => rrsi_sql::serve_queries().map_err(Into::into),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", output::printable_lines(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}
