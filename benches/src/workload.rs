//! A seeded hour of a busy fleet: steps of about 800 bytes, from sessions that overlap in time.
//! Outputs are a mix of JSON rows, JSON objects and lines of text, and one in twenty fails.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::Result;
use chrono::{DateTime, SecondsFormat};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

const START_MICROS: i64 = 1_788_000_000_000_000;
const HOUR_MICROS: i64 = 3_600_000_000;
const OPEN_SESSIONS: usize = 500;
const VOCABULARY: usize = 4000;
/// With the typical duration of each, in milliseconds.
const TOOLS: [(&str, f64); 10] = [
    ("warehouse_query", 1100.0),
    ("catalog_lookup", 45.0),
    ("shell", 1500.0),
    ("open_ticket", 300.0),
    ("geocode", 90.0),
    ("translate", 650.0),
    ("render_report", 2000.0),
    ("convert_units", 0.8),
    ("crm_update", 220.0),
    ("docs_search", 400.0),
];

struct Session {
    labels: Value,
    steps_done: u32,
    length: u32,
}

struct Fleet {
    random: StdRng,
    words: Vec<String>,
}

/// The files share the steps evenly, in order of time.
pub fn write(paths: &[PathBuf], steps: u64) -> Result<()> {
    let mut fleet = Fleet::new();
    let mut sessions: Vec<_> = (0..OPEN_SESSIONS).map(|_| fleet.session()).collect();
    let first_of = |file: usize| steps * file as u64 / paths.len() as u64;
    for (file, path) in paths.iter().enumerate() {
        let mut log = BufWriter::new(File::create(path)?);
        for number in first_of(file)..first_of(file + 1) {
            let session = &mut sessions[fleet.random.random_range(0..OPEN_SESSIONS)];
            let micros = START_MICROS + (HOUR_MICROS as f64 * number as f64 / steps as f64) as i64;
            serde_json::to_writer(&mut log, &fleet.step(session, micros))?;
            log.write_all(b"\n")?;
            if session.steps_done == session.length {
                *session = fleet.session();
            }
        }
        // Or its write-back would compete with the first round.
        log.into_inner()?.sync_all()?;
    }
    Ok(())
}

impl Fleet {
    fn new() -> Self {
        let mut random = StdRng::seed_from_u64(7);
        let word = |_| (0..random.random_range(2..10)).map(|_| random.random_range('a'..='t')).collect();
        Self { words: (0..VOCABULARY).map(word).collect(), random }
    }

    /// A number below `limit`, where each is about as frequent as one over its rank.
    fn skewed(&mut self, limit: usize) -> usize {
        (limit as f64 + 1.0).powf(self.random.random()) as usize - 1
    }

    fn text(&mut self, words: usize) -> String {
        let ranks: Vec<_> = (0..words).map(|_| self.skewed(VOCABULARY)).collect();
        ranks.into_iter().map(|rank| self.words[rank].as_str()).collect::<Vec<_>>().join(" ")
    }

    fn session(&mut self) -> Session {
        let labels = json!({
            "session_id": format!("run-{:016x}", self.random.random::<u64>()),
            "agent": format!("agent-{}", self.random.random_range(0..8)),
            "capability": (["planning", "lookup", "writing", "coding"][self.random.random_range(0..4)]),
            "tenant": format!("tenant-{}", self.skewed(50)),
            "model": (["mini", "standard", "pro"][self.random.random_range(0..3)]),
        });
        Session { labels, steps_done: 0, length: self.random.random_range(2..14) }
    }

    fn step(&mut self, session: &mut Session, micros: i64) -> Value {
        session.steps_done += 1;
        let (tool, typical_ms) = TOOLS[self.random.random_range(0..TOOLS.len())];
        let spread: f64 = (0..4).map(|_| self.random.random_range(-0.7..0.7)).sum();
        let duration_ms = (typical_ms * spread.exp() * 1000.0).round() / 1000.0;
        let moment = DateTime::from_timestamp_micros(micros).unwrap_or_default();
        let mut step = session.labels.clone();
        step["step_id"] = session.steps_done.into();
        step["timestamp"] = moment.to_rfc3339_opts(SecondsFormat::Millis, true).into();
        step["tool_call"] =
            json!({"name": tool, "input": self.text(9), "output": self.output(), "duration_ms": duration_ms});
        step["input_tokens"] = self.random.random_range(300..12_000).into();
        step["output_tokens"] = self.random.random_range(5..900).into();
        step["cost_usd"] = (f64::from(self.random.random_range(500..40_000_000)) / 1e9).into();
        if session.steps_done == session.length {
            step["final_output"] = self.text(35).into();
            step["eval_score"] = (f64::from(self.random.random_range(55..=100)) / 100.0).into();
        }
        step
    }

    fn output(&mut self) -> String {
        let (number, size) = (self.random.random_range(1..100_000), 1 + self.skewed(14));
        match self.random.random_range(0..100) {
            0 => format!("TimeoutError: no answer to request {number}"),
            1 => format!("Error: 503 Service Unavailable from shard {number}"),
            2 => format!(
                "Traceback (most recent call last):\n  File \"run.py\", line {number}\nValueError: no such unit"
            ),
            3 => json!({"error": {"message": format!("order {number} is locked")}}).to_string(),
            4 => String::new(),
            5..35 => (0..size).map(|_| self.text(14)).collect::<Vec<_>>().join("\n"),
            35..50 => json!({"status": "ok", "total": number, "items": self.rows(size)}).to_string(),
            _ => self.rows(size).to_string(),
        }
    }

    fn rows(&mut self, count: usize) -> Value {
        (0..count).map(|_| json!({"key": self.random.random_range(0..10_000_000), "title": self.text(10)})).collect()
    }
}
