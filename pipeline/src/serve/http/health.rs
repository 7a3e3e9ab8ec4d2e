//! `GET /healthz`.

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use serde_json::{Value, json};

use super::access::may_read;
use super::{Refusal, Shared};
use crate::cluster::First;
use crate::source::Status;

/// Ready means that steps are taken and config is served. Anything else that is wrong is listed.
pub async fn report(State(server): Shared, headers: HeaderMap) -> Result<Json<Value>, Refusal> {
    if server.is_stopping() || server.views().is_none() {
        return Err(Refusal::unavailable(if server.is_stopping() {
            "rrsi is stopping"
        } else {
            "rrsi is loading its history"
        }));
    }
    let Status { is_behind, mut problems } = server.source_status();
    problems.extend(server.problems.lock().iter().map(|(part, problem)| (part.to_string(), problem.clone())));
    let mut report = json!({"status": if problems.is_empty() { "ok" } else { "degraded" }, "catching_up": is_behind});
    if may_read(&server.site.borrow().config.harness.tokens, &headers).is_ok() {
        report["problems"] = json!(problems);
        report["processes"] = server.cluster.as_ref().map_or(1, First::processes).into();
    }
    Ok(Json(report))
}
