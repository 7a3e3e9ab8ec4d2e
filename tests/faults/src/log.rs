//! The records of a schedule, and what they must add up to.

use std::ops::Add;
use std::time::Duration;

use rand::Rng;
use rand::rngs::StdRng;
use rrsi_judge::rollout::Rollout;
use rrsi_model::intake::{Chunk, FileOffset, Framing, Position};
use rrsi_model::time::{DAY, Time};
use serde_json::json;

use crate::process::AGENT;

pub const KEY: &str = "file:log";
pub const PIECES: usize = 20;
const TRIAL_SESSIONS: u32 = 600;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub accepted: i64,
    pub duplicates: i64,
    pub rejected: i64,
    pub nanos: i64,
    pub past_retention: i64,
}

impl Add for Totals {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self {
            accepted: self.accepted + other.accepted,
            duplicates: self.duplicates + other.duplicates,
            rejected: self.rejected + other.rejected,
            nanos: self.nanos + other.nanos,
            past_retention: self.past_retention + other.past_retention,
        }
    }
}

#[derive(Clone, Default)]
pub struct Piece {
    lines: Vec<String>,
    pub totals: Totals,
}

impl Piece {
    fn push_step(&mut self, session: &str, time: Time, is_late: bool, version: &str, random: &mut StdRng) {
        let (nanos, output) =
            (random.random_range(990_000..1_010_000), if is_late { "Error: timed out" } else { "[1]" });
        // With recent scores, a rollout would need more sessions.
        let score = (time + 8 * DAY < Time::now()).then_some(0.9);
        let step = json!({
            "session_id": session, "step_id": self.totals.accepted, "agent": AGENT, "timestamp": time.0, "eval_score": score,
            "config_version": version, "cost_usd": format!("{nanos}e-9"),
            "tool_call": {"name": "query", "output": output, "duration_ms": 900},
        });
        self.lines.push(step.to_string());
        let past_retention = (time + 35 * DAY < Time::now()).into();
        self.totals = self.totals + Totals { accepted: 1, nanos, past_retention, ..Totals::default() };
    }

    /// Sessions of a running rollout, of which half time out unless they try the new config.
    pub fn of_trial(rollout: &Rollout, since: Time, random: &mut StdRng) -> Self {
        let mut piece = Self::default();
        for number in 1..=TRIAL_SESSIONS {
            let session = format!("trial-{number}");
            let tries = rollout.split().tries(&session);
            let version = if tries { &rollout.version } else { &rollout.base_version };
            piece.push_step(
                &session,
                since + number * Duration::from_secs(1),
                !tries && number % 2 == 0,
                version,
                random,
            );
        }
        piece
    }

    /// The piece with this number ends at the offset of one more.
    pub fn chunk(&self, number: Option<usize>) -> Chunk {
        let resume = number
            .map(|number| Position::of_file(KEY, FileOffset { lines: number as i64 + 1, ..FileOffset::default() }));
        let framing = Framing::Lines { first: 100 * number.unwrap_or(0) as i64, count: self.lines.len() };
        let chunk = Chunk::new(0, "log".into(), self.lines.join("\n").into_bytes(), framing, resume);
        Chunk { arrived: Time::now() + 3 * DAY, ..chunk }
    }
}

/// Each piece has steps of sessions that others have too, a bad record, and a resend of an earlier step.
pub fn pieces(random: &mut StdRng) -> Vec<Piece> {
    let (mut pieces, now) = (Vec::<Piece>::new(), Time::now());
    for number in 0..PIECES {
        let mut piece = Piece::default();
        for step in 0..8 {
            // Old enough for retention, for the warm tier and for the cold one. Only odd steps are resent.
            let days = match number {
                ..4 => [40, 10][step % 2],
                4..18 => [1, 0][step % 2],
                _ => 10,
            };
            let time = now - days * DAY - Duration::from_millis((10 * number + step) as u64);
            piece.push_step(&format!("{days}-{}", random.random_range(0..10)), time, step % 3 == 0, "v", random);
        }
        let resent = pieces.get(random.random_range(0..=number)).unwrap_or(&piece).lines[1].clone();
        piece.lines.extend([resent, format!("{{\"broken\": {number}}}")]);
        piece.totals = piece.totals + Totals { duplicates: 1, rejected: 1, ..Totals::default() };
        pieces.push(piece);
    }
    pieces
}
