//! `POST /v1/check` and `POST /v1/suggestions`.

use std::sync::Arc;

use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use rrsi_control::{Proposal, Request};
use rrsi_model::record::DEFAULT_LABEL;
use rrsi_model::suggestion::Suggestion;
use rrsi_store::catalog::Catalog;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::limits::{PROPOSALS, Turns};
use super::refusal::JsonBody;
use super::{Refusal, Shared, blocking};
use crate::asking::ask_control;
use crate::report::DecisionSummary;
use crate::serve::Server;

const SOURCE: &str = "http";
/// A longer answer is checked on another thread, so that it holds up no other request.
const SHORT_ANSWER_BYTES: usize = 16 << 10;

#[derive(Deserialize, JsonSchema)]
pub struct Answer {
    agent: Option<String>,
    text: String,
}

#[derive(Serialize, JsonSchema)]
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
    request_body = ref("#/components/schemas/Answer"),
    responses((status = 200, description = "Whether it may be given", body = ref("#/components/schemas/Check")))
)]
pub async fn check(
    State(server): Shared,
    Extension(turns): Extension<Arc<Turns>>,
    JsonBody(Answer { agent, text }): JsonBody<Answer>,
) -> Result<Json<Check>, Refusal> {
    let (classifier, is_short) = (Arc::clone(&server.classifier.read()), text.len() <= SHORT_ANSWER_BYTES);
    let check = move || {
        let broken = classifier.boundary.broken_rule(agent.as_deref().unwrap_or(DEFAULT_LABEL), &text);
        let (rule, reply) = broken.map(|rule| (rule.name.clone(), rule.reply.clone())).unzip();
        Ok(Json(Check { allowed: broken.is_none(), rule, reply }))
    };
    if is_short {
        return check();
    }
    let turn = turns.take(1).await?;
    blocking(move || (check(), turn).0).await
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
    request_body = ref("#/components/schemas/Suggestion"),
    responses((status = 200, description = "The decision, whatever it is", body = ref("#/components/schemas/Decision")))
)]
pub async fn propose(
    State(server): Shared,
    Extension(turns): Extension<Arc<Turns>>,
    Query(options): Query<Options>,
    JsonBody(object): JsonBody<Map<String, Value>>,
) -> Result<Json<DecisionSummary>, Refusal> {
    decide(server, &turns, Suggestion::from_object(object), options).await
}

pub async fn decide(
    server: Arc<Server>,
    turns: &Turns,
    suggestion: Suggestion,
    Options { dry_run }: Options,
) -> Result<Json<DecisionSummary>, Refusal> {
    let proposal = Box::new(Proposal::from_outside(suggestion, SOURCE));
    let turn = turns.take(1).await?;
    blocking(move || {
        let (site, _turn) = (server.site(), turn);
        // Each takes up to a few MiB of the journal, for good.
        site.check_reserve().map_err(Refusal::unavailable)?;
        let catalog = Catalog::open(&site.folder)?;
        // Those of callers who gave up are still there.
        if catalog.unanswered()? >= PROPOSALS.at_once as i64 {
            return Err(PROPOSALS.refusal());
        }
        let decision = ask_control(&catalog, &Request::Propose { proposal, dry_run }, || !server.is_stopping());
        // Not 503, which asks for the suggestion to be sent again.
        Ok(Json(DecisionSummary::of(
            &decision.map_err(|error| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error))?,
        )))
    })
    .await
}
