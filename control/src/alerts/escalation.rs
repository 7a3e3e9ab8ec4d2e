//! When rrsi stops trying alone: refusals in a row, hours under a baseline, a failure that lasts.

use std::collections::BTreeMap;
use std::time::Duration;

use rrsi_config::AGENT_MODULE;
use rrsi_decisions::decision::Outcome;
use rrsi_decisions::query::{Query, Snapshot};
use rrsi_store::Workspace;
use rrsi_store::catalog::journal::Standing;
use serde::Deserialize;
use serde_json::json;

use super::report::{Trouble, write_report};
use super::{Drifting, FORGET_AFTER, ToolUse, shown};
use crate::Result;
use crate::day_figures::percent;

const REFUSALS: &str = "refusals";
const LOW_SCORES: &str = "low_scores";
const LASTING_FAILURE: &str = "lasting_failure";
/// A failure that has been gone for this long starts its count again.
const LONGEST_PAUSE: Duration = Duration::from_hours(1);

#[derive(Deserialize)]
struct Hour {
    mean: f64,
}

/// A change that was tried and did not hold counts as refused. `None` while it waits for a decision.
fn is_refused(Standing { decision, rollout }: &Standing) -> Option<bool> {
    match (decision.outcome, rollout) {
        (Outcome::Reject, _) => Some(true),
        (_, Some(rollout)) => Some(rollout.phase.has_failed()),
        (_, None) => None,
    }
}

#[derive(Default)]
pub struct Escalator {
    /// Refusals up to this journal entry have been looked at.
    escalated_to: i64,
}

impl Escalator {
    /// One report for each unbroken run of refusals, however long it gets.
    pub fn escalate_refusals(&mut self, workspace: &mut Workspace) -> Result<()> {
        let snapshot = workspace.snapshot()?;
        for (agent, module) in workspace.catalog.journal().targets_decided_after(self.escalated_to)? {
            // By action: the suggestion before the run, and the run's length.
            let mut runs: BTreeMap<String, (String, u32)> = BTreeMap::new();
            for standing in workspace.catalog.journal().standings(&agent, &module)? {
                let candidate = &standing.decision.candidate;
                let run = runs.entry(candidate.suggestion.action.clone()).or_default();
                match is_refused(&standing) {
                    Some(true) => run.1 += 1,
                    Some(false) => *run = (candidate.id.clone(), 0),
                    None => {}
                }
            }
            for (action, (before, length)) in runs {
                if length >= workspace.config.harness.alerts.escalate_refusals.get() {
                    let key = json!([agent, module, action, before]).to_string();
                    let summary =
                        format!("{length} suggestions in a row to {} {} were refused", shown(&action), shown(&module));
                    let problem = Trouble {
                        agent: &agent,
                        module: &module,
                        capability: None,
                        model: None,
                        action: Some(&action),
                        summary,
                    };
                    escalate(workspace, REFUSALS, key, &problem, snapshot)?;
                }
            }
        }
        self.escalated_to = snapshot.journal;
        Ok(())
    }
}

/// Noise alone puts five hours in a row under a baseline every other day, so it must be drift too.
pub(super) fn escalate_low_scores(workspace: &mut Workspace, drifting: &[Drifting], snapshot: Snapshot) -> Result<()> {
    let keys: Vec<_> = drifting.iter().map(|row| json!(row.key).to_string()).collect();
    let untold = workspace.catalog.journal().note_conditions(LOW_SCORES, &keys, snapshot.wall_now, FORGET_AFTER)?;
    let hours = workspace.config.harness.alerts.escalate_hours.get();
    for (Drifting { key: labels, drift }, key) in drifting.iter().zip(keys).filter(|(_, key)| untold.contains_key(key))
    {
        let query = Query::new(
            "SELECT sum(score_sum) / 1e4 / sum(sessions) AS mean, (to_unixtime(now()) - to_unixtime(start)) / 3600 AS age
             FROM score_panes WHERE agent = $agent AND capability = $capability AND start >= now() - INTERVAL '7 days'
             GROUP BY age HAVING sum(sessions) > 0 ORDER BY age LIMIT $hours",
            snapshot,
        );
        let query = query.with("agent", &labels.agent).with("capability", &labels.capability).with("hours", hours);
        let (newest, baseline): (Vec<Hour>, _) = (workspace.rows(query)?, drift.baseline.unwrap_or_default());
        let is_under = |hour: &Hour| hour.mean < baseline * (1.0 - workspace.config.harness.drift.min_fall.0);
        if newest.len() == hours as usize && newest.iter().all(is_under) {
            let summary = format!(
                "scores on {} have been under the baseline of {baseline:.3} for {hours} hours, lately at {:.3}",
                shown(&labels.capability),
                newest[0].mean
            );
            let capability = Some(labels.capability.as_str());
            let problem =
                Trouble { agent: &labels.agent, module: AGENT_MODULE, capability, model: None, action: None, summary };
            escalate(workspace, LOW_SCORES, key, &problem, snapshot)?;
        }
    }
    Ok(())
}

/// This finds what no template answers, also for an agent with no scores.
pub(super) fn escalate_lasting_failures(
    workspace: &mut Workspace,
    tools: &[ToolUse],
    snapshot: Snapshot,
) -> Result<()> {
    let settings = workspace.config.harness.alerts.clone();
    let min_failures = workspace.config.harness.reflector.batch_steps;
    let share = |used: &ToolUse| used.failures_in_the_hour as f64 / used.calls_in_the_hour as f64;
    let is_failing =
        |used: &&ToolUse| used.failures_in_the_hour >= min_failures.into() && share(used) >= settings.escalate_share.0;
    let failing: Vec<_> = tools.iter().filter(is_failing).collect();
    let keys: Vec<_> = failing.iter().map(|used| json!([used.agent, used.tool]).to_string()).collect();
    let untold =
        workspace.catalog.journal().note_conditions(LASTING_FAILURE, &keys, snapshot.wall_now, LONGEST_PAUSE)?;
    let hours = settings.escalate_hours.get();
    for (used, key) in failing.into_iter().zip(keys) {
        if untold.get(&key).is_some_and(|began| snapshot.wall_now.since(*began) >= Duration::from_hours(hours.into())) {
            let summary = format!(
                "{} has been failing for {hours} hours, lately in {} of its calls",
                shown(&used.tool),
                percent(share(used))
            );
            let (module, model) = if used.is_model { (AGENT_MODULE, Some(&*used.tool)) } else { (&*used.tool, None) };
            let problem = Trouble { agent: &used.agent, module, capability: None, model, action: None, summary };
            escalate(workspace, LASTING_FAILURE, key, &problem, snapshot)?;
        }
    }
    Ok(())
}

fn escalate(
    workspace: &mut Workspace,
    kind: &str,
    key: String,
    problem: &Trouble<'_>,
    snapshot: Snapshot,
) -> Result<()> {
    if workspace.catalog.journal().is_told(kind, &key)? {
        return Ok(());
    }
    let report = write_report(workspace, problem, snapshot)?;
    Ok(workspace.catalog.journal().tell(kind, &[key], &report, snapshot.wall_now)?)
}
