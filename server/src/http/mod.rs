//! The routes of `serve`.

mod access;
mod admin;
mod agents;
mod body;
mod connections;
mod dashboard;
mod draining;
mod error;
mod events;
mod grpc;
mod health;
mod limits;
mod live;
mod memory;
mod metrics;
mod ofrep;
pub mod openapi;
mod otlp;
mod protocol_errors;
mod reports;
mod sql;
mod steps;
mod tls;
mod upload;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::middleware::{from_fn, from_fn_with_state};
use axum::routing::{get, post};
use axum::{Extension, Router};
use rrsi_config::Role;
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouterExt};
use utoipa_axum::routes;

use self::error::ApiError;
use self::limits::{
    ConcurrencyLimit, EVENT_STREAMS, EXPLANATIONS, LIVE_VIEWS, LONG_CHECKS, MAX_BODY_BYTES, PROPOSALS, RECALLS, SCRAPES,
};
use crate::Server;

pub use self::access::check_exposure;
pub use self::connections::serve;
pub use self::tls::Tls;

type Shared = axum::extract::State<Arc<Server>>;

/// With the role that each needs.
fn routes_by_role() -> [(Option<Role>, OpenApiRouter<Arc<Server>>); 4] {
    let limited = |limit| Extension(Arc::new(ConcurrencyLimit::new(limit)));
    let for_anyone = OpenApiRouter::new()
        .routes(routes!(health::report))
        .routes(routes!(openapi::describe))
        .routes(routes!(dashboard::page))
        .route("/dashboard/{*path}", get(dashboard::file));
    let uploads =
        (grpc::METHODS.into_iter().fold(OpenApiRouter::new(), |all, path| all.route(path, post(grpc::export))))
            .routes(routes!(steps::take))
            .routes(routes!(otlp::send_traces))
            .routes(routes!(otlp::send_logs))
            .routes(routes!(otlp::send_metrics));
    let for_agents = uploads
        .route_layer(Extension(Arc::<upload::UploadBudget>::default()))
        .routes(routes!(agents::check).layer(limited(LONG_CHECKS)))
        .routes(routes!(agents::propose).layer(limited(PROPOSALS)))
        .routes(routes!(memory::propose_lesson).layer(limited(PROPOSALS)))
        .routes(routes!(memory::recall).layer(limited(RECALLS)))
        .routes(routes!(ofrep::evaluate_all))
        .routes(routes!(ofrep::evaluate));
    let for_readers = OpenApiRouter::new()
        .routes(routes!(sql::query))
        .routes(routes!(sql::tables))
        .routes(routes!(reports::cost))
        .routes(routes!(reports::cost_per_success))
        .route_layer(Extension(Arc::<sql::Runners>::default()))
        .routes(routes!(reports::explain).layer(limited(EXPLANATIONS)))
        .routes(routes!(live::view).layer(limited(LIVE_VIEWS)))
        .routes(routes!(events::events).layer(limited(EVENT_STREAMS)))
        .routes(routes!(metrics::scrape).layer(limited(SCRAPES)));
    let for_admins = OpenApiRouter::new()
        .routes(routes!(admin::approve))
        .routes(routes!(admin::reject))
        .routes(routes!(admin::promote))
        .routes(routes!(admin::widen))
        .routes(routes!(admin::roll_back))
        .routes(routes!(admin::roll_back_suggestion));
    [
        (None, for_anyone),
        (Some(Role::Agent), for_agents),
        (Some(Role::Reader), for_readers),
        (Some(Role::Admin), for_admins),
    ]
}

fn routes(server: Arc<Server>) -> Router {
    let guarded = routes_by_role().map(|(role, routes)| match role {
        Some(role) => routes.route_layer(from_fn_with_state((Arc::clone(&server), role), access::admit)),
        None => routes,
    });
    (guarded.into_iter().fold(Router::new(), Router::merge))
        .fallback(async || ApiError::new(StatusCode::NOT_FOUND, "there is no such route"))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(from_fn_with_state(Arc::clone(&server), access::refuse_other_sites))
        .layer(from_fn(protocol_errors::translate_errors))
        .with_state(server)
}
