//! The sessions of some logs, repeated under new ids for many agents, with their texts cut short.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rrsi_model::time::Time;
use serde_json::{Map, Value, json};

use crate::workload::{Fleet, Tenants};

pub const AGENTS: u64 = 100;
const GENERATED_STEPS: usize = 12_000;
/// Of an output, so many bytes are kept from each end, where errors are.
const KEPT_BYTES: usize = 60;
const FAULT: &str = "ConnectionError: the new gateway refused the connection";

/// Each as JSON that lacks its opening brace, and the labels that are filled in.
struct Step {
    as_logged: String,
    /// For a call of the commonest tool.
    failed: Option<String>,
}

pub struct Traffic {
    sessions: Vec<Vec<Step>>,
    pub tools: Vec<String>,
    pub commonest_tool: String,
    next_session: u64,
}

fn shorten(text: &mut Value) {
    if let Some(long) = text.as_str().filter(|text| text.len() > 2 * KEPT_BYTES) {
        let (head, tail) = (long.floor_char_boundary(KEPT_BYTES), long.ceil_char_boundary(long.len() - KEPT_BYTES));
        *text = format!("{}\n{}", &long[..head], &long[tail..]).into();
    }
}

fn tool_of(step: &Map<String, Value>) -> Option<&str> {
    step.get("tool_call")?["name"].as_str()
}

impl Traffic {
    /// With no logs, a generated one.
    pub fn read(logs: &[PathBuf]) -> Result<Self> {
        let mut lines = Vec::new();
        for log in logs {
            lines.extend(std::fs::read_to_string(log)?.lines().map(str::to_owned));
        }
        if logs.is_empty() {
            let mut fleet = Fleet::new(0, Tenants::Few);
            lines.extend((0..GENERATED_STEPS).map(|_| fleet.step(0)));
        }
        let mut sessions = BTreeMap::<String, Vec<Map<String, Value>>>::new();
        let mut calls = BTreeMap::<String, usize>::new();
        for line in lines {
            let mut step: Map<String, Value> = serde_json::from_str(&line)?;
            let id = step.remove("session_id").context("a step has no session_id")?.to_string();
            step.retain(|name, _| !["agent", "timestamp", "config_version"].contains(&name.as_str()));
            step.values_mut().for_each(|value| match value {
                Value::Object(call) => call.values_mut().for_each(shorten),
                text => shorten(text),
            });
            tool_of(&step).into_iter().for_each(|tool| *calls.entry(tool.to_owned()).or_default() += 1);
            sessions.entry(id).or_default().push(step);
        }
        let tools = calls.keys().cloned().collect();
        let (commonest_tool, _) = calls.into_iter().max_by_key(|(_, calls)| *calls).context("no step calls a tool")?;
        let prepare = |step: Map<String, Value>| {
            let is_affected = tool_of(&step) == Some(&commonest_tool);
            let mut step = Value::Object(step);
            let as_logged = step.to_string().split_off(1);
            step["tool_call"] = json!({"name": commonest_tool, "output": FAULT});
            Step { as_logged, failed: is_affected.then(|| step.to_string().split_off(1)) }
        };
        let mut sessions = Vec::from_iter(sessions.into_values().map(|steps| steps.into_iter().map(prepare).collect()));
        sessions.shuffle(&mut StdRng::seed_from_u64(0));
        Ok(Self { sessions, tools, commonest_tool, next_session: 0 })
    }

    /// The agent and the id of the session that [`Self::write_next`] writes. In time, each agent runs every session.
    pub fn upcoming(&self) -> (u64, String) {
        let (round, place) =
            (self.next_session / self.sessions.len() as u64, self.next_session % self.sessions.len() as u64);
        ((round + place) % AGENTS, format!("run-{}", self.next_session))
    }

    /// Returns the number of its records. With `is_faulty`, every other call of the commonest tool fails.
    pub fn write_next(
        &mut self,
        at: Time,
        version: Option<&str>,
        is_faulty: bool,
        log: &mut impl Write,
    ) -> Result<u64> {
        let (agent, id) = self.upcoming();
        let version = version.map(|version| format!(r#""config_version":"{version}","#)).unwrap_or_default();
        let labels = format!(r#"{{"session_id":"{id}","agent":"agent-{agent}","timestamp":"{at}",{version}"#);
        let steps = &self.sessions[self.next_session as usize % self.sessions.len()];
        for (place, step) in (self.next_session..).zip(steps) {
            let rest = step.failed.as_ref().filter(|_| is_faulty && place % 2 == 0).unwrap_or(&step.as_logged);
            writeln!(log, "{labels}{rest}")?;
        }
        self.next_session += 1;
        Ok(steps.len() as u64)
    }
}
