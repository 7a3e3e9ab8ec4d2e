//! `rrsi propose`.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use rrsi_control::{Control, Proposal};
use rrsi_model::suggestion::Suggestion;

use crate::cli::{Format, Propose};
use crate::output::{columns, print, print_json, printable};
use crate::report::DecisionSummary;
use crate::site::Site;
use crate::text::read_text;

const MAX_SUGGESTION_BYTES: u64 = 1 << 20;
const SOURCE: &str = "propose";

pub fn run(arguments: &Propose) -> Result<()> {
    let site = Site::load(&arguments.folders)?;
    let suggestion = read(&arguments.file).with_context(|| arguments.file.display().to_string())?;
    let proposal = Proposal { suggestion, source: SOURCE.into(), effort: None };
    let mut control = Control { config: &site.config, folder: &site.folder, sql: &mut site.query_runner()? };
    let decision = if arguments.dry_run { control.dry_run(proposal)? } else { control.propose(proposal)? };
    let summary = DecisionSummary::of(&decision);
    match arguments.format {
        Format::Json => print_json(&summary)?,
        Format::Text => {
            let verdicts = decision.verdicts.iter();
            let rows = verdicts.map(|verdict| {
                vec![printable(&verdict.anchor), verdict.outcome.to_string(), printable(&verdict.reason)]
            });
            print(&format!(
                "{}\n\n{}",
                summary.headline(),
                columns(&["anchor", "verdict", "reason"], rows, usize::MAX)
            ))?;
        }
    }
    Ok(())
}

fn read(path: &Path) -> Result<Suggestion> {
    let text = match path.to_str() {
        Some("-") => read_text(std::io::stdin(), MAX_SUGGESTION_BYTES)?,
        _ => read_text(File::open(path)?, MAX_SUGGESTION_BYTES)?,
    };
    Ok(Suggestion::from_object(serde_json::from_str(&text).context("a suggestion must be one JSON object")?))
}
