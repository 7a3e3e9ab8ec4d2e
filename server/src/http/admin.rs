//! What a person can do with the admin token. Each answers as its command does with `--format json`.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{FromRequest, Path, Request as HttpRequest, State};
use axum::http::StatusCode;
use rrsi_control::regulator::{Request, ask_control, await_served};
use rrsi_control::summary::DecisionSummary;
use rrsi_control::{ControlError, people};
use rrsi_decisions::decision::{Decision, Outcome};
use rrsi_memory::lesson::{self, LessonSummary};
use rrsi_store::catalog::Catalog;
use serde::Deserialize;
use serde_json::{Value, json};

use super::limits::{blocking, in_upload_time};
use super::{ApiError, Shared};
use crate::Server;

type JsonReply = Result<Json<Value>, ApiError>;

/// For the journal. The body may be left out.
#[derive(Default, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Signature {
    by: Option<String>,
    reason: Option<String>,
}

impl Signature {
    /// The name is only the caller's word, so the journal also says how it came.
    fn person(&self) -> String {
        self.by.as_ref().map_or("the admin token".into(), |name| format!("{name:.100} (admin token)"))
    }
}

impl<S: Send + Sync> FromRequest<S> for Signature {
    type Rejection = ApiError;

    async fn from_request(request: HttpRequest, state: &S) -> Result<Self, ApiError> {
        let body = in_upload_time(Bytes::from_request(request, state)).await?;
        match body.map_err(|error| ApiError::new(error.status(), error.body_text()))?.trim_ascii() {
            [] => Ok(Self::default()),
            json => serde_json::from_slice(json)
                .map_err(|error| ApiError::bad_request(format!("cannot read the body: {error}"))),
        }
    }
}

fn conflict(message: impl ToString) -> ApiError {
    ApiError::new(StatusCode::CONFLICT, message)
}

/// An objection is an error.
fn ask_anchors(server: &Server, request: &Request) -> Result<(Catalog, Decision), ApiError> {
    let catalog = Catalog::open(&server.context().folder)?;
    let decision = ask_control(&catalog, request, || !server.is_stopping()).map_err(conflict)?;
    let is_refused = match request {
        Request::Approve { .. } => decision.outcome >= Outcome::Hold,
        _ => !decision.outcome.goes_ahead(),
    };
    if is_refused {
        Err(conflict(format!("an anchor objects: {}", decision.reason())))
    } else {
        Ok((catalog, decision))
    }
}

/// Release a suggestion that is held for a person
#[utoipa::path(
    post,
    path = "/v1/suggestions/{id}/approve",
    params(("id" = String, Path, description = "A suggestion's id, such as s3")),
    request_body(content = Signature, description = "It may be left out"),
    responses((status = 200, description = "The new decision", body = DecisionSummary))
)]
pub async fn approve(State(server): Shared, Path(id): Path<String>, signature: Signature) -> JsonReply {
    let request = Request::Approve { id, person: signature.person() };
    blocking(move || Ok(Json(json!(DecisionSummary::of(&ask_anchors(&server, &request)?.1))))).await
}

/// Give every session the config of a rollout that is undecided
#[utoipa::path(
    post,
    path = "/v1/suggestions/{id}/promote",
    params(("id" = String, Path, description = "A suggestion's id, such as s3")),
    request_body(content = Signature, description = "It may be left out"),
    responses((status = 200, description = "The config that is now served", body = Object))
)]
pub async fn promote(State(server): Shared, Path(id): Path<String>, signature: Signature) -> JsonReply {
    blocking(move || {
        let (catalog, decision) = ask_anchors(&server, &Request::Promote { id, person: signature.person() })?;
        let served = catalog.journal().promoted(&decision.candidate.suggestion.agent)?;
        await_served(&catalog)?;
        Ok(Json(json!(served.map(|served| served.value.config))))
    })
    .await
}

/// Refuse a suggestion that is held, queued or waiting to start, or withdraw a lesson
#[utoipa::path(
    post,
    path = "/v1/suggestions/{id}/reject",
    params(("id" = String, Path, description = "A suggestion's id, such as s3")),
    request_body(content = Signature, description = "It may be left out"),
    responses((status = 200, description = "The new decision", body = DecisionSummary))
)]
pub async fn reject(State(server): Shared, Path(id): Path<String>, signature: Signature) -> JsonReply {
    blocking(move || {
        let catalog = Catalog::open(&server.context().folder)?;
        let decision = people::reject(&catalog, &id, &signature.person(), signature.reason.as_deref())?;
        Ok(Json(json!(DecisionSummary::of(&decision))))
    })
    .await
}

/// Let every tenant of its agent have a lesson
#[utoipa::path(
    post,
    path = "/v1/lessons/{id}/widen",
    params(("id" = String, Path, description = "A lesson's id, such as l3")),
    request_body(content = Signature, description = "It may be left out"),
    responses((status = 200, description = "The lesson", body = Object))
)]
pub async fn widen(State(server): Shared, Path(id): Path<String>, signature: Signature) -> JsonReply {
    blocking(move || {
        let context = server.context();
        let state = lesson::widen(
            &Catalog::open(&context.folder)?,
            &id,
            &signature.person(),
            &context.config.regularization.lessons,
        )
        .map_err(ControlError::from)?;
        Ok(Json(json!(LessonSummary::of(state))))
    })
    .await
}

/// Stop an agent's running rollout, or else return to its previous config
#[utoipa::path(
    post,
    path = "/v1/agents/{agent}/rollback",
    params(("agent" = String, Path)),
    request_body(content = Signature, description = "It may be left out"),
    responses((status = 200, description = "The config that is now served", body = Object))
)]
pub async fn roll_back(State(server): Shared, Path(agent): Path<String>, signature: Signature) -> JsonReply {
    undo(server, move |catalog| people::roll_back(catalog, &agent, &signature.person(), signature.reason.as_deref()))
        .await
}

/// Roll back its agent, if that undoes this suggestion
#[utoipa::path(
    post,
    path = "/v1/suggestions/{id}/rollback",
    params(("id" = String, Path, description = "A suggestion's id, such as s3")),
    request_body(content = Signature, description = "It may be left out"),
    responses((status = 200, description = "The config that is now served", body = Object))
)]
pub async fn roll_back_suggestion(State(server): Shared, Path(id): Path<String>, signature: Signature) -> JsonReply {
    undo(server, move |catalog| {
        people::roll_back_suggestion(catalog, &id, &signature.person(), signature.reason.as_deref())
    })
    .await
}

async fn undo(
    server: Arc<Server>,
    roll_back: impl FnOnce(&Catalog) -> rrsi_control::Result<people::Rollback> + Send + 'static,
) -> JsonReply {
    blocking(move || {
        let folder = server.context().folder;
        folder.drop_ballast_if_full();
        let catalog = Catalog::open(&folder)?;
        let rollback = roll_back(&catalog)?;
        await_served(&catalog)?;
        Ok(Json(rollback.summary()))
    })
    .await
}
