//! `GET /healthz`.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use rrsi_config::Role;
use rrsi_runtime::INTAKE;
use serde::Serialize;

use super::access::require;
use super::{ApiError, Shared};

#[derive(Serialize, utoipa::ToSchema)]
pub struct HealthReport {
    /// `ok` or `degraded`.
    status: &'static str,
    catching_up: bool,
    /// By part or source. Only a reader sees this and `processes`.
    #[serde(skip_serializing_if = "Option::is_none")]
    problems: Option<BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    processes: Option<usize>,
}

/// Whether rrsi is ready
///
/// Ready means that config is served, so that a rollback reaches agents. Anything else that is wrong is listed.
#[utoipa::path(
    get,
    path = "/healthz",
    operation_id = "health",
    responses((status = 200, description = "Ready", body = HealthReport))
)]
pub async fn report(State(server): Shared, headers: HeaderMap) -> Result<Json<HealthReport>, ApiError> {
    if server.is_stopping() || (server.driver.views().is_none() && !server.driver.problems.has(INTAKE)) {
        return Err(ApiError::unavailable(if server.is_stopping() {
            "rrsi is stopping"
        } else {
            "rrsi is loading its history"
        }));
    }
    let problems = server.all_problems();
    let is_reader = require(Role::Reader, &server, &headers).is_ok();
    Ok(Json(HealthReport {
        status: if problems.is_empty() { "ok" } else { "degraded" },
        catching_up: server.driver.source_status().is_behind,
        problems: is_reader.then_some(problems),
        processes: is_reader.then(|| server.driver.processes()),
    }))
}
