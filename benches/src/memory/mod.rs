//! The models and recall.

mod overhead;
mod precision;
mod speed;

use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum Part {
    /// One evaluation, and one recall among 100,000 memories
    Speed,
    /// Steps a second into `serve`, with the evaluator and without
    Overhead,
    /// Precision at five, beside similarity alone
    Precision {
        /// With tasks, tools and scores
        log: PathBuf,
    },
}

pub fn run(part: &Part) -> Result<()> {
    match part {
        Part::Speed => speed::run(),
        Part::Overhead => overhead::run(),
        Part::Precision { log } => precision::run(log),
    }
}
