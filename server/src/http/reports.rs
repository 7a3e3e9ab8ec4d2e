//! What `rrsi explain` and `rrsi cost` print.

use std::sync::Arc;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use rrsi_control::{ControlError, audit};
use rrsi_sql::cost::Question;
use rrsi_store::catalog::Catalog;

use super::limits::ConcurrencyLimit;
use super::sql::Runners;
use super::{ApiError, Shared};

type Asked = Result<Query<Question>, QueryRejection>;

fn question(asked: Asked) -> Result<Question, ApiError> {
    asked.map(|Query(question)| question).map_err(|error| ApiError::bad_request(error.body_text()))
}

/// A suggestion's finding, decisions and rollout
#[utoipa::path(
    get,
    path = "/v1/suggestions/{id}",
    params(("id" = String, Path, description = "A suggestion's id, such as s3")),
    responses((status = 200, description = "As `rrsi explain` prints it", body = Object))
)]
pub async fn explain(
    State(server): Shared,
    Extension(limit): Extension<Arc<ConcurrencyLimit>>,
    Path(id): Path<String>,
) -> Result<Response, ApiError> {
    limit
        .run(move || match audit::explain(&Catalog::open_to_read(&server.context().folder)?, &id) {
            Err(ControlError::Refused(unknown)) => Err(ApiError::new(StatusCode::NOT_FOUND, unknown)),
            explanation => Ok(Json(explanation?).into_response()),
        })
        .await
}

/// Spend, its forecast, and what if
#[utoipa::path(get, path = "/v1/cost", params(Question), responses((status = 200, description = "As `rrsi cost` prints it", body = Object)))]
pub async fn cost(
    State(server): Shared,
    Extension(runners): Extension<Arc<Runners>>,
    asked: Asked,
) -> Result<Response, ApiError> {
    let question = question(asked)?;
    runners
        .run(server, move |runner, config, snapshot| Ok(Json(question.spend(runner, &config.prices, snapshot)?)))
        .await
}

/// Cost per successful session
#[utoipa::path(
    get,
    path = "/v1/cost/sessions",
    params(Question),
    responses((status = 200, description = "As `per_success` of `rrsi cost`", body = Object))
)]
pub async fn cost_per_success(
    State(server): Shared,
    Extension(runners): Extension<Arc<Runners>>,
    asked: Asked,
) -> Result<Response, ApiError> {
    let question = question(asked)?;
    runners.run(server, move |runner, _, snapshot| Ok(Json(question.per_success(runner, snapshot)?))).await
}
