//! Looks for what a person should know. Each condition is told once, and again only if it
//! returns after it has been gone for a while.

mod escalation;
mod monitors;
mod report;
mod spend;

use std::collections::BTreeMap;
use std::time::Duration;

use rrsi_decisions::alert::{Alert, AlertKind};
use rrsi_decisions::decision::{Decision, Outcome};
use rrsi_decisions::query::{Snapshot, Sql};
use rrsi_judge::drift::Drift;
use rrsi_model::pane::scores::ScoreKey;
use rrsi_model::text::{one_line, sql_literal};
use rrsi_store::Workspace;
use serde::Deserialize;
use serde_json::json;

use self::escalation::{escalate_lasting_failures, escalate_low_scores};
use self::spend::watch_spend;
use crate::Result;
use crate::digest::send_digest;

pub use self::escalation::Escalator;
pub use self::monitors::{alerts_of, watch_monitors};

/// A condition that flickers is one condition.
const FORGET_AFTER: Duration = Duration::from_hours(6);
const GATHER_FOR: Duration = Duration::from_hours(1);
const ITEMS_LISTED: usize = 20;

/// One line of a gathered alert.
struct Item {
    agent: String,
    name: String,
    detail: String,
}

#[derive(Deserialize)]
struct Drifting {
    #[serde(flatten)]
    key: ScoreKey,
    #[serde(flatten)]
    drift: Drift,
}

#[derive(Deserialize)]
struct Violations {
    agent: String,
    rule: String,
    answers: i64,
    sessions: i64,
    newest_session: String,
}

#[derive(Deserialize)]
struct ToolUse {
    agent: String,
    /// Or the model.
    tool: String,
    is_model: bool,
    calls: i64,
    calls_in_the_hour: i64,
    failures_in_the_hour: i64,
    blanks_in_the_hour: i64,
}

/// A label as it is shown in a message.
fn shown(label: &str) -> String {
    one_line(label, 80)
}

/// A query that fails costs only its own alerts.
pub fn raise_alerts(workspace: &mut Workspace) -> Result<()> {
    let snapshot = workspace.snapshot()?;
    let outcomes = [
        watch_drift(workspace, snapshot),
        watch_boundary(workspace, snapshot),
        watch_tools(workspace, snapshot),
        watch_spend(workspace, snapshot),
        watch_held(workspace, snapshot),
        send_digest(workspace, snapshot),
    ];
    outcomes.into_iter().collect()
}

/// Takes all conditions of a kind that hold now, each with its key and its alert.
fn tell_each(
    workspace: &Workspace,
    kind: AlertKind,
    conditions: Vec<(String, Alert)>,
    snapshot: Snapshot,
) -> Result<()> {
    let keys: Vec<_> = conditions.iter().map(|(key, _)| key.clone()).collect();
    let untold = workspace.catalog.journal().note_conditions(kind.name(), &keys, snapshot.wall_now, FORGET_AFTER)?;
    for (key, alert) in conditions.into_iter().filter(|(key, _)| untold.contains_key(key)) {
        workspace.catalog.journal().tell(kind.name(), &[key], &alert, snapshot.wall_now)?;
    }
    Ok(())
}

fn watch_drift(workspace: &mut Workspace, snapshot: Snapshot) -> Result<()> {
    let drifting: Vec<Drifting> = workspace.sql.rows("SELECT * FROM drift WHERE status = 'drifting'", snapshot)?;
    let condition = |Drifting { key, drift }: &Drifting| {
        let agent = shown(&key.agent);
        let capability = shown(&key.capability);
        let body = format!(
            "In the last {}, {} sessions of {agent} on {capability} scored {:.3}, against a baseline of {:.3}.\n\n\
             If this is the new normal, `rrsi reset-baseline` has the baseline learned anew.\n\
             To see more: SELECT * FROM findings WHERE agent = {}\n",
            drift.period,
            drift.sessions,
            drift.recent.unwrap_or_default(),
            drift.baseline.unwrap_or_default(),
            sql_literal(&agent)
        );
        let subject = format!("{agent}: scores on {capability} have drifted");
        (json!(key).to_string(), Alert::new(AlertKind::Drift, Some(&key.agent), &subject, body))
    };
    tell_each(workspace, AlertKind::Drift, drifting.iter().map(condition).collect(), snapshot)?;
    escalate_low_scores(workspace, &drifting, snapshot)
}

fn watch_boundary(workspace: &mut Workspace, snapshot: Snapshot) -> Result<()> {
    if workspace.config.regularization.boundary.rules.is_empty() {
        return Ok(());
    }
    let query = "SELECT agent, rule, count(*) AS answers, count(DISTINCT session_id) AS sessions,
                        last_value(session_id ORDER BY ts, session_id) AS newest_session
                 FROM boundary_violations WHERE ts >= $day_since GROUP BY agent, rule";
    let condition = |Violations { agent, rule, answers, sessions, newest_session }| {
        let body = format!(
            "In the last 24 hours, answers of {} broke the rule {rule}: {answers}, in {sessions} sessions. The newest is {}.\n\n\
             An agent that asks /v1/check before it answers gets the approved reply instead.\n\
             To see them: SELECT ts, session_id, final_output FROM steps WHERE boundary_rule = {}\n",
            shown(&agent),
            shown(&newest_session),
            sql_literal(&rule)
        );
        let subject = format!("{}: an answer broke the boundary rule {rule}", shown(&agent));
        (json!([agent, rule]).to_string(), Alert::new(AlertKind::Boundary, Some(&agent), &subject, body))
    };
    let violations = workspace.sql.rows(query, snapshot)?;
    tell_each(workspace, AlertKind::Boundary, violations.into_iter().map(condition).collect(), snapshot)
}

fn watch_tools(workspace: &mut Workspace, snapshot: Snapshot) -> Result<()> {
    let mut tools: Vec<ToolUse> = workspace.sql.rows(include_str!("tool_use.sql"), snapshot)?;
    let routine = workspace.catalog.journal().routine_blanks(snapshot.journal)?;
    for used in tools.iter_mut().filter(|used| routine.has(&used.agent, &used.tool)) {
        used.failures_in_the_hour -= used.blanks_in_the_hour;
    }
    watch_invented_tools(workspace, &tools, snapshot)?;
    escalate_lasting_failures(workspace, &tools, snapshot)
}

/// Only an agent that declares its tools can invent one.
fn watch_invented_tools(workspace: &Workspace, tools: &[ToolUse], snapshot: Snapshot) -> Result<()> {
    let is_invented = |used: &&ToolUse| {
        let declared =
            workspace.config.tasks.agents.get(&used.agent).filter(|_| workspace.config.harness.alerts.invented_tools);
        declared.is_some_and(|agent| !used.is_model && !agent.tools.is_empty() && !agent.tools.contains_key(&used.tool))
    };
    let item = |used: &ToolUse| Item {
        agent: used.agent.clone(),
        name: used.tool.clone(),
        detail: format!("{} calls", used.calls),
    };
    let advice = "Declare those that exist. For the others, look at how its prompt describes its tools.";
    let items = tools.iter().filter(is_invented).map(item).collect();
    tell_gathered(workspace, AlertKind::InventedTool, items, ("called a tool that is not declared", advice), snapshot)
}

fn watch_held(workspace: &Workspace, snapshot: Snapshot) -> Result<()> {
    let item = |held: Decision| {
        let detail = one_line(&format!("{}; {}", held.candidate.changes_text(), held.reason()), 600);
        Item { agent: held.candidate.suggestion.agent, name: held.candidate.id, detail }
    };
    let advice = "Decide with `rrsi approve ID` or `rrsi reject ID`, or mend the anchor that failed.";
    let items = workspace.catalog.journal().decided(Outcome::Hold)?.into_iter().map(item).collect();
    tell_gathered(workspace, AlertKind::Held, items, ("a suggestion is held", advice), snapshot)
}

/// As [`tell_each`], for conditions that can come in floods: an agent's new ones share an alert.
fn tell_gathered(
    workspace: &Workspace,
    kind: AlertKind,
    items: Vec<Item>,
    (what, advice): (&str, &str),
    snapshot: Snapshot,
) -> Result<()> {
    let now = snapshot.wall_now;
    let key = |item: &Item| json!([item.agent, item.name]).to_string();
    let untold = workspace.catalog.journal().note_conditions(
        kind.name(),
        &Vec::from_iter(items.iter().map(key)),
        now,
        FORGET_AFTER,
    )?;
    let mut by_agent: BTreeMap<&str, Vec<&Item>> = BTreeMap::new();
    for item in items.iter().filter(|item| untold.contains_key(&key(item))) {
        by_agent.entry(&item.agent).or_default().push(item);
    }
    for (agent, new) in by_agent {
        if workspace.catalog.journal().last_alert(kind, agent)?.is_some_and(|last| now < last + GATHER_FOR) {
            continue;
        }
        let list: String =
            new.iter().take(ITEMS_LISTED).map(|item| format!("  {}: {}\n", shown(&item.name), item.detail)).collect();
        let body =
            format!("{}: {what}. New since the last alert, {} in all:\n{list}\n{advice}\n", shown(agent), new.len());
        let alert = Alert::new(kind, Some(agent), &format!("{}: {what}, {}", shown(agent), shown(&new[0].name)), body);
        workspace.catalog.journal().tell(kind.name(), &Vec::from_iter(new.into_iter().map(key)), &alert, now)?;
    }
    Ok(())
}
