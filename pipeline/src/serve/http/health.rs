//! `GET /healthz`.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use serde_json::{Value, json};

use super::access::may_read;
use super::{Refusal, Shared};

/// Ready means that steps are taken and config is served. Anything else that is wrong is listed.
pub async fn report(State(server): Shared, headers: HeaderMap) -> Result<Json<Value>, Refusal> {
    if server.is_stopping() || server.views().is_none() {
        return Err(Refusal::unavailable(if server.is_stopping() {
            "rrsi is stopping"
        } else {
            "rrsi is loading its history"
        }));
    }
    let of_sources =
        server.followers.iter().filter_map(|follower| Some((follower.source.to_string(), follower.problem()?)));
    let mut problems: BTreeMap<_, _> = of_sources.collect();
    problems.extend(server.problems.lock().iter().map(|(part, problem)| (part.to_string(), problem.clone())));
    let mut report =
        json!({"status": if problems.is_empty() { "ok" } else { "degraded" }, "catching_up": server.is_catching_up()});
    if may_read(&server.site.borrow().config.harness.tokens, &headers).is_ok() {
        report["problems"] = json!(problems);
    }
    Ok(Json(report))
}
