//! `POST /v1/steps`.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::{Extension, Json};
use rrsi_model::intake::{RejectionSummary, Tally};
use rrsi_sources::posted;
use serde::Serialize;

use super::upload::{UploadBudget, gunzip, is_gzipped};
use super::{ApiError, Shared};

#[derive(Serialize, utoipa::ToSchema)]
pub struct Receipt {
    accepted: u64,
    duplicates: u64,
    rejected: u64,
    /// Accepted, but counted at arrival.
    future_timestamps: u64,
    /// One for each cause.
    rejections: Vec<RejectionSummary>,
    /// The steps and scores taken from lines that are OTLP requests.
    #[serde(skip_serializing_if = "Option::is_none")]
    spans: Option<u64>,
    /// If most were rejected: the fields that they have, and a mapping for them.
    #[serde(skip_serializing_if = "Option::is_none")]
    advice: Option<String>,
}

/// Take steps and scores
///
/// Answers once they are committed. After any other answer, send them again: a resend counts once.
#[utoipa::path(
    post,
    path = "/v1/steps",
    operation_id = "send_steps",
    request_body(content = String, content_type = "application/x-ndjson", description = "One record on each line. It may be gzipped"),
    responses((status = 200, description = "Committed", body = Receipt))
)]
pub async fn take(
    State(server): Shared,
    Extension(budget): Extension<Arc<UploadBudget>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Receipt>, ApiError> {
    let is_gzipped = is_gzipped(headers.get(header::CONTENT_ENCODING))?;
    let committed = budget.commit(server, body, move |bytes, queue| {
        let bytes = if is_gzipped { gunzip(&bytes)? } else { bytes };
        posted::chunks(&bytes, queue.origin()).try_for_each(|chunk| queue.push(chunk.map_err(ApiError::bad_request)?))
    });
    let tally = committed.await?;
    let advice = rrsi_formats::mapping::advice(&tally);
    let spans = Some(tally.spans).filter(|spans| *spans > 0);
    let Tally { accepted, duplicates, rejected, future_timestamps, rejections, .. } = tally;
    let rejections = rejections.into_values().collect();
    Ok(Json(Receipt { accepted, duplicates, rejected, future_timestamps, rejections, spans, advice }))
}
