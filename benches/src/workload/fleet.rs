//! A seeded, busy fleet: steps of about 800 bytes, from sessions that overlap in time.
//! Outputs are a mix of JSON rows, JSON objects and lines of text, and one in twenty fails.

use chrono::{DateTime, SecondsFormat};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

const OPEN_SESSIONS: usize = 500;
const VOCABULARY: usize = 4000;
/// Words are drawn from a list in which each is repeated by its frequency.
const DRAWS: usize = 1 << 16;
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

#[derive(Clone, Copy)]
pub enum Tenants {
    /// Fifty, of which a few have most sessions.
    Few,
    /// This many, all as busy, which is the worst case for the ledger.
    Even(usize),
}

struct Session {
    /// The members that all its steps have, as JSON.
    labels: String,
    steps_done: u32,
    length: u32,
}

pub struct Fleet {
    random: SmallRng,
    tenants: Tenants,
    words: Vec<String>,
    draws: Vec<u16>,
    sessions: Vec<Session>,
}

/// A number below `limit`, where each is about as frequent as one over its rank.
fn skewed(limit: usize, random: &mut SmallRng) -> usize {
    (limit as f64 + 1.0).powf(random.random()) as usize - 1
}

impl Fleet {
    /// All fleets have the same words.
    pub fn new(seed: u64, tenants: Tenants) -> Self {
        let random = &mut SmallRng::seed_from_u64(0);
        let word = |_| (0..random.random_range(2..10)).map(|_| random.random_range('a'..='t')).collect();
        let words = (0..VOCABULARY).map(word).collect();
        let draws = (0..DRAWS).map(|_| skewed(VOCABULARY, random) as u16).collect();
        let mut fleet = Self { random: SmallRng::seed_from_u64(seed + 1), tenants, words, draws, sessions: Vec::new() };
        fleet.sessions = (0..OPEN_SESSIONS).map(|_| fleet.session()).collect();
        fleet
    }

    fn text(&mut self, words: usize) -> String {
        let mut text = String::with_capacity(10 * words);
        for _ in 0..words {
            text.extend([&self.words[usize::from(self.draws[self.random.random_range(0..DRAWS)])], " "]);
        }
        text.pop();
        text
    }

    fn session(&mut self) -> Session {
        let random = &mut self.random;
        let id = random.random::<u64>();
        let agent = random.random_range(0..8);
        let capability = ["planning", "lookup", "writing", "coding"][random.random_range(0..4)];
        let model = ["mini", "standard", "pro"][random.random_range(0..3)];
        let tenant = match self.tenants {
            Tenants::Few => skewed(50, random),
            Tenants::Even(count) => random.random_range(0..count),
        };
        let labels = format!(
            r#""session_id":"run-{id:016x}","agent":"agent-{agent}","capability":"{capability}","tenant":"tenant-{tenant}","model":"{model}""#
        );
        Session { labels, steps_done: 0, length: random.random_range(2..14) }
    }

    /// As JSON, at this time.
    pub fn step(&mut self, micros: i64) -> String {
        let input = self.text(9);
        let output = self.output();
        let random = &mut self.random;
        let place = random.random_range(0..OPEN_SESSIONS);
        let (tool, typical_ms) = TOOLS[random.random_range(0..TOOLS.len())];
        let spread: f64 = (0..4).map(|_| random.random_range(-0.7..0.7)).sum();
        let duration_ms = (typical_ms * spread.exp() * 1000.0).round() / 1000.0;
        let moment =
            DateTime::from_timestamp_micros(micros).unwrap_or_default().to_rfc3339_opts(SecondsFormat::Millis, true);
        let [input_tokens, output_tokens, nanos] =
            [300..12_000, 5..900, 500..40_000_000].map(|range| random.random_range::<u32, _>(range));
        let Session { labels, steps_done, length } = &mut self.sessions[place];
        *steps_done += 1;
        let call = format!(r#"{{"name":"{tool}","input":"{input}","output":"{output}","duration_ms":{duration_ms}}}"#);
        let usage = format!(r#""input_tokens":{input_tokens},"output_tokens":{output_tokens},"cost_usd":0.{nanos:09}"#);
        let step = format!(r#"{{{labels},"step_id":{steps_done},"timestamp":"{moment}","tool_call":{call},{usage}"#);
        if steps_done < length {
            return step + "}";
        }
        self.sessions[place] = self.session();
        let score = f64::from(self.random.random_range(55..=100)) / 100.0;
        format!(r#"{step},"final_output":"{}","eval_score":{score}}}"#, self.text(35))
    }

    /// Escaped for a JSON string.
    fn output(&mut self) -> String {
        let number = self.random.random_range(1..100_000);
        let size = 1 + skewed(14, &mut self.random);
        match self.random.random_range(0..100) {
            0 => format!("TimeoutError: no answer to request {number}"),
            1 => format!("Error: 503 Service Unavailable from shard {number}"),
            2 => format!(
                r#"Traceback (most recent call last):\n  File \"run.py\", line {number}\nValueError: no such unit"#
            ),
            3 => format!(r#"{{\"error\":{{\"message\":\"order {number} is locked\"}}}}"#),
            4 => String::new(),
            5..35 => Vec::from_iter((0..size).map(|_| self.text(14))).join(r"\n"),
            35..50 => format!(r#"{{\"status\":\"ok\",\"total\":{number},\"items\":[{}]}}"#, self.rows(size)),
            _ => format!("[{}]", self.rows(size)),
        }
    }

    fn rows(&mut self, count: usize) -> String {
        let mut row =
            || format!(r#"{{\"key\":{},\"title\":\"{}\"}}"#, self.random.random_range(0..10_000_000), self.text(10));
        Vec::from_iter((0..count).map(|_| row())).join(",")
    }
}
