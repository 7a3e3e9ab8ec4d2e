//! `rrsi propose`.

use std::fs::File;

use anyhow::{Context, Result};
use rrsi_control::{Proposal, Request};
use rrsi_model::suggestion::Suggestion;

use crate::asking::regulate;
use crate::cli::Propose;
use crate::report::DecisionSummary;
use crate::text::read_text;

const MAX_SUGGESTION_BYTES: u64 = 1 << 20;
const SOURCE: &str = "propose";

pub fn run(arguments: &Propose) -> Result<()> {
    propose(arguments, |text| {
        Ok(Suggestion::from_object(serde_json::from_str(text).context("a suggestion must be one JSON object")?))
    })
}

pub fn propose(arguments: &Propose, parse: impl Fn(&str) -> Result<Suggestion>) -> Result<()> {
    let read = || match arguments.file.to_str() {
        Some("-") => read_text(std::io::stdin(), MAX_SUGGESTION_BYTES),
        _ => read_text(File::open(&arguments.file)?, MAX_SUGGESTION_BYTES),
    };
    let suggestion = read().and_then(|text| parse(&text)).with_context(|| arguments.file.display().to_string())?;
    let proposal = Box::new(Proposal::from_outside(suggestion, SOURCE));
    let decision = regulate(&arguments.folders, Request::Propose { proposal, dry_run: arguments.dry_run })?;
    DecisionSummary::of(&decision).print(arguments.format)
}
