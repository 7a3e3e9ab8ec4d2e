//! A seeded fleet whose answers are known by construction, and a naive recomputation of every
//! view from them. It shares no code with the product.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

/// The last hours of September 2026, so that a log can cross a day and a month.
pub const END_MS: i64 = 1_790_812_800_000 + 20 * 60_000;
pub const DAY_MS: i64 = 86_400_000;
pub const PRICES: &str = "
models:
  mid: [{from: 2026-01-01, input: 3, output: 15}, {from: 2026-09-30, input: 2, output: 10}]
";

#[derive(Clone, Debug)]
pub struct Step {
    pub session: String,
    pub step_id: i64,
    pub ts_ms: i64,
    pub agent: &'static str,
    pub tool: Option<&'static str>,
    pub model: &'static str,
    pub class: &'static str,
    pub duration_ms: Option<f64>,
    pub score: Option<f64>,
    pub tokens: (i64, i64),
    pub reported_nanos: Option<i64>,
}

#[derive(Default)]
pub struct Fleet {
    pub steps: Vec<Step>,
    /// Session, time and score.
    pub scores: Vec<(String, i64, f64)>,
    /// Each distinct record once, in order of time.
    pub lines: Vec<String>,
    /// Without it, the clock is at the newest step.
    pub wall_clock_ms: Option<i64>,
}

/// Steps, the count of each class but OK, and the sorted durations.
pub type Health = (i64, [i64; 5], Vec<f64>);
pub const CLASSES: [&str; 5] = ["TIMEOUT", "TOOL_ERROR", "EMPTY_OUTPUT", "SCORE_LOW", "SLOW"];
/// Steps, nano-dollars, and unpriced steps.
pub type Spend = (i64, Option<i64>, i64);

impl Fleet {
    pub fn new(seed: u64, sessions: usize) -> Self {
        Self::ending_at(END_MS, seed, sessions)
    }

    /// No session begins after `end_ms`, and none lasts a minute.
    pub fn ending_at(end_ms: i64, seed: u64, sessions: usize) -> Self {
        let (mut random, mut fleet, mut timed) = (StdRng::seed_from_u64(seed), Self::default(), Vec::new());
        for number in 0..sessions {
            let (session, agent) = (format!("s{number}"), *["shop", "desk"].choose(&mut random).unwrap());
            let age_ms = *[90_000, 600_000, 7_200_000, 3 * DAY_MS, 20 * DAY_MS].choose(&mut random).unwrap();
            let mut ts_ms = end_ms - random.random_range(0..age_ms);
            for step_id in 1..=random.random_range(1..5) {
                ts_ms += random.random_range(0..9000);
                let (step, line) = Self::step(&mut random, &session, step_id, ts_ms, agent);
                fleet.steps.push(step);
                timed.push((ts_ms, line));
            }
            for _ in 0..random.random_range(-3..3) {
                ts_ms += random.random_range(1..DAY_MS);
                let score = f64::from(random.random_range(0..=100)) / 100.0;
                timed
                    .push((ts_ms, json!({"session_id": session, "timestamp": ts_ms, "eval_score": score}).to_string()));
                fleet.scores.push((session.clone(), ts_ms, score));
            }
        }
        timed.sort();
        Self { lines: timed.into_iter().map(|(_, line)| line).collect(), ..fleet }
    }

    fn step(random: &mut StdRng, session: &str, step_id: i64, ts_ms: i64, agent: &'static str) -> (Step, String) {
        let tool = *[None, Some("query"), Some("mail")].choose(random).unwrap();
        let outputs = [
            ("Error: timed out", "TIMEOUT"),
            ("Error: no", "TOOL_ERROR"),
            ("", "EMPTY_OUTPUT"),
            ("a", "OK"),
            ("b", "OK"),
        ];
        let (output, class) = *outputs.choose(random).filter(|_| tool.is_some()).unwrap_or(&("", "OK"));
        let duration_ms =
            (tool.is_some() && random.random_bool(0.9)).then(|| 10f64.powf(random.random_range(-2.0..4.5)));
        let score = random.random_bool(0.4).then(|| f64::from(random.random_range(0..=100)) / 100.0);
        let class = match class {
            "OK" if score.is_some_and(|score| score < 0.6) => "SCORE_LOW",
            "OK" if duration_ms > Some(5000.0) => "SLOW",
            class => class,
        };
        let model = *["mid", "unknown"].choose(random).unwrap();
        let tokens = (random.random_range(0..2) * random.random_range(0..9000), random.random_range(0..2) * 70);
        let reported_nanos = random.random_bool(0.5).then(|| random.random_range(0..90_000_000));
        let line = json!({
            "session_id": session, "step_id": step_id, "timestamp": ts_ms, "agent": agent, "model": model,
            "tool_call": tool.map(|name| json!({"name": name, "output": output, "duration_ms": duration_ms})),
            "eval_score": score, "input_tokens": tokens.0, "output_tokens": tokens.1,
            "cost_usd": reported_nanos.map(|nanos| format!("0.{nanos:09}")),
        });
        let session = session.to_owned();
        (
            Step { session, step_id, ts_ms, agent, tool, model, class, duration_ms, score, tokens, reported_nanos },
            line.to_string(),
        )
    }

    pub fn clock_ms(&self) -> i64 {
        self.wall_clock_ms.or(self.steps.iter().map(|step| step.ts_ms).max()).unwrap()
    }

    /// Whether a time is in the window that is `length` seconds long and moves by `stride`.
    fn window(&self, length: i64, stride: i64) -> impl Fn(i64) -> bool {
        let until = (self.clock_ms() / (stride * 1000) + 1) * stride * 1000;
        move |ts_ms| (until - length * 1000..until).contains(&ts_ms)
    }

    /// By agent, tool and period.
    pub fn health(&self) -> BTreeMap<[String; 3], Health> {
        let mut rows: BTreeMap<_, Health> = BTreeMap::new();
        for (period, length, stride) in [("1m", 60, 10), ("5m", 300, 30), ("1h", 3600, 600), ("24h", 86_400, 3600)] {
            let holds = self.window(length, stride);
            for step in self.steps.iter().filter(|step| holds(step.ts_ms)) {
                let Some(tool) = step.tool else { continue };
                let row = rows.entry([step.agent, tool, period].map(String::from)).or_default();
                row.0 += 1;
                row.1.iter_mut().zip(CLASSES).for_each(|(count, class)| *count += i64::from(class == step.class));
                row.2.extend(step.duration_ms);
            }
        }
        rows.values_mut().for_each(|row| row.2.sort_by(f64::total_cmp));
        rows
    }

    /// By day since 1970, agent, model and tool.
    pub fn ledger(&self) -> BTreeMap<(i64, String, String, Option<String>), Spend> {
        let mut rows: BTreeMap<_, Spend> = BTreeMap::new();
        for step in &self.steps {
            let day = step.ts_ms / DAY_MS;
            let (input, output) = if day >= END_MS / DAY_MS - 1 { (2000, 10_000) } else { (3000, 15_000) };
            let has_tokens = step.tokens != (0, 0);
            let priced = (has_tokens && step.model == "mid").then_some(step.tokens.0 * input + step.tokens.1 * output);
            let row = rows.entry((day, step.agent.into(), step.model.into(), step.tool.map(String::from))).or_default();
            row.0 += 1;
            match step.reported_nanos.or(priced) {
                Some(nanos) => *row.1.get_or_insert(0) += nanos,
                None => row.2 += i64::from(has_tokens),
            }
        }
        rows
    }

    /// By session: its agent, the time of its last step, and its score.
    pub fn sessions(&self) -> BTreeMap<&str, (&str, i64, Option<f64>)> {
        let mut rows = BTreeMap::new();
        for steps in self.steps.chunk_by(|a, b| a.session == b.session) {
            let of_records = self.scores.iter().filter(|score| score.0 == steps[0].session).max_by_key(|score| score.1);
            let of_steps = steps.iter().filter(|step| step.score.is_some()).max_by_key(|step| step.step_id);
            let score = of_records.map(|score| score.2).or(of_steps.and_then(|step| step.score));
            rows.insert(steps[0].session.as_str(), (steps[0].agent, steps.last().unwrap().ts_ms, score));
        }
        rows
    }

    /// By agent: the baseline of its first week, and the count and mean of the last 24 hours.
    /// The scores have no trend, so no later week raises a baseline.
    pub fn drift(&self) -> BTreeMap<String, (Option<f64>, i64, Option<f64>)> {
        let mut rows = BTreeMap::new();
        for agent in ["shop", "desk"] {
            let sessions = self.sessions().into_values().filter(|session| session.0 == agent);
            let mut scored: Vec<_> = sessions.filter_map(|(_, ended, score)| Some((ended, score?))).collect();
            scored.sort_by_key(|(ended, _)| *ended);
            let mean = |keep: &dyn Fn(i64) -> bool| {
                let kept: Vec<_> = scored.iter().filter(|(ended, _)| keep(*ended)).map(|(_, score)| *score).collect();
                (kept.len() as i64, (!kept.is_empty()).then(|| kept.iter().sum::<f64>() / kept.len() as f64))
            };
            let last_day = scored.get(99).map(|hundredth| (hundredth.0 / DAY_MS).max(scored[0].0 / DAY_MS + 6));
            let baseline = last_day.and_then(|last_day| mean(&|ended| ended / DAY_MS <= last_day).1);
            let (count, recent) = mean(&self.window(86_400, 3600));
            rows.insert(agent.to_owned(), (baseline, count, recent));
        }
        rows
    }

    /// Checks rows with the columns of `tool_health`.
    pub fn check_health(&self, rows: &Value) {
        let text = |row: &Value, column: &str| row[column].as_str().unwrap().to_owned();
        let key = |row: &Value| ["agent", "tool", "period"].map(|column| text(row, column));
        let got: BTreeMap<_, _> = rows.as_array().unwrap().iter().map(|row| (key(row), row)).collect();
        let want = self.health();
        assert_eq!(Vec::from_iter(got.keys()), Vec::from_iter(want.keys()));
        for (row, (steps, classes, durations)) in got.into_values().zip(want.into_values()) {
            let counts =
                ["timeouts", "tool_errors", "empty_outputs", "low_scores", "slow"].map(|column| row[column].as_i64());
            assert_eq!((row["steps"].as_i64(), counts), (Some(steps), classes.map(Some)), "{row}");
            for percent in [50, 95, 99] {
                let exact = (durations.len() * percent).div_ceil(100).checked_sub(1).map(|rank| durations[rank]);
                let tolerance = exact.map_or(0.0, |exact| (0.01 * exact).max(0.001));
                assert!(
                    is_near(row[format!("p{percent}_ms")].as_f64(), exact, tolerance),
                    "P{percent} is {exact:?}: {row}"
                );
            }
        }
    }

    /// Checks rows with the columns of `drift`.
    pub fn check_drift(&self, rows: &Value) {
        let want = self.drift();
        assert_eq!(rows.as_array().unwrap().len(), want.len());
        for row in rows.as_array().unwrap() {
            let (baseline, sessions, recent) = want[row["agent"].as_str().unwrap()];
            let status = if baseline.is_some() { "stable" } else { "learning" };
            assert_eq!((&row["sessions"], &row["status"]), (&json!(sessions), &json!(status)), "{row}");
            assert!(is_near(row["baseline"].as_f64(), baseline, 1e-9), "the baseline is {baseline:?}: {row}");
            assert!(is_near(row["recent"].as_f64(), recent, 1e-9), "the recent mean is {recent:?}: {row}");
        }
    }
}

fn is_near(got: Option<f64>, want: Option<f64>, tolerance: f64) -> bool {
    got.zip(want).map_or(got == want, |(got, want)| (got - want).abs() <= tolerance)
}
