//! A span, to its node and its step.

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::Span;
use rrsi_model::money::Nanos;
use rrsi_model::pane::calls::MAX_DURATION_MS;
use rrsi_model::record::{Field, Tokens};
use rrsi_model::time::Time;
use rrsi_model::trace::{Content, Node, PackedTexts, Role, SpanId, SpanUsage, Work};
use xxhash_rust::xxh3::xxh3_64;

use super::Reader;
use super::attributes::{Attributes, Meaning, to_json};
use super::failure::{Ending, ending};
use super::messages::{finish_reason, last_text, tool_message};
use super::reader::{span_id, trace_id};
use super::scores::{EVALUATION_EVENT, Evaluation};
use crate::decode::{DecodeError, MAX_TOKENS, TOKENS_EXPECTED, include_cached};

fn role(span: &Attributes) -> Role {
    let of_operation = span.word(Meaning::Operation).and_then(|operation| match operation {
        "execute_tool" | "retrieval" => Some(Role::Tool),
        "chat" | "text_completion" | "generate_content" | "embeddings" => Some(Role::Model),
        "invoke_agent" => Some(Role::Agent),
        "create_agent" | "invoke_workflow" => Some(Role::Other),
        _ => None,
    });
    let of_kind = || match &*span.word(Meaning::SpanKind)?.to_ascii_uppercase() {
        "TOOL" | "RETRIEVER" => Some(Role::Tool),
        "LLM" | "EMBEDDING" => Some(Role::Model),
        "AGENT" => Some(Role::Agent),
        _ => Some(Role::Other),
    };
    let has = |meaning| span.get(meaning).is_some();
    of_operation.or_else(of_kind).unwrap_or_else(|| match has(Meaning::Model) && has(Meaning::InputTokens) {
        true => Role::Model,
        false if has(Meaning::Tool) => Role::Tool,
        false => Role::Other,
    })
}

fn usage(span: &Attributes) -> Result<SpanUsage, DecodeError> {
    let is_count = |count: &f64| (0.0..=MAX_TOKENS as f64).contains(count) && count.fract() == 0.0;
    let count = |meaning| span.number(meaning, TOKENS_EXPECTED, |count| is_count(&count).then_some(count as u32));
    let mut tokens = Tokens {
        input: count(Meaning::InputTokens)?,
        cache_read: count(Meaning::CacheReadTokens)?,
        cache_write: count(Meaning::CacheWriteTokens)?,
        output: count(Meaning::OutputTokens)?,
    };
    include_cached(&mut tokens);
    let reported_nanos = span.number(Meaning::Cost, "an amount of dollars from 0 to 1e6", |dollars| {
        Nanos::from_dollars(dollars)
            .filter(|cost| (Nanos(0)..=Nanos::MAX_AMOUNT).contains(cost))
            .map(|cost| cost.0 as i64)
    })?;
    Ok(SpanUsage { tokens, reported_nanos })
}

fn content(role: Role, name: &str, span: &mut Attributes, ending: Ending, extra: &str) -> Content {
    let mut content = Content { model: span.label(Meaning::Model), fields: span.fields(false), ..Content::default() };
    let [mut input, mut output, mut task, mut final_output] = [const { None }; _];
    if role == Role::Tool {
        let of_name = Some(name.strip_prefix("execute_tool ").unwrap_or(name)).filter(|name| !name.is_empty());
        content.tool = span.label(Meaning::Tool).or_else(|| Some(of_name.unwrap_or("unnamed").into()));
        input = span.take_text(Meaning::Input);
        output = span.take_text(Meaning::Output);
        if let Some((returned, is_error)) = output.as_deref().and_then(tool_message) {
            output = Some(returned);
            content.is_error = is_error.then_some(true);
        }
    } else if role == Role::Agent {
        let mut text =
            |own, messages, role| span.take_text(own).or_else(|| last_text(&span.take_text(messages)?, role));
        task = text(Meaning::Input, Meaning::InputMessages, "user");
        final_output = text(Meaning::Output, Meaning::OutputMessages, "assistant");
    }
    if role == Role::Model {
        let requested = span.requested_model().filter(|requested| Some(requested) != content.model.as_ref());
        content.fields.0.extend(requested.map(|requested| (Field::RequestedModel, requested)));
    }
    if role == Role::Model && content.fields.get(Field::FinishReason).is_none() {
        let answers = [Meaning::OutputMessages, Meaning::Output].into_iter().filter_map(|meaning| span.word(meaning));
        content
            .fields
            .0
            .extend(answers.filter_map(finish_reason).next().map(|reason| (Field::FinishReason, reason.into())));
    }
    match ending {
        Ending::Unremarkable => {}
        Ending::ControlFlow => content.is_error = Some(false),
        Ending::Failed(reason) => {
            let returned = output.filter(|output| !reason.contains(output.as_str()));
            let lines = Vec::from_iter([reason].into_iter().chain(returned).filter(|line| !line.is_empty()));
            output = Some(lines.join("\n"));
            content.is_error = Some(true);
        }
    }
    let texts = [input.as_deref(), output.as_deref(), task.as_deref(), final_output.as_deref(), Some(extra)];
    Content { texts: PackedTexts::of(texts), ..content }
}

fn extra(span: &Span, others: &[(String, Value)]) -> String {
    let mut json = String::with_capacity(128);
    for (opening, id) in [("{\"trace_id\":\"", &span.trace_id), (",\"span_id\":\"", &span.span_id)] {
        let digits = id.iter().flat_map(|byte| [byte >> 4, byte & 15]);
        json.push_str(opening);
        json.extend(digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])));
        json.push('"');
    }
    for (key, value) in others.iter().filter(|(key, _)| key != "trace_id" && key != "span_id") {
        json.extend([",", &serde_json::json!(key).to_string(), ":", &to_json(value).to_string()]);
    }
    json + "}"
}

/// The start and the end.
fn lifetime(span: &Span) -> Result<(u64, u64), DecodeError> {
    let start = span.start_time_unix_nano;
    let end = span.end_time_unix_nano;
    match end.checked_sub(start) {
        _ if start == 0 => Err(DecodeError::Missing("startTimeUnixNano")),
        Some(nanos) if nanos as f64 / 1e6 <= MAX_DURATION_MS => Ok((start, end)),
        _ => Err(DecodeError::Invalid {
            field: "endTimeUnixNano",
            expected: "from the start to 1e12 ms after it",
            found: end.to_string(),
        }),
    }
}

impl Reader<'_> {
    /// A bad score does not cost the span its step, nor a bad step its scores.
    pub(super) fn read_span(&mut self, span: &mut Span) -> Result<(), DecodeError> {
        let mut attributes = Attributes::sort(span.attributes.drain(..), self.settings);
        let mut labels = attributes.labels();
        let mut exception = None;
        let mut evaluations = Evaluation::of_span(&attributes, span.end_time_unix_nano);
        for event in span.events.drain(..) {
            let sorted = Attributes::sort(event.attributes, self.settings);
            labels.variants.extend(sorted.variant());
            let nanos = if event.time_unix_nano > 0 { event.time_unix_nano } else { span.end_time_unix_nano };
            match event.name.as_str() {
                EVALUATION_EVENT => evaluations.extend(Evaluation::of_event(&sorted, nanos)),
                "exception" => exception = Some(Box::new(sorted)),
                _ => {}
            }
        }
        let role = role(&attributes);
        let usage = usage(&attributes);
        let has_usage = usage.as_ref().is_ok_and(SpanUsage::is_some);
        let is_step = role != Role::Other || has_usage || usage.is_err();
        let id = span_id(&span.span_id);
        let parent = span_id(&span.parent_span_id);
        let Some(trace) = trace_id(&span.trace_id).filter(|_| id != SpanId::NONE) else {
            let missing = DecodeError::Missing(if id == SpanId::NONE { "spanId" } else { "traceId" });
            return if is_step || !evaluations.is_empty() { Err(missing) } else { Ok(()) };
        };
        let labels = self.share(labels);
        let ended = Time((span.end_time_unix_nano / 1000) as i64);
        let has_usage = has_usage && lifetime(span).is_ok();
        let ending = ending(span.status.take().unwrap_or_default(), &attributes, exception.as_deref(), self.settings);
        let error = if let Ending::Failed(reason) = &ending { Some(xxh3_64(reason.as_bytes()) as u32) } else { None };
        let node = Node { id, parent, role, ended, has_usage, is_billed: false, labels: labels.clone(), error };
        self.spans.nodes.push((trace, node));
        let scored =
            evaluations.into_iter().map(|evaluation| self.add_score(trace, id, evaluation)).fold(Ok(()), Result::and);
        if !is_step {
            return scored;
        }
        let (start, end) = lifetime(span)?;
        let usage = usage?;
        let extra = extra(span, &attributes.others);
        let content = Content {
            // It must not depend on which other spans have come.
            step_id: Some((start / 1000) as i64),
            // An agent's time is that of its steps over again.
            duration_ms: matches!(role, Role::Tool | Role::Model).then_some((end - start) as f64 / 1e6),
            ..content(role, &span.name, &mut attributes, ending, &extra)
        };
        let work = self.new_work(trace, &id.0.to_le_bytes(), end, content);
        self.spans.work.push(Work { span: id, parent, role, labels, usage, ..work }.into());
        scored
    }
}
