//! `GET /metrics`.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use prometheus_client::encoding::prometheus_text;

use super::limits::ConcurrencyLimit;
use super::{ApiError, Shared};
use crate::metrics;

/// Metrics for Prometheus
#[utoipa::path(
    get,
    path = "/metrics",
    responses((status = 200, description = "Prometheus's text format", body = String, content_type = "text/plain"))
)]
pub async fn scrape(
    State(server): Shared,
    Extension(limit): Extension<Arc<ConcurrencyLimit>>,
) -> Result<impl IntoResponse, ApiError> {
    let page = limit.run(move || Ok(metrics::page(&server))).await?;
    Ok(([(header::CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], page))
}
