//! The rows of one live view.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};

use super::limits::ConcurrencyLimit;
use super::{ApiError, Shared};
use crate::views::{LiveView, Unavailable};

/// The rows of a live view, ahead of the commit
#[utoipa::path(
    get,
    path = "/v1/live/{view}",
    operation_id = "live_view",
    params(("view" = String, Path, description = "tool_health, model_health, cost_ledger, drift, or one of your own")),
    responses((status = 200, description = "Its rows", body = [Object]))
)]
pub async fn view(
    State(server): Shared,
    Extension(limit): Extension<Arc<ConcurrencyLimit>>,
    Path(name): Path<String>,
) -> Result<Response, ApiError> {
    let config = Arc::clone(&server.context.borrow().config);
    if LiveView::names(&config).all(|known| known != name) {
        let known = Vec::from_iter(LiveView::names(&config)).join(", ");
        return Err(ApiError::new(StatusCode::NOT_FOUND, format!("`{name}` is not one of {known}")));
    }
    let live = server.driver.views().ok_or_else(|| ApiError::unavailable("rrsi is loading its history"))?;
    let read = move || {
        let view = LiveView::find(&live, &name).map_err(|problem| match problem {
            Unavailable::NotLive(_) => ApiError::new(StatusCode::NOT_FOUND, problem.to_string()),
            Unavailable::Filling(_) => ApiError::unavailable(problem.to_string()),
            Unavailable::Failed(..) => ApiError::new(StatusCode::CONFLICT, problem.to_string()),
        })?;
        Ok(Json(view.rows().map_err(|cause| ApiError::new(StatusCode::CONFLICT, cause))?).into_response())
    };
    limit.run(read).await
}
