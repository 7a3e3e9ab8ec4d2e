//! An exporter reads an error only in the protocol that it spoke.

use axum::body::Body;
use axum::extract::Request;
use axum::http::header;
use axum::middleware::Next;
use axum::response::Response;
use serde_json::json;

use super::otlp::{PROTOBUF, is_protobuf};
use super::{ApiError, grpc};

/// The field of `google.rpc.Status` that holds its message.
const STATUS_MESSAGE: u32 = 2;

pub async fn translate_errors(request: Request, next: Next) -> Response {
    let is_grpc = grpc::is_grpc(request.headers());
    let is_protobuf = is_protobuf(request.headers());
    let is_otlp = ["/v1/traces", "/v1/logs", "/v1/metrics"].contains(&request.uri().path());
    let mut response = next.run(request).await;
    let (content_type, status) = match response.extensions_mut().remove::<ApiError>() {
        Some(api_error) if is_grpc => return grpc::refuse(&api_error),
        Some(ApiError { message, .. }) if is_otlp && is_protobuf => {
            let mut status = Vec::new();
            prost::encoding::string::encode(STATUS_MESSAGE, &message, &mut status);
            (PROTOBUF, status)
        }
        Some(ApiError { message, .. }) if is_otlp => {
            ("application/json", json!({"message": message, "error": message}).to_string().into())
        }
        _ => return response,
    };
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(content_type));
    response.headers_mut().remove(header::CONTENT_LENGTH);
    response.map(|_| Body::from(status))
}
