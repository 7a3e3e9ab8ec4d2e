//! The account that the dataflow gives of a source's records.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Survey;
use crate::time::{Time, TimeRange};

/// A record that could not be used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    pub ts: Time,
    pub source: String,
    /// A line number, or a Kafka offset.
    pub position: i64,
    /// The reason without its particulars, to count by.
    pub cause: String,
    pub reason: String,
    pub raw: String,
}

/// What became of the records of one source.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub accepted: u64,
    /// Rows beyond the one that each accepted record gives.
    pub extra_rows: u64,
    pub duplicates: u64,
    pub rejected: u64,
    /// The steps and scores in OTLP requests. Each is accepted or a duplicate once it has stopped waiting.
    pub spans: u64,
    /// Spans and log records that are no agent work.
    pub skipped: u64,
    /// Accepted, but counted at arrival because their timestamp lay in the future.
    pub future_timestamps: u64,
    /// From the oldest accepted step to just after the newest.
    pub steps_span: Option<TimeRange>,
    pub rejections: BTreeMap<String, RejectionSummary>,
    pub rejected_fields: Survey,
}

/// The rejections of one cause, with one of them as an example.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct RejectionSummary {
    pub count: u64,
    pub source: String,
    pub position: i64,
    pub reason: String,
}

impl Tally {
    #[inline]
    pub fn note_step(&mut self, ts: Time) {
        self.widen(TimeRange { since: ts, until: Time(ts.0 + 1) });
    }

    pub fn note_rejection(&mut self, rejection: &Rejection) {
        self.rejected += 1;
        let summary = RejectionSummary {
            count: 1,
            source: rejection.source.clone(),
            position: rejection.position,
            reason: rejection.reason.clone(),
        };
        self.add_rejections(&rejection.cause, &summary);
    }

    pub fn add(&mut self, other: &Self) {
        self.accepted += other.accepted;
        self.extra_rows += other.extra_rows;
        self.duplicates += other.duplicates;
        self.rejected += other.rejected;
        self.spans += other.spans;
        self.skipped += other.skipped;
        self.rejected_fields.add(&other.rejected_fields);
        self.future_timestamps += other.future_timestamps;
        if let Some(span) = other.steps_span {
            self.widen(span);
        }
        for (cause, summary) in &other.rejections {
            self.add_rejections(cause, summary);
        }
    }

    pub fn newest_step(&self) -> Option<Time> {
        self.steps_span.map(|span| Time(span.until.0 - 1))
    }

    fn widen(&mut self, other: TimeRange) {
        let span = self.steps_span.get_or_insert(other);
        *span = TimeRange { since: span.since.min(other.since), until: span.until.max(other.until) };
    }

    fn add_rejections(&mut self, cause: &str, new: &RejectionSummary) {
        let Some(known) = self.rejections.get_mut(cause) else {
            self.rejections.insert(cause.to_owned(), new.clone());
            return;
        };
        let count = known.count + new.count;
        if (&new.source, new.position) < (&known.source, known.position) {
            known.clone_from(new);
        }
        known.count = count;
    }
}
