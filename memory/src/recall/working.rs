//! A session so far, in as many tokens as there are: the newest steps in full, earlier ones in a word.

use std::time::Duration;

use rrsi_model::record::{DEFAULT_LABEL, FailureClass};
use rrsi_model::text::one_line;
use rrsi_model::time::{DAY, Time};
use serde::Deserialize;

use super::{Recall, RecallBudget};

pub const WORKING_MEMORY: Duration = DAY;
const TEXT_CHARACTERS: usize = 240;
/// Enough for the line that counts what was left out.
const RESERVED_TOKENS: u32 = 10;

#[derive(Clone, Debug, Deserialize)]
pub struct WorkingStep {
    pub step_id: i64,
    pub ts: Time,
    pub agent: String,
    pub tenant: Option<String>,
    pub task: Option<String>,
    pub tool: Option<String>,
    pub input: Option<String>,
    pub output: Option<String>,
    pub final_output: Option<String>,
    pub failure_class: FailureClass,
}

/// Oldest first, and never empty.
pub struct WorkingMemory(Vec<WorkingStep>);

impl WorkingMemory {
    /// `None` unless the session is this agent's and this tenant's alone, and has steps of the last 24 hours.
    pub fn of(mut steps: Vec<WorkingStep>, request: &Recall, now: Time) -> Option<Self> {
        let is_only = |mut named: Vec<&str>, asked: Option<&str>| {
            named.dedup();
            named == asked.as_slice()
        };
        let agents = steps.iter().map(|step| step.agent.as_str()).filter(|agent| *agent != DEFAULT_LABEL);
        let is_theirs = is_only(agents.collect(), Some(request.agent.as_str()).filter(|agent| *agent != DEFAULT_LABEL))
            && is_only(steps.iter().filter_map(|step| step.tenant.as_deref()).collect(), request.tenant.as_deref());
        steps.retain(|step| step.ts >= now - WORKING_MEMORY);
        (is_theirs && !steps.is_empty()).then_some(Self(steps))
    }

    pub fn condensed(&self, tokens: u32) -> String {
        let mut left = tokens.saturating_sub(RESERVED_TOKENS);
        let mut fitted = |line: String, kept_free: u32| {
            left = left.checked_sub(RecallBudget::tokens_of(&line) + kept_free)? + kept_free;
            Some(line)
        };
        let task = self.0.iter().rev().find_map(|step| step.task.as_ref());
        let goal = task.and_then(|task| fitted(format!("Goal: {}\n", one_line(task, TEXT_CHARACTERS)), 0));

        let mut lines = Vec::new();
        let in_brief: u32 = self.0.iter().map(|step| RecallBudget::tokens_of(&step.line(false))).sum();
        let mut is_full = true;
        for step in self.0.iter().rev() {
            let full = is_full.then(|| fitted(step.line(true), in_brief.min(tokens / 4))).flatten();
            is_full = full.is_some();
            let Some(line) = full.or_else(|| fitted(step.line(false), 0)) else { break };
            lines.push(line);
        }
        let earlier = self.0.len() - lines.len();
        lines.extend((earlier > 0 && tokens >= RESERVED_TOKENS).then(|| format!("({earlier} earlier steps)\n")));
        goal.into_iter().chain(lines.into_iter().rev()).collect()
    }
}

impl WorkingStep {
    fn line(&self, is_full: bool) -> String {
        let what = one_line(self.tool.as_deref().unwrap_or("answer"), 60);
        let how = if self.failure_class.is_failed_call() { " failed" } else { "" };
        let texts = [&self.input, &self.output, &self.final_output].into_iter().flatten().filter(|_| is_full);
        let texts = Vec::from_iter(texts.map(|text| one_line(text, TEXT_CHARACTERS))).join(" → ");
        format!("{}. {what}{how}{}{texts}\n", self.step_id, if texts.is_empty() { "" } else { ": " })
    }
}
