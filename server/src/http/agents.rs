//! `POST /v1/check` and `POST /v1/suggestions`.

use std::sync::Arc;

use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use rrsi_control::Proposal;
use rrsi_control::regulator::{Request, ask_control};
use rrsi_control::summary::DecisionSummary;
use rrsi_decisions::suggestion::Suggestion;
use rrsi_model::record::DEFAULT_LABEL;
use rrsi_store::catalog::Catalog;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::body::JsonBody;
use super::limits::{ConcurrencyLimit, PROPOSALS};
use super::{ApiError, Shared};
use crate::Server;

const SOURCE: &str = "http";
/// A longer answer is checked on another thread, so that it holds up no other request.
const SHORT_ANSWER_BYTES: usize = 16 << 10;

#[derive(Deserialize, utoipa::ToSchema)]
pub struct FinalAnswer {
    agent: Option<String>,
    text: String,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Check {
    allowed: bool,
    rule: Option<String>,
    /// What to say instead.
    reply: Option<String>,
}

/// Check an answer against the behaviour boundary
#[utoipa::path(
    post,
    path = "/v1/check",
    request_body = FinalAnswer,
    responses((status = 200, description = "Whether it may be given", body = Check))
)]
pub async fn check(
    State(server): Shared,
    Extension(limit): Extension<Arc<ConcurrencyLimit>>,
    JsonBody(FinalAnswer { agent, text }): JsonBody<FinalAnswer>,
) -> Result<Json<Check>, ApiError> {
    let classifier = Arc::clone(&server.driver.classifier.read());
    let is_short = text.len() <= SHORT_ANSWER_BYTES;
    let check = move || {
        let broken = classifier.boundary.broken_rule(agent.as_deref().unwrap_or(DEFAULT_LABEL), &text);
        let (rule, reply) = broken.map(|rule| (rule.name.clone(), rule.reply.clone())).unzip();
        Ok(Json(Check { allowed: broken.is_none(), rule, reply }))
    };
    if is_short {
        return check();
    }
    limit.run(check).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Options {
    #[serde(default)]
    dry_run: bool,
}

/// Put a suggestion before the anchors
#[utoipa::path(
    post,
    path = "/v1/suggestions",
    params(("dry_run" = Option<bool>, Query, description = "Record nothing and spend nothing")),
    request_body = Suggestion,
    responses((status = 200, description = "The decision, whatever it is", body = DecisionSummary))
)]
pub async fn propose(
    State(server): Shared,
    Extension(limit): Extension<Arc<ConcurrencyLimit>>,
    Query(options): Query<Options>,
    JsonBody(object): JsonBody<Map<String, Value>>,
) -> Result<Json<DecisionSummary>, ApiError> {
    decide(server, &limit, Suggestion::from_object(object), options).await
}

pub async fn decide(
    server: Arc<Server>,
    limit: &ConcurrencyLimit,
    suggestion: Suggestion,
    Options { dry_run }: Options,
) -> Result<Json<DecisionSummary>, ApiError> {
    let proposal = Box::new(Proposal::from_outside(suggestion, SOURCE));
    limit
        .run(move || {
            let context = server.context();
            // Each takes up to a few MiB of the journal, for good.
            server.driver.check_reserve().map_err(ApiError::unavailable)?;
            let catalog = Catalog::open(&context.folder)?;
            // Those of callers who gave up are still there.
            if catalog.mailbox().unanswered()? >= PROPOSALS.at_once as i64 {
                return Err(PROPOSALS.api_error());
            }
            let decision = ask_control(&catalog, &Request::Propose { proposal, dry_run }, || !server.is_stopping());
            // Not 503, which asks for the suggestion to be sent again.
            Ok(Json(DecisionSummary::of(
                &decision.map_err(|error| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, error))?,
            )))
        })
        .await
}
