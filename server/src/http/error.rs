//! An answer that is not a success.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use rrsi_control::ControlError;
use rrsi_memory::MemoryError;
use serde::Serialize;

#[derive(Serialize, utoipa::ToSchema)]
pub struct Problem {
    error: String,
}

#[derive(Clone)]
pub struct ApiError {
    pub status: StatusCode,
    pub message: String,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string() }
    }

    pub fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn unavailable(message: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    pub fn busy(message: impl ToString) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, message)
    }

    pub fn too_large(limit_bytes: usize) -> Self {
        Self::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the body is larger than the limit of {} MiB", limit_bytes >> 20),
        )
    }
}

impl From<rrsi_store::StoreError> for ApiError {
    fn from(error: rrsi_store::StoreError) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, error)
    }
}

impl From<ControlError> for ApiError {
    fn from(error: ControlError) -> Self {
        let is_refused = matches!(error, ControlError::Refused(_) | ControlError::Memory(MemoryError::Refused(_)));
        Self::new(if is_refused { StatusCode::CONFLICT } else { StatusCode::INTERNAL_SERVER_ERROR }, error)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let advice = match self.status {
            StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS => Some([(header::RETRY_AFTER, "1")]),
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            _ => None,
        };
        let problem = Json(Problem { error: self.message.clone() });
        (self.status, advice, Extension(self), problem).into_response()
    }
}
