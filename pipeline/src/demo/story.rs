//! What the demo does to its agents and proposes to rrsi. All that it prints about rrsi is read
//! back through the HTTP API.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rrsi_findings::Finding;
use rrsi_judge::rollout::{Comparison, Phase};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::agents::{AGENT, World};
use super::api::Api;
use crate::output::{count, duration, percent, print};

const POLL: Duration = Duration::from_millis(500);
const HEALTHY_FOR: Duration = Duration::from_secs(2);

/// How one suggestion ended.
#[derive(Serialize)]
pub struct Ending {
    id: String,
    parameters: Value,
    decision: String,
    rollout: Option<Progress>,
}

#[derive(Serialize, Deserialize)]
struct Progress {
    suggestion_id: String,
    status: String,
    phase: Phase,
    reason: String,
    control_sessions: u64,
    trial_sessions: u64,
    metrics: Vec<Comparison>,
}

pub struct Story<'a> {
    pub api: &'a Api,
    pub world: &'a World,
    pub is_told: bool,
    pub began: Instant,
}

impl Story<'_> {
    pub fn play(&self) -> Result<Vec<Ending>> {
        let mut decisions = self.api.events("decisions")?;
        let mut rollouts = self.api.events("rollouts")?;
        self.head(&format!(
            "The agents are simulated. They call a real rrsi at {}, and nothing on its side is scripted.",
            self.api.url
        ))?;
        std::thread::sleep(HEALTHY_FOR);
        self.show_health()?;

        self.head("1. The database turns slow: a quarter of the queries now need 5.5 to 7 s.")?;
        self.world.is_database_slow.store(true, Ordering::Relaxed);
        let finding: Finding = self.first_row("SELECT * FROM findings WHERE tool IS NOT NULL")?;
        self.say(&format!(
            "finding: {} in {AGENT}/{}, {} sessions: {}",
            finding.failure_class,
            finding.module(),
            finding.sessions,
            finding.example
        ))?;
        let fix = self.follow(&decisions.next().context("rrsi stopped")?, &mut rollouts)?;

        self.head("2. Someone proposes a cheaper model. Nobody knows that it solves fewer tasks.")?;
        let cheaper = self.propose("agent", "switch_model", json!({"model": "small"}), "cost")?;
        let cheaper = self.follow(&cheaper, &mut rollouts)?;

        self.head("3. Someone proposes to query as the database's admin.")?;
        let as_admin = self.propose("sql_query", "change_role", json!({"role": "admin"}), "error_rate")?;
        let as_admin = self.follow(&as_admin, &mut rollouts)?;

        self.head("4. Someone proposes a new sentence for the prompt, which a person must read.")?;
        let note = json!({"system_note": "Give the order number in every answer."});
        let note = self.follow(&self.propose("agent", "edit_prompt", note, "score")?, &mut rollouts)?;

        let flag: Value =
            self.api.post(&format!("/ofrep/v1/evaluate/flags/{AGENT}"), r#"{"context": {"targetingKey": "last"}}"#)?;
        self.head(&format!("Every new session now gets {}", flag["value"]))?;
        Ok(vec![fix, cheaper, as_admin, note])
    }

    fn show_health(&self) -> Result<()> {
        let query = "SELECT steps, timeouts, p95_ms FROM tool_health WHERE tool = 'sql_query' AND period = '5m'";
        let row: Value = self.first_row(query)?;
        let p95 = duration(row["p95_ms"].as_f64().unwrap_or_default());
        self.say(&format!("sql_query is healthy: {} calls, {} timeouts, P95 {p95}", row["steps"], row["timeouts"]))
    }

    fn first_row<Row: serde::de::DeserializeOwned>(&self, query: &str) -> Result<Row> {
        loop {
            match self.api.sql(query)?.into_iter().next() {
                Some(row) => return Ok(row),
                None => std::thread::sleep(POLL),
            }
        }
    }

    fn propose(&self, target: &str, action: &str, parameters: Value, verification: &str) -> Result<Value> {
        let suggestion = json!({
            "agent": AGENT, "target_module": target, "action": action, "parameters": parameters,
            "trigger": "a hunch", "expected_gain": format!("lower {verification}"), "risk": "none, surely",
            "verification": verification,
        });
        self.api.post("/v1/suggestions", &suggestion.to_string())
    }

    fn follow(&self, decided: &Value, rollouts: &mut impl Iterator<Item = Value>) -> Result<Ending> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let id = text(&decided["id"]);
        let decision = text(&decided["decision"]);
        self.say(&format!(
            "suggestion {id}, from {}: {} → {}",
            text(&decided["source"]),
            decided["old_values"],
            decided["parameters"]
        ))?;
        for verdict in decided["verdicts"].as_array().into_iter().flatten() {
            self.say(&format!(
                "  {:<11}{:<8}{}",
                text(&verdict["anchor"]),
                text(&verdict["outcome"]),
                text(&verdict["reason"])
            ))?;
        }
        self.say(&format!("decision: {}", decision.to_uppercase()))?;
        let goes_ahead = matches!(decision.as_str(), "approve" | "canary");
        let rollout = goes_ahead.then(|| self.watch(&id, rollouts)).transpose()?;
        Ok(Ending { id, parameters: decided["parameters"].clone(), decision, rollout })
    }

    fn watch(&self, id: &str, rollouts: &mut impl Iterator<Item = Value>) -> Result<Progress> {
        loop {
            let progress: Progress = serde_json::from_value(rollouts.next().context("rrsi stopped")?)?;
            let Progress { status, reason, trial_sessions, control_sessions, .. } = &progress;
            let trial = *trial_sessions;
            let all = trial_sessions + control_sessions;
            match progress.phase {
                _ if progress.suggestion_id != id => {}
                Phase::Waiting => {}
                phase if phase.is_running() && all == 0 => self.say(&format!("rollout: {reason}"))?,
                phase if phase.is_running() => self.say(&format!("  after {} sessions, {reason}", count(all)))?,
                _ => {
                    self.say(&format!("{}: {reason}", status.replace('_', " ").to_uppercase()))?;
                    self.say(&format!(
                        "  it was tried on {} sessions, {} of those judged",
                        count(trial),
                        percent(trial as f64 / all as f64)
                    ))?;
                    return Ok(progress);
                }
            }
        }
    }

    fn head(&self, text: &str) -> Result<()> {
        self.write(&format!("\n{text}\n"))
    }

    fn say(&self, text: &str) -> Result<()> {
        self.write(&format!("{:>5.0} s  {text}\n", self.began.elapsed().as_secs_f64()))
    }

    fn write(&self, text: &str) -> Result<()> {
        Ok(if self.is_told { print(text) } else { Ok(()) }?)
    }
}
