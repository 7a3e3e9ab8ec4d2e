//! OTLP over HTTP.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTracePartialSuccess, ExportTraceServiceResponse};
use prost::Message;
use rrsi_formats::decode::NOT_OTLP;
use rrsi_model::intake::Tally;
use rrsi_sources::posted;
use serde_json::json;

use super::upload::{UploadBudget, gunzip, is_gzipped};
use super::{ApiError, Shared};
use crate::Server;

pub const PROTOBUF: &str = "application/x-protobuf";
/// The answers of all signals are the same in protobuf.
pub fn answer(mut tally: Tally) -> Result<ExportTraceServiceResponse, ApiError> {
    if let Some(whole) = tally.rejections.remove(NOT_OTLP) {
        return Err(ApiError::bad_request(whole.reason));
    }
    let reasons = Vec::from_iter(tally.rejections.into_values().map(|summary| summary.reason));
    let partial =
        ExportTracePartialSuccess { rejected_spans: tally.rejected as i64, error_message: reasons.join("; ") };
    Ok(ExportTraceServiceResponse { partial_success: (tally.rejected > 0).then_some(partial) })
}

pub fn is_protobuf(headers: &HeaderMap) -> bool {
    let content_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    content_type.is_some_and(|name| name.to_ascii_lowercase().contains("protobuf"))
}

async fn export(
    server: Arc<Server>,
    budget: &UploadBudget,
    request: Request,
    rejected_field: &str,
) -> Result<Response, ApiError> {
    let is_protobuf = is_protobuf(request.headers());
    let is_gzipped = is_gzipped(request.headers().get(header::CONTENT_ENCODING))?;
    let committed = budget.commit(server, request.into_body(), move |bytes, queue| {
        queue.push(posted::otlp_chunk(if is_gzipped { gunzip(&bytes)? } else { bytes }, queue.origin()))
    });
    let answer = answer(committed.await?)?;
    Ok(match answer.partial_success {
        _ if is_protobuf => ([(header::CONTENT_TYPE, PROTOBUF)], answer.encode_to_vec()).into_response(),
        Some(ExportTracePartialSuccess { rejected_spans, error_message }) => {
            Json(json!({"partialSuccess": {rejected_field: rejected_spans.to_string(), "errorMessage": error_message}}))
                .into_response()
        }
        None => Json(json!({})).into_response(),
    })
}

macro_rules! signal {
    ($(#[doc = $doc:literal])+ $name:ident, $path:literal, $rejected_field:literal) => {
        $(#[doc = $doc])+
        #[utoipa::path(
            post,
            path = $path,
            request_body(
                description = "An OTLP export request. It may be gzipped",
                content((Object = "application/json"), ("application/x-protobuf")),
            ),
            responses((
                status = 200,
                description = "Committed. `partialSuccess` tells of what was rejected",
                content((Object = "application/json"), ("application/x-protobuf")),
            ))
        )]
        pub async fn $name(State(server): Shared, Extension(budget): Extension<Arc<UploadBudget>>, request: Request) -> Result<Response, ApiError> {
            export(server, &budget, request, $rejected_field).await
        }
    };
}

signal! {
    /// Take OTLP spans
    send_traces, "/v1/traces", "rejectedSpans"
}
signal! {
    /// Take OTLP log records
    send_logs, "/v1/logs", "rejectedLogRecords"
}
signal! {
    /// Count OTLP metrics as skipped
    ///
    /// An SDK sends them to the same endpoint, and would log an error for each refusal.
    send_metrics, "/v1/metrics", "rejectedDataPoints"
}
