//! The text of an escalation, in two copies: one with logged text, and one fit to be mailed.

use std::time::Duration;

use rrsi_model::alert::{Alert, AlertKind, Escalation, one_line};
use rrsi_model::config::AGENT_MODULE;
use rrsi_model::decision::Outcome;
use rrsi_model::finding::Finding;
use rrsi_model::query::{QueryError, Snapshot, Sql, quoted};
use rrsi_model::record::{FailureClass, UNKNOWN_MODEL};
use rrsi_model::time::DAY;
use rrsi_store::journal::Standing;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::shown;
use crate::reflector::STANDINGS;
use crate::{Control, Result};

const PLACES: usize = 3;
const SAMPLES: usize = 5;
const ATTEMPTS: usize = 6;

pub struct Problem<'a> {
    pub agent: &'a str,
    pub module: &'a str,
    pub capability: Option<&'a str>,
    /// Whose calls keep failing.
    pub model: Option<&'a str>,
    pub action: Option<&'a str>,
    pub summary: String,
}

#[derive(Deserialize)]
struct Place {
    place: String,
    failures: i64,
}

#[derive(Deserialize)]
struct Sample {
    session_id: String,
    text: String,
}

impl Problem<'_> {
    fn is_of_calls(&self) -> bool {
        self.module != AGENT_MODULE || self.model.is_some()
    }

    /// The failures of the last 24 hours that it is about: what a sample shows, and `FROM` on.
    fn failures(&self, low_score: f64, snapshot: Snapshot) -> (&'static str, String) {
        let since = format!("'{}'", (snapshot.now - DAY).floor(Duration::from_secs(1)));
        let (agent, module) = (quoted(self.agent), quoted(self.module));
        if self.is_of_calls() {
            let of_model = |model| {
                format!("kind = 'model' AND coalesce(requested_model, model, '{UNKNOWN_MODEL}') = {}", quoted(model))
            };
            let callee = self.model.map_or_else(|| format!("tool = {module}"), of_model);
            let from = format!(
                "FROM steps WHERE agent = {agent} AND {callee} AND is_failed_call(failure_class) AND ts >= {since}"
            );
            return ("concat(failure_class, ': ' || error_line)", from);
        }
        let of_capability = self
            .capability
            .map(|name| format!(" AND coalesce(capability, 'default') = {}", quoted(name)))
            .unwrap_or_default();
        let from = format!(
            "FROM session_summaries WHERE coalesce(agent, 'default') = {agent} AND score < {low_score} AND ended_at >= {since}"
        );
        ("concat('scored ', show(score))", from + &of_capability)
    }
}

impl<S: Sql> Control<S> {
    /// A report with a gap is better than none.
    fn rows_or_gap<Row: DeserializeOwned>(
        &mut self,
        sql: &str,
        snapshot: Snapshot,
        gaps: &mut Vec<String>,
    ) -> Vec<Row> {
        let note =
            |error: &QueryError| gaps.push(format!("History could not be read: {}", one_line(&error.problem, 200)));
        self.sql.rows(sql, snapshot).inspect_err(note).unwrap_or_default()
    }

    pub(super) fn report(&mut self, problem: &Problem<'_>, snapshot: Snapshot) -> Result<Alert> {
        let Problem { agent, module, action, summary, .. } = problem;
        let (text, from) = problem.failures(self.config.harness.classes.low_score.0, snapshot);
        let (tenant, time) = if problem.is_of_calls() { ("', tenant ' || tenant", "ts") } else { ("NULL", "ended_at") };
        let place = format!("concat('capability ', coalesce(capability, 'default'), ', model ' || model, {tenant})");
        let places = format!(
            "SELECT {place} AS place, count(*) AS failures {from} GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {PLACES}"
        );
        let mut gaps = Vec::new();
        let places: Vec<Place> = self.rows_or_gap(&places, snapshot, &mut gaps);
        let samples = format!("SELECT session_id, {text} AS text {from} ORDER BY {time} DESC LIMIT {SAMPLES}");
        let samples: Vec<Sample> = self.rows_or_gap(&samples, snapshot, &mut gaps);
        let findings = format!(
            "SELECT * FROM findings WHERE agent = {} AND NOT non_production ORDER BY harm DESC, sessions DESC",
            quoted(agent)
        );
        let findings: Vec<Finding> = self.rows_or_gap(&findings, snapshot, &mut gaps);
        let no_failures = gaps.first().map_or("No such failure in the last 24 hours.", String::as_str);
        let mut attempts = self.catalog.standings(agent, module, STANDINGS)?;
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
                    list(
                        attempts.iter().map(describe),
                        "Nothing: no template applies, and nobody has proposed a change.",
                    ),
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
        let without_text = list(ids.chain([format!("To read them: SELECT * {}", one_line(&from, 1000))]), "");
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
