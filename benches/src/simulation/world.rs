//! A support agent with three tools, and what can go wrong with it. It knows its config, and
//! nothing of rrsi.

use rand::Rng;
use rand::rngs::StdRng;
use rrsi_config::{AGENT_MODULE, ConfigVersion};
use serde_json::{Value, json};

use super::log_normal;

pub const TASKS: &str = include_str!("task_config.yaml");
const TOOLS: [&str; 3] = ["search", "sql_query", "send_email"];

#[derive(Clone, Copy)]
pub enum Trouble {
    /// This share of calls need this long.
    Slow { share: f64, from_ms: f64, to_ms: f64 },
    /// Every call takes this many times as long.
    Sluggish(f64),
    /// This share of first attempts fail. A retry fails as often, or more while the cause lasts.
    Fails { share: f64, output: &'static str, lasts_ms: f64 },
    /// Likewise, but the share grows with the load, to which the fleet's retries add.
    Overloaded,
    /// This share of answers need this many tokens.
    LongAnswers { share: f64, tokens: f64 },
}

pub struct Fault {
    pub name: &'static str,
    pub is_fixable: bool,
    pub troubles: &'static [(&'static str, Trouble)],
    /// The share of tasks that the medium and the large model solve.
    pub skills: [f64; 2],
    pub traffic: u32,
    pub has_scores: bool,
}

pub const HEALTHY: Fault =
    Fault { name: "none", is_fixable: true, troubles: &[], skills: [0.9, 0.92], traffic: 1, has_scores: true };
const UNFIXABLE: Fault = Fault { is_fixable: false, ..HEALTHY };

pub const fn fails(share: f64, output: &'static str, lasts_ms: f64) -> Trouble {
    Trouble::Fails { share, output, lasts_ms }
}

const SLOW: Trouble = Trouble::Slow { share: 0.25, from_ms: 5500.0, to_ms: 7000.0 };
const FLAKY: Trouble = fails(0.15, "ConnectionError: connection reset by peer", 0.0);

#[rustfmt::skip]
pub const FAULTS: [Fault; 19] = [
    Fault { name: "a slow tool", troubles: &[("sql_query", SLOW)], ..HEALTHY },
    Fault { name: "a very slow tool", troubles: &[("sql_query", Trouble::Slow { share: 0.2, from_ms: 8000.0, to_ms: 10_500.0 })], ..HEALTHY },
    Fault { name: "every call four times slower", troubles: &[("search", Trouble::Sluggish(4.0))], ..HEALTHY },
    Fault { name: "rate limits", troubles: &[("search", fails(0.2, "Error: 429 Too Many Requests", 500.0))], ..HEALTHY },
    Fault { name: "a flaky connection", troubles: &[("sql_query", FLAKY)], ..HEALTHY },
    Fault { name: "deadlocks", troubles: &[("sql_query", fails(0.35, "ERROR: deadlock detected", 20.0))], ..HEALTHY },
    Fault { name: "bursts of bad gateways", troubles: &[("search", fails(0.12, "Error: 502 Bad Gateway", 150.0))], ..HEALTHY },
    Fault { name: "empty replies", troubles: &[("search", fails(0.15, "", 0.0))], ..HEALTHY },
    Fault { name: "a worse model", skills: [0.62, 0.92], ..HEALTHY },
    Fault { name: "a traffic flood", troubles: &[("sql_query", Trouble::Overloaded)], traffic: 4, ..HEALTHY },
    Fault { name: "slow and flaky at once", troubles: &[("sql_query", SLOW), ("search", FLAKY)], ..HEALTHY },
    Fault { name: "the model is rate-limited", troubles: &[(AGENT_MODULE, fails(0.2, "429 rate limit reached", 400.0))], ..HEALTHY },
    Fault { name: "model errors, with no scores", troubles: &[(AGENT_MODULE, fails(0.15, "500 the server had an error", 0.0))], has_scores: false, ..HEALTHY },
    Fault { name: "cut answers, with no scores", troubles: &[(AGENT_MODULE, Trouble::LongAnswers { share: 0.25, tokens: 900.0 })], has_scores: false, ..HEALTHY },
    Fault { name: "an expired model key", troubles: &[(AGENT_MODULE, fails(0.3, "401 invalid API key", f64::INFINITY))], ..UNFIXABLE },
    Fault { name: "an expired credential", troubles: &[("search", fails(0.3, "Error: 401 Unauthorized", f64::INFINITY))], ..UNFIXABLE },
    Fault { name: "calls that hang for ever", troubles: &[("sql_query", Trouble::Slow { share: 0.2, from_ms: 1e8, to_ms: 1e9 })], ..UNFIXABLE },
    Fault { name: "flaky, but unsafe to retry", troubles: &[("send_email", FLAKY)], ..UNFIXABLE },
    Fault { name: "every model worse", skills: [0.62, 0.63], ..UNFIXABLE },
];

pub struct Session {
    pub steps: Vec<Value>,
    pub is_solved: bool,
}

impl Fault {
    /// `promoted` is what most of the fleet runs.
    pub fn session(&self, config: &ConfigVersion, promoted: &ConfigVersion, random: &mut StdRng) -> Session {
        let mut session = Session { steps: Vec::new(), is_solved: true };
        for (step_id, tool) in (1..).zip(TOOLS) {
            let attempts = self.call(tool, config, promoted, random);
            session.is_solved &= attempts.last().is_some_and(|(output, _)| *output == "[1]");
            let step = |(output, ms): (&str, f64)| json!({"step_id": step_id, "tool_call": {"name": tool, "output": output, "duration_ms": ms}});
            session.steps.extend(attempts.into_iter().map(step));
        }
        let model = config.value("agent", "model");
        let (skill, usd) =
            if model.is_some_and(|model| model == "large") { (self.skills[1], 0.016) } else { (self.skills[0], 0.01) };
        // Each attempt at the model has a step number of its own, as a span has.
        for (step_id, (output, ms)) in (4..).zip(self.call(AGENT_MODULE, config, promoted, random)) {
            let is_cut = self.troubles.iter().any(|(_, trouble)| {
                let max_tokens = config.value(AGENT_MODULE, "max_tokens").and_then(Value::as_f64);
                matches!(trouble, Trouble::LongAnswers { share, tokens } if max_tokens < Some(*tokens) && random.random_bool(*share))
            });
            let (call, cost_usd) = match output {
                "[1]" => (
                    json!({"duration_ms": ms, "finish_reason": if is_cut { "length" } else { "stop" }}),
                    usd * log_normal(0.5, random),
                ),
                error => (json!({"duration_ms": ms, "error": error}), 0.0),
            };
            session.steps.push(json!({"step_id": step_id, "model": model, "model_call": call, "cost_usd": cost_usd}));
        }
        let last = session.steps.last_mut().expect("the model was called");
        session.is_solved &= last["model_call"]["finish_reason"] == "stop" && random.random_bool(skill);
        last["eval_score"] = self.has_scores.then_some(u8::from(session.is_solved)).into();
        session
    }

    /// The output and the duration of each attempt. A timeout is not retried.
    fn call(
        &self,
        tool: &str,
        config: &ConfigVersion,
        promoted: &ConfigVersion,
        random: &mut StdRng,
    ) -> Vec<(&'static str, f64)> {
        let setting =
            |config: &ConfigVersion, name| config.value(tool, name).and_then(Value::as_f64).unwrap_or_default();
        let [retries, delay_ms] = ["max_retries", "retry_delay_ms"].map(|name| setting(config, name));
        let limit_ms = config.timeout_ms(tool).unwrap_or(f64::MAX);
        let mut needed_ms = 800.0 * log_normal(0.5, random);
        let trouble = self.troubles.iter().find(|(troubled, _)| *troubled == tool).map(|(_, trouble)| *trouble);
        let (share, output, lasts_ms) = match trouble {
            Some(Trouble::Fails { share, output, lasts_ms }) => (share, output, lasts_ms),
            Some(Trouble::Overloaded) => {
                (0.18 + 0.03 * setting(promoted, "max_retries"), "Error: 503 server overloaded", 400.0)
            }
            _ => (0.0, "", 0.0),
        };
        match trouble {
            Some(Trouble::Slow { share, from_ms, to_ms }) if random.random_bool(share) => {
                needed_ms = random.random_range(from_ms..to_ms)
            }
            Some(Trouble::Sluggish(factor)) => needed_ms *= factor,
            _ => {}
        }

        let mut attempts = Vec::new();
        let mut chance = share;
        while random.random_bool(chance) {
            attempts.push((output, random.random_range(20.0..80.0)));
            if attempts.len() as f64 > retries {
                return attempts;
            }
            chance = share + (1.0 - share) * (-delay_ms / lasts_ms).exp();
        }
        let waited_ms = delay_ms * attempts.len() as f64;
        attempts.push(if needed_ms > limit_ms {
            ("Error: timed out", limit_ms)
        } else {
            ("[1]", (needed_ms + waited_ms).min(limit_ms))
        });
        attempts
    }
}
