//! Gives each step its failure class, each error its line and signature, and each answer the
//! boundary rule that it breaks.

mod json;
pub(crate) mod lines;
mod model_call;
mod signature;
mod text;
mod tool;

use std::borrow::Cow;

use foldhash::HashMap;
use regex::Regex;
use rrsi_config::{ClassSettings, Config, ConfigVersion, Pattern, Scope, TIMEOUT_MS, ToolConfig};
use rrsi_model::record::{ErrorKind, Facts, FailureClass, Record, StepKind, Texts};

use self::tool::Call;
use crate::boundary::Boundary;

pub use self::model_call::is_truncation;
pub use self::signature::FAILED_TESTS;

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
    non_production: Regex,
    transient: Regex,
    agents: HashMap<String, HashMap<String, ToolRules>>,
}

#[derive(Clone, Debug, Default)]
struct ToolRules {
    declared: ToolConfig,
    /// The time limit in each known config version.
    limits_ms: HashMap<String, Limit>,
    declared_limit_ms: Option<f64>,
}

/// `None` is no limit.
#[derive(Clone, Debug)]
struct Limit {
    usual_ms: Option<f64>,
    /// The last that covers a step wins.
    scoped_ms: Vec<(Scope, f64)>,
}

impl Limit {
    fn of(version: &ConfigVersion, tool: &str) -> Self {
        let of_tool = version.overrides.iter().filter(|scoped| scoped.module == tool && scoped.parameter == TIMEOUT_MS);
        let scoped_ms = of_tool.filter_map(|scoped| Some((scoped.scope.clone(), scoped.value.as_f64()?))).collect();
        Self { usual_ms: version.timeout_ms(tool), scoped_ms }
    }

    #[inline]
    fn for_step(&self, text: &Texts<'_>) -> Option<f64> {
        let scoped = self.scoped_ms.iter().rfind(|(scope, _)| scope.covers(text.tenant, Some(text.capability)));
        scoped.map(|(_, limit)| *limit).or(self.usual_ms)
    }
}

/// Whether trying again could help. `pattern` is asked only if the kind of error does not tell.
#[inline]
pub fn is_transient(kind: Option<ErrorKind>, error_line: Option<&str>, pattern: &Regex) -> bool {
    match kind.filter(|kind| *kind != ErrorKind::Other) {
        Some(kind) => kind.is_transient(),
        None => error_line.is_some_and(|line| pattern.is_match(line)),
    }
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
                rules.limits_ms.insert(version.version.clone(), Limit::of(version, tool));
            }
        }
        Self {
            boundary: Boundary::new(&config.regularization.boundary),
            settings: config.harness.classes,
            non_production: config.harness.non_production_pattern.0.clone(),
            transient: config.harness.reflector.transient_pattern.0.clone(),
            agents,
        }
    }

    pub fn classify(&self, record: &mut Record<'_>) {
        let Record { text, facts, .. } = record;
        let (of_call, failure) = match facts.kind {
            StepKind::Model => classify_model_call(text, facts),
            _ => self.classify_tool_call(text, facts),
        };
        facts.errored = failure.is_some();
        facts.failure_class = match of_call {
            FailureClass::Ok if facts.eval_score.is_some_and(|score| score < self.settings.low_score.0) => {
                FailureClass::ScoreLow
            }
            FailureClass::Ok if facts.duration_ms > Some(self.settings.slow_ms.0) => FailureClass::Slow,
            class => class,
        };
        if let Some(Failure { line, .. }) = failure.filter(|failure| !failure.line.is_empty()) {
            let line = line[..line.floor_char_boundary(MAX_ERROR_LINE_BYTES)].to_owned();
            text.error_signature = Some(signature::mask(&line));
            text.error_line = Some(line);
        }
        facts.transient = is_transient(facts.error_kind, text.error_line.as_deref(), &self.transient);
        facts.non_production = text.environment.is_some_and(|name| self.non_production.is_match(name));
        let broken = text.final_output.as_deref().and_then(|answer| self.boundary.broken_rule(text.agent, answer));
        text.boundary_rule = broken.map(|rule| rule.name.clone());
    }

    /// Also for the span of an agent, which can fail as a tool does.
    #[inline]
    fn classify_tool_call<'t>(&self, text: &'t Texts<'_>, facts: &Facts) -> (FailureClass, Option<Failure<'t>>) {
        let rules = text.tool.and_then(|tool| self.agents.get(text.agent)?.get(tool));
        let output = text.output.as_deref();
        let call = Call { tool: text.tool.unwrap_or_default(), input: text.input.as_deref() };
        let limit_ms = rules.and_then(|rules| {
            let of_version = text.config_version.and_then(|version| rules.limits_ms.get(version));
            of_version.map_or(rules.declared_limit_ms, |limit| limit.for_step(text))
        });
        let failure = match (facts.is_error, output) {
            (Some(true), _) => Some(explain(output.unwrap_or_default(), rules)),
            (None, Some(output)) => recognize(output, rules, call),
            _ => None,
        };
        let blank_is_fine = || {
            facts.is_error == Some(false) || rules.is_some_and(|rules| rules.declared.empty_ok) || call.runs_programs()
        };
        let class = match &failure {
            Some(failure) if failure.timed_out || (limit_ms.is_some() && facts.duration_ms >= limit_ms) => {
                FailureClass::Timeout
            }
            Some(_) => FailureClass::ToolError,
            None if limit_ms.is_some() && facts.duration_ms > limit_ms => FailureClass::Timeout,
            None if output.is_some_and(|text| text.trim_start().is_empty()) && !blank_is_fine() => {
                FailureClass::EmptyOutput
            }
            None => FailureClass::Ok,
        };
        (class, failure)
    }
}

/// The output of a model call is its error, so no text has to be recognised as one. It sets the `error_kind`.
fn classify_model_call<'t>(text: &'t Texts<'_>, facts: &mut Facts) -> (FailureClass, Option<Failure<'t>>) {
    let error = text.output.as_deref();
    if facts.is_error.unwrap_or(error.is_some()) {
        let (error, failure) = (error.unwrap_or_default(), explain(error.unwrap_or_default(), None));
        // As in `APITimeoutError`, which is all that some spans say.
        if failure.timed_out
            || failure.line.split(':').next().is_some_and(|name| name.to_ascii_lowercase().contains("timeout"))
        {
            return (FailureClass::Timeout, Some(failure));
        }
        facts.error_kind = Some(model_call::error_kind(error));
        return (FailureClass::ModelError, Some(failure));
    }
    let Some(reason) = text.finish_reason else { return (FailureClass::Ok, None) };
    facts.error_kind = model_call::error_in_finish(reason);
    match facts.error_kind {
        Some(_) => (FailureClass::ModelError, Some(Failure::new(format!("the answer ended with {reason}")))),
        None if is_truncation(reason) => (FailureClass::Truncated, None),
        None => (FailureClass::Ok, None),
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
        json::JsonEvidence::Failed(failure) => Some(failure),
        json::JsonEvidence::Data => None,
        json::JsonEvidence::NotJson => text::examine(output, call),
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
