//! `POST /v1/check` and `POST /v1/suggestions`.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use rrsi_control::{Proposal, Request};
use rrsi_model::record::DEFAULT_LABEL;
use rrsi_model::suggestion::Suggestion;
use rrsi_store::catalog::Catalog;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::refusal::JsonBody;
use super::{Refusal, Shared, blocking};
use crate::asking::ask_control;
use crate::report::DecisionSummary;

const SOURCE: &str = "http";
const MAX_WAITING_PROPOSALS: i64 = 100;
/// A longer answer is checked on another thread, so that it holds up no other request.
const SHORT_ANSWER_BYTES: usize = 16 << 10;

#[derive(Deserialize)]
pub struct Answer {
    agent: Option<String>,
    text: String,
}

pub async fn check(
    State(server): Shared,
    JsonBody(Answer { agent, text }): JsonBody<Answer>,
) -> Result<Json<Value>, Refusal> {
    let (classifier, is_short) = (Arc::clone(&server.classifier.read()), text.len() <= SHORT_ANSWER_BYTES);
    let check = move || {
        let broken = classifier.boundary.broken_rule(agent.as_deref().unwrap_or(DEFAULT_LABEL), &text);
        Ok(Json(
            json!({"allowed": broken.is_none(), "rule": broken.map(|rule| &rule.name), "reply": broken.map(|rule| &rule.reply)}),
        ))
    };
    if is_short { check() } else { blocking(check).await }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Options {
    #[serde(default)]
    dry_run: bool,
}

pub async fn propose(
    State(server): Shared,
    Query(Options { dry_run }): Query<Options>,
    JsonBody(object): JsonBody<Map<String, Value>>,
) -> Result<Json<DecisionSummary>, Refusal> {
    let proposal = Box::new(Proposal::from_outside(Suggestion::from_object(object), SOURCE));
    blocking(move || {
        let catalog = Catalog::open(&server.site().folder)?;
        if catalog.unanswered()? >= MAX_WAITING_PROPOSALS {
            return Err(Refusal::new(
                StatusCode::TOO_MANY_REQUESTS,
                format!("{MAX_WAITING_PROPOSALS} suggestions are waiting for a decision"),
            ));
        }
        let decision = ask_control(&catalog, &Request::Propose { proposal, dry_run }, || !server.is_stopping());
        // Not 503, which asks for the suggestion to be sent again.
        Ok(Json(DecisionSummary::of(
            &decision.map_err(|error| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error))?,
        )))
    })
    .await
}
