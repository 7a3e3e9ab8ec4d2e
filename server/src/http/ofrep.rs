//! OpenFeature remote evaluation. An agent is a flag, its config the value, and a session the target.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde_json::{Value, json};

use super::body::JsonBody;
use super::{ApiError, Shared};
use crate::flags::Target;

type OfrepReply = Result<Json<Value>, (StatusCode, Json<Value>)>;
type OfrepError = (StatusCode, &'static str, String);

/// An agent's config for one session, by OFREP
#[utoipa::path(
    post,
    path = "/ofrep/v1/evaluate/flags/{*agent}",
    params(("agent" = String, Path)),
    request_body(content = Object, example = json!({"context": {"targetingKey": "SESSION_ID", "tenant": "acme", "capability": "refunds"}})),
    responses((status = 200, description = "The config is `value`. Log `variant` as `config_version`", body = Object))
)]
pub async fn evaluate(
    State(server): Shared,
    Path(agent): Path<String>,
    body: Result<JsonBody<Value>, ApiError>,
) -> OfrepReply {
    let unknown =
        || (StatusCode::NOT_FOUND, "FLAG_NOT_FOUND", format!("agent `{agent}` is not declared in task_config.yaml"));
    let flag = target(body).and_then(|target| server.flags.read().evaluate(&agent, &target).ok_or_else(unknown));
    flag.map(Json).map_err(|(status, code, details)| {
        (status, Json(json!({"key": agent, "errorCode": code, "errorDetails": details})))
    })
}

/// Every agent's config for one session, by OFREP
#[utoipa::path(
    post,
    path = "/ofrep/v1/evaluate/flags",
    request_body(content = Object, example = json!({"context": {"targetingKey": "SESSION_ID", "tenant": "acme", "capability": "refunds"}})),
    responses((status = 200, description = "Each under `flags`", body = Object))
)]
pub async fn evaluate_all(State(server): Shared, body: Result<JsonBody<Value>, ApiError>) -> OfrepReply {
    let target = target(body)
        .map_err(|(status, code, details)| (status, Json(json!({"errorCode": code, "errorDetails": details}))))?;
    let flags = server.flags.read();
    Ok(Json(json!({"flags": Vec::from_iter(flags.agents().filter_map(|agent| flags.evaluate(agent, &target)))})))
}

fn target(body: Result<JsonBody<Value>, ApiError>) -> Result<Target, OfrepError> {
    let JsonBody(request) = body.map_err(|api_error| (api_error.status, "PARSE_ERROR", api_error.message))?;
    // An integer is the same name as its digits, here as in a record.
    let name = |key: &str| match &request["context"][key] {
        Value::Null => Ok(None),
        Value::String(name) => Ok(Some(name.clone()).filter(|name| !name.is_empty())),
        Value::Number(name) if !name.is_f64() => Ok(Some(name.to_string())),
        _ => Err((StatusCode::BAD_REQUEST, "INVALID_CONTEXT", format!("context.{key} must be a string or an integer"))),
    };
    let missing =
        || (StatusCode::BAD_REQUEST, "TARGETING_KEY_MISSING", "context.targetingKey must be the session's id".into());
    Ok(Target {
        session_id: name("targetingKey")?.ok_or_else(missing)?,
        // A context is the caller's own, and may have other things under these names. They then match no scope.
        tenant: name("tenant").unwrap_or_default(),
        capability: name("capability").unwrap_or_default(),
    })
}
