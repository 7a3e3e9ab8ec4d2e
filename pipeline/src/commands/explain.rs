//! `rrsi explain` and `rrsi replay`. Both take the config from the journal, and none from a folder.

use anyhow::{Result, ensure};
use rrsi_control::audit::{self, Explanation, Replayed, RolloutState};
use rrsi_decisions::decision::Verdict;
use rrsi_memory::lesson::{self, LessonSummary};
use rrsi_store::catalog::Catalog;
use rrsi_support::encoding::{clip, printable};
use serde_json::json;

use crate::cli::PastSuggestion;
use crate::output::{count, counted};
use crate::report::verdict_table;

pub fn explain(PastSuggestion { id, upkeep }: &PastSuggestion) -> Result<()> {
    let catalog = Catalog::open_to_read(upkeep.folders.unconfigured()?.expect_data()?)?;
    let explanation = audit::explain(&catalog, id)?;
    let (opening, ending) = match (lesson::find(&catalog, id)?, &explanation.standing) {
        (Some(lesson), _) => (LessonSummary::of(lesson).to_string(), String::new()),
        (None, Some([status, reason])) => {
            (proposal(&explanation), format!("\nIts status is {status}: {}", printable(reason)))
        }
        (None, None) => (proposal(&explanation), rollout(&explanation.rollout)),
    };
    upkeep.format.print(&explanation, &[opening, decisions(&explanation), ending].concat())
}

fn proposal(Explanation { id, decision, source, suggestion, changes, finding, high_risk, .. }: &Explanation) -> String {
    let what = printable(&format!("{}/{}: {changes}", suggestion.agent, suggestion.target_module));
    let found = finding.as_ref().map(|finding| {
        format!("{} in {}: {}", finding.failure_class, counted(finding.sessions, "session"), finding.example)
    });
    let facts = [
        ("from", source),
        ("finding", &found.unwrap_or_default()),
        ("trigger", &suggestion.trigger),
        ("figures", &suggestion.justification),
        ("gain", &suggestion.expected_gain),
        ("risk", &format!("{}{}", suggestion.risk, if *high_risk { " (high)" } else { "" })),
        ("verified by", &suggestion.verification),
    ];
    let lines = facts
        .iter()
        .filter(|(_, text)| !text.is_empty())
        .map(|(name, text)| format!("  {name:<12}{}\n", clip(text, 300)));
    format!("{id} {}  {what}\n{}", decision.name().to_uppercase(), String::from_iter(lines))
}

fn decisions(explanation: &Explanation) -> String {
    let mut text = String::new();
    let mut shown_sql = Vec::new();
    for past in &explanation.decisions {
        let by = past.person.as_ref().map(|person| format!(", by {}", printable(person))).unwrap_or_default();
        let stage = past.stage;
        let outcome = past.decision.name().to_uppercase();
        text += &format!("\nAt its {stage}{by}: {outcome}, on commit {} with now() at {}\n", past.commit, past.now);
        text += &verdict_table(&past.verdicts);
        for Verdict { anchor, evidence, .. } in &past.verdicts {
            text.extend(evidence.iter().map(|row| format!("  evidence of {}: {}\n", printable(anchor), json!(row))));
        }
        for anchor in &past.sql {
            if !shown_sql.contains(&anchor) {
                let sql =
                    String::from_iter(anchor.1.lines().map(|line| format!("    {}\n", line.replace('\t', "    "))));
                text += &format!("\n  anchors/{}.sql, as it was:\n{sql}", printable(anchor.0));
                shown_sql.push(anchor);
            }
        }
    }
    text
}

/// The last state of each phase.
fn rollout(states: &[RolloutState]) -> String {
    let Some(last) = states.last() else { return "\nIt has had no rollout.".into() };
    let phase = |states: &[RolloutState]| {
        let RolloutState { phase, reason, trial_sessions, control_sessions, .. } = &states[states.len() - 1];
        let since = states[0].written_at.utc().format("%F %T");
        let tried = count(*trial_sessions);
        let others = count(*control_sessions);
        format!("  {since}  {phase:<12}{} ({tried} sessions against {others})\n", printable(reason))
    };
    let phases = String::from_iter(states.chunk_by(|a, b| a.phase == b.phase).map(phase));
    let metrics = String::from_iter(last.metrics.iter().map(|metric| format!("    {metric}\n")));
    let needed = last.sessions_needed.map(|needed| format!("  It needs about {} more.\n", counted(needed, "session")));
    format!("\nIts rollout: {}\n{phases}{metrics}{}", last.status, needed.unwrap_or_default())
}

pub fn replay(PastSuggestion { id, upkeep }: &PastSuggestion) -> Result<()> {
    let context = upkeep.folders.unconfigured()?;
    let catalog = Catalog::open_to_read(context.expect_data()?)?;
    let decisions = audit::replay(&catalog, id, |config| context.query_runner_under(config))?;
    let is_same = decisions.iter().all(|replayed| replayed.differing.is_empty());
    let describe = |Replayed { stage, commit, recorded, decision, verdicts, differing, .. }: &Replayed| {
        let again = format!(
            "{id} at its {stage}, on commit {commit}: {recorded}, and now {decision}\n{}",
            verdict_table(verdicts)
        );
        if differing.is_empty() {
            again
        } else {
            format!("{again}These were recorded instead:\n{}", verdict_table(differing))
        }
    };
    let text = Vec::from_iter(decisions.iter().map(describe)).join("\n")
        + if is_same { "\nEvery verdict is the same." } else { "" };
    upkeep.format.print(&json!({"id": id, "same": is_same, "decisions": decisions}), &text)?;
    ensure!(is_same, "the replay of {id} differs from the journal");
    Ok(())
}
