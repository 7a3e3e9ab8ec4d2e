//! The commands on lessons, recall and models.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::{OnSuggestion, Propose, Signed, Upkeep};

#[derive(Subcommand)]
pub enum Lessons {
    /// Show the lessons that wait or are served, with their whole text
    List {
        /// Also those that were rejected or withdrawn
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        upkeep: Upkeep,
    },
    /// Put a lesson before the anchors. `rrsi approve` then starts its trial
    Propose(Propose),
    /// Let every tenant of its agent have a lesson
    Widen(OnSuggestion),
    /// Write each failed call, with the call that got past it, as JSON Lines
    Export {
        /// The file to write, or - for standard output
        file: PathBuf,
        #[arg(long)]
        agent: Option<String>,
        /// [default: every tenant's]
        #[arg(long)]
        tenant: Option<String>,
        /// Replace the file if it exists
        #[arg(long)]
        overwrite: bool,
        #[command(flatten)]
        upkeep: Upkeep,
    },
}

#[derive(Args)]
pub struct Recall {
    pub agent: String,
    /// A task, a call or an error
    pub query: String,
    /// [default: only what has none]
    #[arg(long)]
    pub tenant: Option<String>,
    /// The type of task [default: any]
    #[arg(long)]
    pub capability: Option<String>,
    /// Gives its working memory, and decides on lessons that are on trial
    #[arg(long, value_name = "ID")]
    pub session: Option<String>,
    /// [default: recall.tokens in harness_config.yaml]
    #[arg(long, value_name = "N")]
    pub max_tokens: Option<u32>,
    #[command(flatten)]
    pub upkeep: Upkeep,
}

#[derive(Subcommand)]
pub enum Evaluator {
    /// Learn from the scored sessions, or measure the configured classifier on them, and report the AUC on held-out tasks
    Fit {
        /// [default: all]
        #[arg(long = "agent", value_name = "AGENT")]
        agents: Vec<String>,
        /// Report, but keep the evaluator that is in use
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        signed: Signed,
    },
    /// Score every finished session that has no score, as serve does within its budget
    Score(Upkeep),
}

#[derive(Subcommand)]
pub enum Models {
    /// Download the configured models if need be, and run each once
    Fetch(Upkeep),
    /// Print the embedding of each text
    Embed(Texts),
    /// Print the classifier's score of each text
    Classify(Texts),
}

#[derive(Args)]
pub struct Texts {
    #[arg(required = true, value_name = "TEXT")]
    pub texts: Vec<String>,
    #[command(flatten)]
    pub upkeep: Upkeep,
}

#[derive(Args)]
pub struct Digest {
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u32).range(1..=3650))]
    pub days: u32,
    #[command(flatten)]
    pub upkeep: Upkeep,
}
