//! OTLP over gRPC. Each call is one message and one answer, so it shares the port, tokens and limits of HTTP.

use std::sync::Arc;

use axum::Extension;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use http_body_util::{BodyExt, Full};
use prost::Message;
use rrsi_sources::posted;

use super::otlp::answer;
use super::upload::{UploadBudget, gunzip, is_gzipped};
use super::{ApiError, Shared};

pub const METHODS: [&str; 3] = [
    "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
    "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
    "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
];
const HEADERS: [(&str, &str); 2] = [("content-type", "application/grpc"), ("grpc-accept-encoding", "identity,gzip")];
const STATUS: HeaderName = HeaderName::from_static("grpc-status");

pub fn is_grpc(headers: &HeaderMap) -> bool {
    headers.get(header::CONTENT_TYPE).is_some_and(|name| name.as_bytes().starts_with(b"application/grpc"))
}

/// A message follows a byte that says whether it is compressed, and its length.
fn unframe(mut body: Vec<u8>, is_gzipped: bool) -> Result<Vec<u8>, ApiError> {
    match body.split_first_chunk::<5>() {
        Some((&[_, a, b, c, d], message)) if u32::from_be_bytes([a, b, c, d]) as usize != message.len() => {}
        Some(([1, ..], message)) if is_gzipped => return gunzip(message),
        Some(([0, ..], _)) => {
            body.drain(..5);
            return Ok(body);
        }
        _ => {}
    }
    Err(ApiError::bad_request("the body is not one gRPC message"))
}

pub async fn export(
    State(server): Shared,
    Extension(budget): Extension<Arc<UploadBudget>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, ApiError> {
    let is_gzipped = is_gzipped(headers.get("grpc-encoding"))?;
    let committed = budget.commit(server, body, move |bytes, queue| {
        queue.push(posted::otlp_chunk(unframe(bytes, is_gzipped)?, queue.origin()))
    });
    let message = answer(committed.await?)?.encode_to_vec();
    let framed = Bytes::from([&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat());
    let trailers = HeaderMap::from_iter([(STATUS, HeaderValue::from(0))]);
    Ok((HEADERS, Body::new(Full::new(framed).with_trailers(std::future::ready(Some(Ok(trailers)))))).into_response())
}

/// An exporter tries again only after UNAVAILABLE.
pub fn refuse(api_error: &ApiError) -> Response {
    let code = match api_error.status {
        StatusCode::BAD_REQUEST => 3,
        StatusCode::FORBIDDEN => 7,
        StatusCode::PAYLOAD_TOO_LARGE => 8,
        StatusCode::NOT_FOUND | StatusCode::UNSUPPORTED_MEDIA_TYPE => 12,
        StatusCode::UNAUTHORIZED => 16,
        _ => 14,
    };
    let escape = |byte: u8| match byte {
        b' '..=b'~' if byte != b'%' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    let message = String::from_iter(api_error.message.trim().bytes().map(escape));
    (HEADERS, [(STATUS, code.to_string()), (HeaderName::from_static("grpc-message"), message)]).into_response()
}
