//! `POST /v1/lessons` and `POST /v1/recall`.

use std::sync::Arc;

use axum::extract::{Query, State};
use axum::{Extension, Json};
use rrsi_model::lesson::Lesson;
use rrsi_model::memory::{Recall, Recalled};
use serde_json::{Map, Value};

use super::agents::{Options, decide};
use super::limits::Turns;
use super::refusal::JsonBody;
use super::{Refusal, Shared, blocking};
use crate::report::DecisionSummary;

/// Put a lesson before the anchors
#[utoipa::path(
    post,
    path = "/v1/lessons",
    params(("dry_run" = Option<bool>, Query, description = "Record nothing")),
    request_body = ref("#/components/schemas/Lesson"),
    responses((status = 200, description = "The decision: at best, it waits for a person", body = ref("#/components/schemas/Decision")))
)]
pub async fn propose_lesson(
    State(server): Shared,
    Extension(turns): Extension<Arc<Turns>>,
    Query(options): Query<Options>,
    JsonBody(object): JsonBody<Map<String, Value>>,
) -> Result<Json<DecisionSummary>, Refusal> {
    decide(server, &turns, Lesson::from_object(object).map_err(Refusal::bad_request)?.into_suggestion(), options).await
}

/// The lessons and episodes that fit a query, and the session so far
#[utoipa::path(
    post,
    path = "/v1/recall",
    request_body = ref("#/components/schemas/Recall"),
    responses((status = 200, description = "Within the budget of tokens", body = ref("#/components/schemas/Recalled")))
)]
pub async fn recall(
    State(server): Shared,
    Extension(turns): Extension<Arc<Turns>>,
    JsonBody(object): JsonBody<Map<String, Value>>,
) -> Result<Json<Recalled>, Refusal> {
    let request = Recall::from_object(object).map_err(Refusal::bad_request)?;
    let turn = turns.take(1).await?;
    blocking(move || {
        let (answer, _turn) = (server.recalls.answer(server.site(), &request), turn);
        answer.map(Json).map_err(|error| Refusal::unavailable(format!("{error:#}")))
    })
    .await
}
