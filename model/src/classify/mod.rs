//! Gives each step its failure class, each error its line and signature, and each answer the
//! boundary rule that it breaks.

mod json;
mod lines;
mod signature;
mod text;
mod tool;

use std::borrow::Cow;

use foldhash::HashMap;
use regex::Regex;

pub use self::signature::FAILED_TESTS;
use self::tool::Call;
use crate::boundary::Boundary;
use crate::config::{ClassSettings, Config, ConfigVersion, Pattern, ToolConfig};
use crate::record::{FailureClass, Record};

const MAX_ERROR_LINE_BYTES: usize = 300;

/// What an output says went wrong.
#[derive(Debug, PartialEq)]
struct Failure<'a> {
    line: Cow<'a, str>,
    timed_out: bool,
}

impl<'a> Failure<'a> {
    fn new(line: impl Into<Cow<'a, str>>) -> Self {
        let line = line.into();
        Self { timed_out: lines::says_timed_out(&line), line }
    }
}

#[derive(Clone, Debug)]
pub struct Classifier {
    pub boundary: Boundary,
    settings: ClassSettings,
    agents: HashMap<String, HashMap<String, ToolRules>>,
}

#[derive(Clone, Debug, Default)]
struct ToolRules {
    declared: ToolConfig,
    /// The time limit in each known config version, where `None` is no limit.
    limits_ms: HashMap<String, Option<f64>>,
    declared_limit_ms: Option<f64>,
}

impl Classifier {
    /// A step whose `config_version` is not among `versions` ran under the declared config.
    pub fn new(config: &Config, versions: &[ConfigVersion]) -> Self {
        let mut agents: HashMap<String, HashMap<String, ToolRules>> = HashMap::default();
        for (agent, declared) in &config.tasks.agents {
            let current = ConfigVersion::declared(agent, declared);
            let rules = |(tool, declared): (&String, &ToolConfig)| {
                let declared_limit_ms = current.timeout_ms(tool);
                (tool.clone(), ToolRules { declared: declared.clone(), declared_limit_ms, ..ToolRules::default() })
            };
            agents.insert(agent.clone(), declared.tools.iter().map(rules).collect());
        }
        for version in versions {
            for tool in version.values.keys() {
                agents.entry(version.agent.clone()).or_default().entry(tool.clone()).or_default();
            }
        }
        for version in versions {
            for (tool, rules) in agents.get_mut(&version.agent).into_iter().flatten() {
                rules.limits_ms.insert(version.version.clone(), version.timeout_ms(tool));
            }
        }
        Self { boundary: Boundary::new(&config.regularization.boundary), settings: config.harness.classes, agents }
    }

    pub fn classify(&self, record: &mut Record<'_>) {
        let Record { text, facts } = record;
        let tool = text.tool;
        let rules = tool.and_then(|tool| self.agents.get(text.agent)?.get(tool));
        let output = text.output.as_deref();
        let duration_exceeds = |limit: f64| facts.duration_ms.is_some_and(|duration| duration > limit);
        let limit_ms = rules.and_then(|rules| {
            let of_version = text.config_version.and_then(|version| rules.limits_ms.get(version));
            *of_version.unwrap_or(&rules.declared_limit_ms)
        });

        let failure = match (facts.is_error, output) {
            (Some(true), _) => Some(explain(output.unwrap_or_default(), rules)),
            (None, Some(output)) => {
                recognize(output, rules, Call { tool: tool.unwrap_or_default(), input: text.input.as_deref() })
            }
            _ => None,
        };
        let ran_to_limit = limit_ms.zip(facts.duration_ms).is_some_and(|(limit, duration)| duration >= limit);
        let blank_is_fine = facts.is_error == Some(false) || rules.is_some_and(|rules| rules.declared.empty_ok);
        let class = match &failure {
            Some(failure) if failure.timed_out || ran_to_limit => FailureClass::Timeout,
            Some(_) => FailureClass::ToolError,
            None if limit_ms.is_some_and(duration_exceeds) => FailureClass::Timeout,
            None if !blank_is_fine && output.is_some_and(|text| text.trim_start().is_empty()) => {
                FailureClass::EmptyOutput
            }
            None if facts.eval_score.is_some_and(|score| score < self.settings.low_score.0) => FailureClass::ScoreLow,
            None if duration_exceeds(self.settings.slow_ms.0) => FailureClass::Slow,
            None => FailureClass::Ok,
        };

        facts.errored = failure.is_some();
        facts.failure_class = class;
        if let Some(Failure { line, .. }) = failure.filter(|failure| !failure.line.is_empty()) {
            let line = line[..line.floor_char_boundary(MAX_ERROR_LINE_BYTES)].to_owned();
            text.error_signature = Some(signature::mask(&line));
            text.error_line = Some(line);
        }
        let broken = text.final_output.as_deref().and_then(|answer| self.boundary.broken_rule(text.agent, answer));
        text.boundary_rule = broken.map(|rule| rule.name.clone());
    }
}

/// Decides from the output alone whether the call failed. The user's patterns come first.
fn recognize<'a>(output: &'a str, rules: Option<&ToolRules>, call: Call<'_>) -> Option<Failure<'a>> {
    if let Some(ToolRules { declared, .. }) = rules {
        if declared.ok_patterns.iter().any(|Pattern(pattern)| pattern.is_match(output)) {
            return None;
        }
        if let Some(line) = declared.error_patterns.iter().find_map(|Pattern(pattern)| line_matching(pattern, output)) {
            return Some(Failure::new(line));
        }
    }
    examine(output, call, 0)
}

/// `depth` counts the JSON envelopes around this output.
fn examine<'a>(output: &'a str, call: Call<'_>, depth: usize) -> Option<Failure<'a>> {
    let output = output.trim_ascii();
    match json::examine(output, call, depth) {
        json::Reading::Failed(failure) => Some(failure),
        json::Reading::Data => None,
        json::Reading::NotJson => text::examine(output, call),
    }
}

/// Finds the error line of a call that is known to have failed.
fn explain<'a>(output: &'a str, rules: Option<&ToolRules>) -> Failure<'a> {
    let mut failure =
        recognize(output, rules, Call::default()).unwrap_or_else(|| Failure::new(text::opening_line(output)));
    failure.timed_out |= lines::says_timed_out(&text::closing_line(output));
    failure
}

fn line_matching<'a>(pattern: &Regex, output: &'a str) -> Option<&'a str> {
    let at = pattern.find(output)?.start();
    let line_start = output[..at].rfind('\n').map_or(0, |newline| newline + 1);
    Some(output[line_start..].trim_start().lines().next().unwrap_or_default().trim_end())
}

#[cfg(test)]
mod tests;
