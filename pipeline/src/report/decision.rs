//! A decision on a terminal.

use anyhow::Result;
use rrsi_control::summary::DecisionSummary;
use rrsi_decisions::decision::{Decision, Verdict};
use rrsi_support::encoding::printable;

use crate::cli::Format;
use crate::output::{columns, print, print_json};

pub fn print_decision(decision: &Decision, format: Format) -> Result<()> {
    let summary = DecisionSummary::of(decision);
    let verdicts = verdict_table(&summary.verdicts);
    let outlook = summary.outlook().map(|outlook| outlook + "\n").unwrap_or_default();
    Ok(match format {
        Format::Json => print_json(&summary),
        Format::Text => print(&format!("{}\n{outlook}\n{verdicts}", summary.headline())),
    }?)
}

pub fn verdict_table(verdicts: &[Verdict]) -> String {
    let row = |Verdict { anchor, outcome, reason, shadow, .. }: &Verdict| {
        vec![printable(anchor), format!("{outcome}{}", if *shadow { " (shadow)" } else { "" }), printable(reason)]
    };
    columns(&["anchor", "verdict", "reason"], verdicts.iter().map(row), usize::MAX)
}
