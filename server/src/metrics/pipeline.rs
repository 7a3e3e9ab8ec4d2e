//! The metrics of rrsi's own reading.

use rrsi_model::time::Time;
use rrsi_operators::live::Live;
use rrsi_sources::Source;
use rrsi_store::catalog::figures::Figures;

use super::page::Page;
use crate::server::{Part, Server};

pub fn records(page: &mut Page, live: &Live, server: &Server) {
    let mut tallies = live.committed.lock().tallies.clone();
    (0..=server.driver.sources.len()).for_each(|origin| _ = tallies.entry(origin).or_default());
    let records = page.counter("records", "Records that were committed, by what became of them.");
    for (origin, tally) in &tallies {
        let results = [
            ("accepted", tally.accepted),
            ("duplicate", tally.duplicates),
            ("rejected", tally.rejected),
            ("skipped", tally.skipped),
        ];
        for (result, count) in results {
            records.add(&[("source", &server.name_of_origin(*origin)), ("result", result)], count as f64);
        }
    }
    let rejections = page.counter("rejections", "Rejected records, by cause.");
    for (cause, summary) in tallies.values().flat_map(|tally| &tally.rejections) {
        rejections.add(&[("cause", cause)], summary.count as f64);
    }
}

pub fn health(page: &mut Page, server: &Server, is_store_unreadable: bool) {
    let status = server.driver.source_status();
    let problems = server.all_problems();
    page.gauge("build_info", "1, with the version.").add(&[("version", env!("CARGO_PKG_VERSION"))], 1.0);
    page.gauge("processes", "The processes that share the dataflow.").add(&[], server.driver.processes() as f64);
    page.gauge("catching_up", "1 while a source is behind or intake is paused.").add(&[], status.is_behind.into());
    let lag = page.gauge(
        "consumer_lag_messages",
        "Messages of a topic that were unread at the last look, at most five seconds ago.",
    );
    status.lags.iter().for_each(|(topic, messages)| lag.add(&[("source", topic)], *messages as f64));
    let restarts = page.counter("control_restarts", "Restarts of a process or a loop of control.");
    server.restarts.lock().iter().for_each(|(name, count)| restarts.add(&[("name", name)], *count as f64));
    let problem = page.gauge("problem", "1 while /healthz lists a problem of this part or source.");
    let parts = Part::ALL.iter().map(Part::to_string).chain(server.driver.sources.iter().map(Source::to_string));
    for part in std::collections::BTreeSet::from_iter(parts) {
        let is_wrong = problems.contains_key(&part) || is_store_unreadable && part == Part::Store.name();
        problem.add(&[("part", &part)], is_wrong.into());
    }
}

pub fn commits(page: &mut Page, figures: &Figures, now: Time) {
    let age = figures.last_commit_at.map(|time| now.since(time).as_secs_f64());
    page.gauge("commit_age_seconds", "The time since records were last committed, or 0 if none has been.")
        .add(&[], age.unwrap_or(0.0));
    page.gauge("waiting_spans", "Spans that are stored, and wait for the rest of their trace.")
        .add(&[], figures.waiting_spans as f64);
    page.counter("gaps", "Gaps in history that a person has accepted.").add(&[], figures.gaps as f64);
}
