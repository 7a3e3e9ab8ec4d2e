//! `POST /v1/lessons` and `POST /v1/recall`.

use std::sync::Arc;

use axum::extract::{Query, State};
use axum::{Extension, Json};
use rrsi_control::summary::DecisionSummary;
use rrsi_memory::lesson::Lesson;
use rrsi_memory::recall::{Recall, Recalled};
use serde_json::{Map, Value};

use super::agents::{Options, decide};
use super::body::JsonBody;
use super::limits::ConcurrencyLimit;
use super::{ApiError, Shared};

/// Put a lesson before the anchors
#[utoipa::path(
    post,
    path = "/v1/lessons",
    params(("dry_run" = Option<bool>, Query, description = "Record nothing")),
    request_body = Lesson,
    responses((status = 200, description = "The decision: at best, it waits for a person", body = DecisionSummary))
)]
pub async fn propose_lesson(
    State(server): Shared,
    Extension(limit): Extension<Arc<ConcurrencyLimit>>,
    Query(options): Query<Options>,
    JsonBody(object): JsonBody<Map<String, Value>>,
) -> Result<Json<DecisionSummary>, ApiError> {
    decide(server, &limit, Lesson::from_object(object).map_err(ApiError::bad_request)?.into_suggestion(), options).await
}

/// The lessons and episodes that fit a query, and the session so far
#[utoipa::path(
    post,
    path = "/v1/recall",
    request_body = Recall,
    responses((status = 200, description = "Within the budget of tokens", body = Recalled))
)]
pub async fn recall(
    State(server): Shared,
    Extension(limit): Extension<Arc<ConcurrencyLimit>>,
    JsonBody(object): JsonBody<Map<String, Value>>,
) -> Result<Json<Recalled>, ApiError> {
    let request = Recall::from_object(object).map_err(ApiError::bad_request)?;
    limit
        .run(move || {
            let answer = server.recalls.answer(server.context(), &request);
            answer.map(Json).map_err(|error| ApiError::unavailable(format!("{error:#}")))
        })
        .await
}
