//! Everything is sent on a fixed schedule and timed from when it was due, so a stall counts for all that it delays.

use std::io::{BufRead, BufReader};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::server::Server;
use crate::workload::PARTS;

pub const BATCH_EVERY: Duration = Duration::from_millis(5);
const REQUEST_EVERY: Duration = Duration::from_millis(10);
/// Not counted: a new server compiles its patterns and meets its labels.
const WARM_UP: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub struct Schedule {
    start: Instant,
    pub length: Duration,
}

impl Schedule {
    pub fn counting(seconds: u32) -> Self {
        Self { start: Instant::now() + Duration::from_secs(1), length: WARM_UP + Duration::from_secs(seconds.into()) }
    }

    fn times(self, every: Duration) -> impl Iterator<Item = Instant> {
        (0..).map(move |number| self.start + every * number).take_while(move |due| *due < self.start + self.length)
    }

    /// Yields each time when it has come.
    pub fn keep(self, every: Duration) -> impl Iterator<Item = Instant> {
        self.times(every).inspect(|due| std::thread::sleep(due.saturating_duration_since(Instant::now())))
    }

    fn milliseconds_since(self, due: Instant) -> Option<f64> {
        (due >= self.start + WARM_UP).then(|| due.elapsed().as_secs_f64() * 1000.0)
    }

    /// Until each batch's probe shows in the events of this view.
    pub fn time_probes(self, server: &Server, view: &str) -> Result<Vec<f64>> {
        let events = server.agent.get(format!("{}/v1/events?streams={view}", server.url));
        let events = events.config().timeout_global(Some(3 * self.length)).build().call()?;
        let dues = Vec::from_iter(self.times(BATCH_EVERY));
        let mut seen = [0; PARTS as usize];
        let mut times = Vec::new();
        let mut lines = BufReader::new(events.into_body().into_reader()).lines();
        while seen.iter().sum::<usize>() < dues.len() {
            let line = lines.next().context("some probes never showed")??;
            if let Some(row) = line.strip_prefix("data: ").filter(|row| row.contains("probe") && row.contains("24h")) {
                let row: Value = serde_json::from_str(row)?;
                let partition: usize = row["tool"].as_str().context("no tool")?.parse()?;
                let count = row["steps"].as_u64().context("no count")? as usize;
                ensure!(count * seen.len() + partition < dues.len() + seen.len(), "a probe was counted twice");
                let new = std::mem::replace(&mut seen[partition], count)..count;
                times.extend(new.filter_map(|nth| self.milliseconds_since(dues[nth * seen.len() + partition])));
            }
        }
        Ok(times)
    }

    pub fn time_requests(self, server: &Server, path: &str, body: &str) -> Result<Vec<f64>> {
        let post = |due| server.post(path, body).map(|_| self.milliseconds_since(due)).transpose();
        self.keep(REQUEST_EVERY).filter_map(post).collect()
    }
}
