//! Evaluations, and the log records that carry them or a whole record.

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::logs::v1::LogRecord;
use rrsi_model::Label;
use rrsi_model::trace::{Content, Labels, PackedTexts, SpanId, TraceId, Work};
use serde_json::json;

use super::Reader;
use super::attributes::{Attributes, Meaning, label, number, text, to_json};
use super::reader::{span_id, trace_id};
use crate::decode::DecodeError;

pub const EVALUATION_EVENT: &str = "gen_ai.evaluation.result";

pub struct Evaluation {
    name: Option<Label>,
    value: Value,
    nanos: u64,
    labels: Labels,
}

impl Evaluation {
    /// `None` for one that has only a label.
    pub fn of_event(event: &Attributes, nanos: u64) -> Option<Self> {
        let value = event.get(Meaning::Score)?.clone();
        Some(Self { name: event.label(Meaning::Evaluation), value, nanos, labels: event.labels() })
    }

    pub fn of_span(span: &Attributes, nanos: u64) -> Vec<Self> {
        if span.evaluations.is_empty() {
            return Vec::from_iter(Self::of_event(span, nanos));
        }
        let with_ending =
            |ending| span.evaluations.iter().filter_map(move |(key, value)| Some((key.strip_suffix(ending)?, value)));
        let names = foldhash::HashMap::from_iter(with_ending(".evaluation.name"));
        let listed = with_ending(".evaluation.score").map(|(number, value)| Self {
            name: names.get(number).copied().and_then(label),
            value: value.clone(),
            nanos,
            labels: Labels::default(),
        });
        listed.chain(Self::of_event(span, nanos)).collect()
    }
}

fn is_record(body: &str) -> bool {
    let Ok(serde_json::Value::Object(fields)) = serde_json::from_str(body) else { return false };
    fields.contains_key("session_id") && (fields.contains_key("step_id") || fields.contains_key("eval_score"))
}

impl Reader<'_> {
    /// One that `otlp.scores` does not name is left out.
    pub(super) fn add_score(
        &mut self,
        trace: TraceId,
        about: SpanId,
        evaluation: Evaluation,
    ) -> Result<(), DecodeError> {
        let Evaluation { name, value, nanos, labels } = evaluation;
        let Some(range) = self.settings.range_of(name.as_deref()) else { return Ok(()) };
        let score = number(&value).and_then(|number| range.share(number)).ok_or_else(|| DecodeError::Invalid {
            field: "gen_ai.evaluation.score.value",
            expected: "within its range, which is 0 to 1 unless otlp.scores in harness_config.yaml declares another",
            found: format!("{:.60} for `{:.60}`", to_json(&value).to_string(), name.as_deref().unwrap_or("*")),
        })?;
        if nanos == 0 {
            return Err(DecodeError::Missing("timeUnixNano"));
        }
        let identity = json!([about.0, name, number(&value), labels.session]).to_string();
        let texts = PackedTexts::of([None, None, None, None, Some(&json!({"evaluation": name}).to_string())]);
        let labels = self.share(labels);
        let content = Content { eval_score: Some(score), texts, ..Content::default() };
        let work = self.new_work(trace, identity.as_bytes(), nanos, content);
        self.spans.work.push(Work { parent: about, labels, ..work }.into());
        Ok(())
    }

    pub(super) fn read_log(&mut self, log: LogRecord) -> Result<(), DecodeError> {
        let attributes = Attributes::sort(log.attributes, self.settings);
        if log.event_name != EVALUATION_EVENT && attributes.word(Meaning::EventName) != Some(EVALUATION_EVENT) {
            let body = log.body.and_then(|body| body.value).map(text);
            if let Some(record) = body.filter(|body| body.contains("session_id") && is_record(body)) {
                let arrival = self.next_arrival();
                self.reading.records.push((arrival, record));
            }
            return Ok(());
        }
        let nanos = if log.time_unix_nano > 0 { log.time_unix_nano } else { log.observed_time_unix_nano };
        let Some(evaluation) = Evaluation::of_event(&attributes, nanos) else { return Ok(()) };
        let trace = trace_id(&log.trace_id);
        if trace.is_none() && !self.has_session(&evaluation.labels) {
            return Err(DecodeError::Missing("gen_ai.conversation.id"));
        }
        self.add_score(trace.unwrap_or_default(), span_id(&log.span_id), evaluation)
    }
}
