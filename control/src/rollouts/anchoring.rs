//! Asks the user's anchors about each running rollout, and rolls back one that an anchor rejects.
//!
//! The built-in anchors are about the suggestion itself, so they are asked only before its start and its promotion.

use std::collections::BTreeMap;

use rrsi_config::{Config, Switch};
use rrsi_decisions::decision::{Decision, Outcome, Verdict, decide};
use rrsi_decisions::suggestion::{Candidate, Stage};
use rrsi_judge::rollout::{Phase, Rollout};
use rrsi_store::Workspace;

use super::tell_once;
use crate::{Result, anchor, people};

/// An anchor that names neither says the same of every suggestion.
const CANDIDATE_TABLES: [&str; 2] = ["suggestion", "changes"];

/// `is_built_in` is asked with an anchor's SQL.
pub fn ask_anchors_of_running(workspace: &mut Workspace, is_built_in: fn(&str) -> bool) -> Result<()> {
    let config = std::sync::Arc::clone(&workspace.config);
    let anchors = Vec::from_iter(config.active_anchors().filter(|(_, sql)| !is_built_in(sql)));
    if anchors.is_empty() {
        return Ok(());
    }
    let mut shared = BTreeMap::<&str, Verdict>::new();
    let mut snapshot = workspace.snapshot()?;
    let open = workspace.catalog.journal().open_rollouts()?;
    for rollout in open.iter().map(|open| &open.value).filter(|rollout| rollout.phase.is_running()) {
        if workspace.wall_now() >= snapshot.wall_now + config.regularization.rollout.shortest_check() {
            snapshot = workspace.snapshot()?;
            shared.clear();
        }
        let earlier = people::known(&workspace.catalog, &rollout.suggestion_id)?;
        let candidate = Candidate { stage: Stage::Running, ..earlier.candidate.clone() };
        let mut ask = |(name, sql): &(&'_ str, &str)| {
            let (verdict, _) = anchor::ask(&mut workspace.sql, name, &anchor::query(sql, &candidate, snapshot));
            Verdict { shadow: config.switch_of(name) == Switch::Shadow, ..verdict }
        };
        let verdicts = Vec::from_iter(anchors.iter().map(|anchor| match reads_candidate(anchor.1, &config) {
            true => ask(anchor),
            false => shared.entry(anchor.0).or_insert_with(|| ask(anchor)).clone(),
        }));
        let decision = Decision { outcome: decide(&verdicts), candidate, snapshot, verdicts };
        act_on(workspace, &decision, &earlier)?;
    }
    Ok(())
}

fn reads_candidate(sql: &str, config: &Config) -> bool {
    CANDIDATE_TABLES.iter().any(|table| sql.to_lowercase().contains(table) || config.views_mention(table))
}

/// Any outcome but `reject` lets the rollout go on, since its promotion waits for the same anchors.
fn act_on(workspace: &Workspace, decision: &Decision, earlier: &Decision) -> Result<()> {
    let rejects = |decision: &Decision| decision.verdicts.iter().any(|verdict| verdict.outcome == Outcome::Reject);
    let failure = decision.verdicts.iter().find(|verdict| verdict.failed && !verdict.shadow);
    if !rejects(decision) && failure.is_none() {
        return Ok(());
    }
    workspace.catalog.atomically(|| {
        // The judge records progress all the time, so it is the phase that must not have moved on, and not the entry.
        let journal = workspace.catalog.journal();
        let last = journal.rollout(&decision.candidate.id)?.map(|last| last.value);
        let Some(mut rollout) = last.filter(|last: &Rollout| last.phase.is_running()) else { return Ok(()) };
        let is_recorded = earlier.candidate.stage == Stage::Running && rejects(earlier);
        if decision.outcome == Outcome::Reject || (rejects(decision) && !is_recorded) {
            journal.record_decision(decision, Some(&workspace.config), None)?;
        }
        if decision.outcome == Outcome::Reject {
            rollout.end(
                Phase::RolledBack,
                format!("rejected while it ran: {}", decision.reason()),
                workspace.wall_now(),
            );
            journal.record_rollout(&rollout)?;
            let details = format!("Every session has the promoted config again. {}.", decision.reason());
            return tell_once(workspace, &rollout, "was rolled back by an anchor", &details);
        }
        failure.map_or(Ok(()), |failure| {
            let details = format!("It runs on, and that anchor cannot stop it: {}", failure.reason);
            tell_once(workspace, &rollout, "has an anchor that fails", &details)
        })
    })
}
