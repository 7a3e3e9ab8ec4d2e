//! Whether a span failed, and why.

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::Status;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use rrsi_config::OtlpSettings;

use super::attributes::{Attributes, Meaning};

/// Frameworks raise these to pause, hand over or end early.
const CONTROL_FLOW: [&str; 10] = [
    "GraphInterrupt",
    "NodeInterrupt",
    "GraphBubbleUp",
    "ParentCommand",
    "CallDeferred",
    "ApprovalRequired",
    "GeneratorExit",
    "StopIteration",
    "StopAsyncIteration",
    "StopAgentRun",
];

pub enum Ending {
    /// Its output may still show a failure.
    Unremarkable,
    ControlFlow,
    Failed(String),
}

fn without_module(name: &str) -> &str {
    name.rsplit(['.', ':']).next().unwrap_or(name)
}

/// `event` is the span's last exception.
pub fn ending(status: Status, span: &Attributes, event: Option<&Attributes>, settings: &OtlpSettings) -> Ending {
    let exception = event.unwrap_or(span);
    let thrown = exception.label(Meaning::ExceptionType);
    let message = exception.word(Meaning::ExceptionMessage);
    let kind = thrown.clone().or_else(|| span.label(Meaning::ErrorType));
    if status.code() != StatusCode::Error && kind.is_none() && message.is_none() {
        return Ending::Unremarkable;
    }
    let opening = status.message.split(['(', ' ', '\n']).next().unwrap_or_default().trim_end_matches(':');
    let name = without_module(kind.as_deref().unwrap_or(opening));
    if CONTROL_FLOW.contains(&name) || settings.control_flow.iter().any(|known| without_module(known) == name) {
        return Ending::ControlFlow;
    }
    // In the GenAI convention, an exception that was only recorded may have been handled.
    let has_escaped = exception.get(Meaning::ExceptionEscaped) == Some(&Value::BoolValue(true))
        || matches!(exception.word(Meaning::ExceptionEscaped), Some("True" | "true"));
    let is_unhandled =
        (thrown.is_some() || message.is_some()) && (has_escaped || span.get(Meaning::SpanKind).is_some());
    let has_failed = status.code() == StatusCode::Error
        || status.code() == StatusCode::Unset && (is_unhandled || span.label(Meaning::ErrorType).is_some());
    if !has_failed {
        return Ending::Unremarkable;
    }
    let message = message.filter(|message| !message.is_empty()).unwrap_or(&status.message);
    Ending::Failed(match kind {
        Some(_) if message.is_empty() => name.into(),
        Some(_) if !message.starts_with(name) => format!("{name}: {message}"),
        _ => message.into(),
    })
}
