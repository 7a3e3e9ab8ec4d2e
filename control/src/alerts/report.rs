//! The text of an escalation, in two copies: one with logged text, and one fit to be mailed.

use std::time::Duration;

use rrsi_config::AGENT_MODULE;
use rrsi_decisions::alert::{Alert, AlertKind, Escalation};
use rrsi_decisions::decision::Outcome;
use rrsi_decisions::query::{Query, QueryError, Snapshot};
use rrsi_findings::Finding;
use rrsi_model::record::{FailureClass, UNKNOWN_MODEL};
use rrsi_model::text::{one_line, sql_literal};
use rrsi_model::time::DAY;
use rrsi_store::Workspace;
use rrsi_store::catalog::journal::Standing;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Map;

use super::shown;
use crate::Result;

const PLACES: usize = 3;
const SAMPLES: usize = 5;
const ATTEMPTS: usize = 6;

pub struct Trouble<'a> {
    pub agent: &'a str,
    pub module: &'a str,
    pub capability: Option<&'a str>,
    /// Whose calls keep failing.
    pub model: Option<&'a str>,
    pub action: Option<&'a str>,
    pub summary: String,
}

#[derive(Deserialize)]
struct Hotspot {
    place: String,
    failures: i64,
}

#[derive(Deserialize)]
struct FailureSample {
    session_id: String,
    text: String,
}

impl Trouble<'_> {
    fn is_of_calls(&self) -> bool {
        self.module != AGENT_MODULE || self.model.is_some()
    }

    /// The failures of the last 24 hours that it is about: what a sample shows, and the query from `FROM` on.
    /// `value` is given each parameter's name and value, and returns what stands for it in the SQL.
    fn failures(
        &self,
        low_score: f64,
        snapshot: Snapshot,
        mut value: impl FnMut(&str, &str) -> String,
    ) -> (&'static str, String) {
        let since = format!("'{}'", (snapshot.now - DAY).floor(Duration::from_secs(1)));
        let agent = value("agent", self.agent);
        if self.is_of_calls() {
            let callee = match self.model {
                Some(model) => format!(
                    "kind = 'model' AND coalesce(requested_model, model, '{UNKNOWN_MODEL}') = {}",
                    value("model", model)
                ),
                None => format!("tool = {}", value("tool", self.module)),
            };
            let from = format!(
                "FROM steps WHERE agent = {agent} AND {callee} AND is_failed_call(failure_class) AND ts >= {since}"
            );
            return ("concat(failure_class, ': ' || error_line)", from);
        }
        let mut from = format!(
            "FROM session_summaries WHERE coalesce(agent, 'default') = {agent} AND score < {low_score} AND ended_at >= {since}"
        );
        from.extend(
            self.capability.map(|name| format!(" AND coalesce(capability, 'default') = {}", value("capability", name))),
        );
        ("concat('scored ', show(score))", from)
    }
}

pub(super) fn write_report(workspace: &mut Workspace, problem: &Trouble<'_>, snapshot: Snapshot) -> Result<Alert> {
    let Trouble { agent, module, action, summary, .. } = problem;
    let low_score = workspace.config.harness.classes.low_score.0;
    let mut parameters = Map::new();
    let (text, from) = problem.failures(low_score, snapshot, |name, value| {
        parameters.insert(name.to_owned(), value.into());
        format!("${name}")
    });
    let query = |sql: &str| Query { parameters: parameters.clone(), ..Query::new(sql, snapshot) };
    let (_, for_a_person) = problem.failures(low_score, snapshot, |_, value| sql_literal(value));
    let (tenant, time) = if problem.is_of_calls() { ("', tenant ' || tenant", "ts") } else { ("NULL", "ended_at") };
    let place = format!("concat('capability ', coalesce(capability, 'default'), ', model ' || model, {tenant})");
    let places =
        format!("SELECT {place} AS place, count(*) AS failures {from} GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {PLACES}");
    let mut gaps = Vec::new();
    let places: Vec<Hotspot> = rows_or_gap(workspace, query(&places), &mut gaps);
    let samples = format!("SELECT session_id, {text} AS text {from} ORDER BY {time} DESC LIMIT {SAMPLES}");
    let samples: Vec<FailureSample> = rows_or_gap(workspace, query(&samples), &mut gaps);
    let findings =
        "SELECT * FROM findings WHERE agent = $agent AND NOT non_production ORDER BY harm DESC, sessions DESC";
    let findings: Vec<Finding> = rows_or_gap(workspace, query(findings), &mut gaps);
    let no_failures = gaps.first().map_or("No such failure in the last 24 hours.", String::as_str);
    let mut attempts = workspace.catalog.journal().standings(agent, module)?;
    attempts.retain(|attempt| action.is_none_or(|action| attempt.decision.candidate.suggestion.action == action));
    let attempts = &attempts[attempts.len().saturating_sub(ATTEMPTS)..];

    // Low scores often have a failing call behind them, which is then the better lead.
    let is_cause = |finding: &&Finding| match problem.model {
        Some(model) => finding.is_of_model_calls() && finding.model.as_deref() == Some(model),
        None => *module == AGENT_MODULE && finding.failure_class != FailureClass::ScoreLow,
    };
    let lead = findings.iter().find(is_cause).or(findings.iter().find(|finding| finding.module() == *module));
    let subject = format!("{}: {summary}", shown(agent));
    let compose = |samples: String| {
        let sections = [
            ("Problem", list([subject.clone()], "")),
            (
                "Where it is most frequent",
                list(places.iter().map(|at| format!("{}: {}", one_line(&at.place, 200), at.failures)), no_failures),
            ),
            ("Sample failures", samples),
            (
                "What was tried",
                list(attempts.iter().map(describe), "Nothing: no template applies, and nobody has proposed a change."),
            ),
            ("A direction to try", list(directions(attempts, lead), "Read the sample sessions.")),
        ];
        sections.map(|(title, lines)| format!("{title}\n{lines}")).join("\n")
    };
    let with_text = list(
        samples.iter().map(|sample| format!("{}  {}", shown(&sample.session_id), one_line(&sample.text, 300))),
        no_failures,
    );
    let ids = samples.iter().map(|sample| format!("session {}", shown(&sample.session_id)));
    let without_text = list(ids.chain([format!("To read them: SELECT * {}", one_line(&for_a_person, 1000))]), "");
    let escalation = Escalation {
        target_module: (*module).to_owned(),
        action: action.map(str::to_owned),
        report: compose(with_text),
    };
    Ok(Alert {
        escalation: Some(escalation),
        ..Alert::new(AlertKind::Escalation, Some(agent), &subject, compose(without_text))
    })
}

fn list(lines: impl IntoIterator<Item = String>, if_none: &str) -> String {
    let text: String = lines.into_iter().map(|line| format!("  {line}\n")).collect();
    if text.is_empty() { format!("  {if_none}\n") } else { text }
}

fn describe(Standing { decision, rollout }: &Standing) -> String {
    let fate = match rollout {
        Some(rollout) => format!("{}, {}", rollout.phase.status(), rollout.reason),
        None => format!("{}, {}", decision.outcome, decision.reason()),
    };
    one_line(&format!("{} ({}): {fate}", decision.candidate.id, decision.candidate.changes_text()), 600)
}

fn directions(attempts: &[Standing], lead: Option<&Finding>) -> impl Iterator<Item = String> {
    let from_attempt = attempts.last().and_then(|Standing { decision, rollout }| match rollout {
        Some(rollout) => rollout
            .phase
            .has_failed()
            .then(|| "These parameters did not help, so look for the cause outside them.".to_owned()),
        None if decision.outcome == Outcome::Hold => {
            Some(format!("Read {0}, then `rrsi approve {0}` or `rrsi reject {0}`.", decision.candidate.id))
        }
        None => decision.objections().next().map(|verdict| match verdict.anchor.as_str() {
            "schema" => "If such a value is right, declare it or widen its range in task_config.yaml.".to_owned(),
            anchor => format!("Find a change that `{anchor}` allows, or review that anchor if it is too strict."),
        }),
    });
    from_attempt.into_iter().chain(lead.map(|finding| one_line(&finding.next_step, 400)))
}

/// A report with a gap is better than none.
fn rows_or_gap<Row: DeserializeOwned>(workspace: &mut Workspace, query: Query, gaps: &mut Vec<String>) -> Vec<Row> {
    let note = |error: &QueryError| gaps.push(format!("History could not be read: {}", one_line(&error.problem, 200)));
    workspace.rows(query).inspect_err(note).unwrap_or_default()
}
