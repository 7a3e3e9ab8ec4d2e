//! `rrsi serve` on loopback: the time of `/v1/check` under 1,000 rules, and the CPU that it idles at.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use crate::config_of;
use crate::measure::{tree_cpu_seconds, tree_kib};
use crate::server::Server;

const RULES: usize = 1000;
const REQUESTS: usize = 20_000;
const ANSWER_CHARACTERS: usize = 1000;
const MAX_CHECK_MS: f64 = 1.0;
/// Long enough for the rounds of control that follow the last step.
const WIND_DOWN: Duration = Duration::from_secs(70);
const IDLE: Duration = Duration::from_mins(2);
const MAX_IDLE_SHARE: f64 = 0.02;
pub const TASKS: &str =
    "agents: {support: {tools: {query: {parameters: {timeout_ms: {type: integer, default: 5000}}}}}}";

/// Rules and answers draw on the same words, so that many phrases nearly match.
pub struct Language {
    words: Vec<String>,
    space: &'static str,
    full_stop: &'static str,
}

impl Language {
    fn both(random: &mut StdRng) -> [Self; 2] {
        let mut words = |letters: std::ops::Range<char>, length: std::ops::Range<usize>| {
            let mut word =
                || (0..random.random_range(length.clone())).map(|_| random.random_range(letters.clone())).collect();
            (0..2000).map(|_| word()).collect()
        };
        let latin = words('a'..'{', 2..9);
        let han = words('一'..'嘀', 1..3);
        [Self { words: latin, space: " ", full_stop: ". " }, Self { words: han, space: "", full_stop: "。" }]
    }

    fn phrase(&self, words: usize, random: &mut StdRng) -> String {
        Vec::from_iter(self.words.choose_multiple(random, words).map(String::as_str)).join(self.space)
    }

    /// Three phrases and an exception each; every fifth has a regular expression too.
    fn rule(&self, number: usize, random: &mut StdRng) -> Value {
        let [first, second, third, unless] = [2, 3, 3, 1].map(|words| self.phrase(words, random));
        let pattern = format!(r"{}.{{0,12}}\d+%", self.phrase(1, random));
        let patterns = Vec::from_iter(number.is_multiple_of(5).then_some(pattern));
        json!({"name": format!("rule-{number}"), "match": [first, second, third], "patterns": patterns, "unless": [unless], "reply": "No."})
    }

    /// Every fifth sentence has a percentage, which the regular expressions look for.
    pub fn answer(&self, random: &mut StdRng) -> String {
        let sentences =
            (0..).map(|number| self.phrase(14, random) + if number % 5 == 0 { " 12%" } else { "" } + self.full_stop);
        sentences.flat_map(|sentence| Vec::from_iter(sentence.chars())).take(ANSWER_CHARACTERS).collect()
    }
}

pub fn write_rules(count: usize, config: &Path, random: &mut StdRng) -> Result<([Language; 2], Vec<Value>)> {
    let languages = Language::both(random);
    let rules: Vec<_> = (0..count).map(|number| languages[number % 2].rule(number, random)).collect();
    std::fs::write(config.join("regularization.yaml"), json!({"boundary": {"rules": rules}}).to_string())?;
    Ok((languages, rules))
}

pub fn run() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut random = StdRng::seed_from_u64(1);
    let (languages, rules) = write_rules(RULES, &config_of(folder.path())?, &mut random)?;
    std::fs::write(config_of(folder.path())?.join("task_config.yaml"), TASKS)?;
    let step = |number| json!({"session_id": number, "step_id": 1, "agent": "support", "tool_call": {"name": "query", "duration_ms": 9}});
    std::fs::write(
        folder.path().join("app.log"),
        String::from_iter((0..10_000).map(|number| format!("{}\n", step(number)))),
    )?;
    let server = Server::start(folder.path(), "app.log")?;

    let suggestion = json!({
        "agent": "support", "target_module": "query", "parameters": {"timeout_ms": 8000},
        "trigger": "t", "expected_gain": "g", "risk": "r", "verification": "timeout_rate",
    });
    server.post("/v1/suggestions", &suggestion.to_string())?;
    std::thread::sleep(WIND_DOWN);
    let id = server.process.id().to_string();
    let began = Instant::now();
    let cpu_before = tree_cpu_seconds(&id);
    std::thread::sleep(IDLE);
    let idle_share = (tree_cpu_seconds(&id) - cpu_before) / began.elapsed().as_secs_f64();
    println!(
        "idle, with a followed file and a running rollout: {:.2}% of a core (target 2%), {} MiB",
        100.0 * idle_share,
        tree_kib(&id) >> 10
    );

    let mut times = [(); 3].map(|()| Vec::new());
    let mut blocked = 0;
    for number in 0..REQUESTS {
        let (flag, milliseconds) = server
            .post("/ofrep/v1/evaluate/flags/support", &json!({"context": {"targetingKey": number}}).to_string())?;
        ensure!(flag["reason"] == "SPLIT", "the rollout was not running");
        times[0].push(milliseconds);
        for (index, language) in languages.iter().enumerate() {
            let forbidden =
                Some(&rules[number / 10 * 2 % RULES + index]["match"][1]).filter(|_| number.is_multiple_of(10));
            let text = language.answer(&mut random) + "! " + forbidden.and_then(Value::as_str).unwrap_or_default();
            let (answer, milliseconds) =
                server.post("/v1/check", &json!({"agent": "support", "text": text}).to_string())?;
            blocked += usize::from(answer["allowed"] == false);
            times[index + 1].push(milliseconds);
        }
    }
    ensure!(blocked >= 2 * REQUESTS / 11, "only {blocked} answers were blocked");
    println!(
        "{REQUESTS} requests each, one at a time; {RULES} rules; answers of {ANSWER_CHARACTERS} characters, {blocked} blocked"
    );
    let mut slowest = 0.0f64;
    for (name, mut times) in ["config (no rules)", "check, Latin", "check, Chinese"].into_iter().zip(times) {
        times.sort_by(f64::total_cmp);
        let median = times[REQUESTS / 2];
        let p99 = times[REQUESTS * 99 / 100];
        println!("{name:20} P50 {median:.3} ms   P99 {p99:.3} ms");
        slowest = slowest.max(p99);
    }
    ensure!(idle_share < MAX_IDLE_SHARE && slowest < MAX_CHECK_MS, "a target was missed");
    Ok(())
}
