//! A JSON body, within the limits of size and time.

use axum::body::{Bytes, HttpBody};
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use rrsi_support::encoding::read_text;
use serde::de::DeserializeOwned;

use super::error::ApiError;
use super::limits::{MAX_BODY_BYTES, in_upload_time};

/// Whatever its `Content-Type` says, since `curl -d` says another.
pub struct JsonBody<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for JsonBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        if request.body().size_hint().lower() > MAX_BODY_BYTES as u64 {
            return Err(ApiError::too_large(MAX_BODY_BYTES));
        }
        let bytes =
            in_upload_time(Bytes::from_request(request, state)).await?.map_err(|error| match error.status() {
                StatusCode::PAYLOAD_TOO_LARGE => ApiError::too_large(MAX_BODY_BYTES),
                status => ApiError::new(status, error.body_text()),
            })?;
        let parsed = read_text(&*bytes, MAX_BODY_BYTES as u64).and_then(|text| Ok(serde_json::from_str(&text)?));
        parsed.map(Self).map_err(|error| ApiError::bad_request(format!("cannot read the body: {error}")))
    }
}
