//! Simulated support agents. Each session fetches its config and logs its steps over HTTP, as a
//! real one does; only what its tools and its model do is made up.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use rand::Rng;
use rrsi_model::time::Time;
use serde_json::{Value, json};

use super::api::Api;

pub const AGENT: &str = "support";
const SESSIONS_AT_ONCE: usize = 50;
const ROUND: Duration = Duration::from_millis(300);

#[derive(Default)]
pub struct World {
    pub is_database_slow: AtomicBool,
}

/// Until the server stops answering.
pub fn run(api: &Api, world: &World) -> Result<()> {
    let mut numbers = 1u64..;
    loop {
        let began = Instant::now();
        let mut records = String::new();
        for id in numbers.by_ref().take(SESSIONS_AT_ONCE).map(|number| format!("simulated-{number}")) {
            let body = json!({"context": {"targetingKey": id}}).to_string();
            let flag: Value = api.post(&format!("/ofrep/v1/evaluate/flags/{AGENT}"), &body)?;
            for (step_id, mut step) in (1..).zip(session(&flag["value"], world)) {
                step["session_id"] = id.as_str().into();
                step["step_id"] = Value::from(step_id);
                step["agent"] = AGENT.into();
                step["config_version"] = flag["variant"].clone();
                step["timestamp"] = json!(Time::now());
                records += &format!("{step}\n");
            }
        }
        api.post::<Value>("/v1/steps", &records)?;
        std::thread::sleep(ROUND.saturating_sub(began.elapsed()));
    }
}

fn session(config: &Value, world: &World) -> [Value; 3] {
    let mut random = rand::rng();
    let call = |tool: &str, output: &str, duration_ms: u64| json!({"tool_call": {"name": tool, "output": output, "duration_ms": duration_ms}});
    let is_slow = world.is_database_slow.load(Ordering::Relaxed) && random.random_bool(0.25);
    let needed_ms = if is_slow { random.random_range(5500..7000) } else { random.random_range(200..2000) };
    let limit_ms = config["sql_query"]["timeout_ms"].as_u64().unwrap_or(u64::MAX);
    let query = match needed_ms <= limit_ms {
        true => call("sql_query", r#"[{"order": 1042, "status": "shipped"}]"#, needed_ms),
        false => call("sql_query", &format!("Error: query timed out after {limit_ms} ms"), limit_ms),
    };
    let model = &config["agent"]["model"];
    let skill = if model == "small" { 0.62 } else { 0.92 };
    let is_solved = needed_ms <= limit_ms && random.random_bool(skill);
    let answer = json!({
        "model": model, "input_tokens": 500, "output_tokens": 40, "eval_score": u8::from(is_solved),
        "final_output": if is_solved { "Order 1042 has shipped." } else { "I could not find your order." },
    });
    let search = call("search_docs", "Orders ship within two days.", random.random_range(40..400));
    [json!({"task": "Where is my order?", "tool_call": search["tool_call"]}), query, answer]
}
