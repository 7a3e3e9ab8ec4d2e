//! `rrsi propose`.

use std::fs::File;

use anyhow::{Context, Result};
use rrsi_control::alerts::Escalator;
use rrsi_control::regulator::{Request, ask_control, handle_request};
use rrsi_control::{Proposal, versions};
use rrsi_decisions::decision::Decision;
use rrsi_decisions::suggestion::Suggestion;
use rrsi_store::catalog::Catalog;
use rrsi_support::encoding::read_text;

use crate::cli::{Folders, Propose};
use crate::report::print_decision;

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
    print_decision(&decision, arguments.format)
}

/// While `serve` runs, its config decides, whatever config this command was given.
pub fn regulate(folders: &Folders, request: Request) -> Result<Decision> {
    let context = folders.unconfigured()?;
    if context.folder.is_served()? {
        return Ok(ask_control(&Catalog::open(&context.folder)?, &request, || {
            context.folder.is_served().unwrap_or(false)
        })?);
    }
    let context = context.reload()?;
    if let Request::Propose { dry_run: true, .. } = request {
        return Ok(handle_request(&mut context.workspace(Catalog::open_to_read(&context.folder)?), request)?);
    }
    let mut workspace = context.workspace(Catalog::open(&context.folder)?);
    versions::declare(&workspace.catalog, &context.config)?;
    let decision = handle_request(&mut workspace, request)?;
    Escalator::default().escalate_refusals(&mut workspace)?;
    Ok(decision)
}
