//! The routes of `serve`.

mod access;
mod admin;
mod agents;
mod connections;
mod dashboard;
mod draining;
mod grpc;
mod health;
mod limits;
mod live;
mod memory;
mod metrics;
mod ofrep;
pub mod openapi;
mod otlp;
mod refusal;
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
use rrsi_model::config::Role;
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouterExt};
use utoipa_axum::routes;

pub use self::access::check_exposure;
pub use self::connections::serve;
use self::limits::{
    EVENT_STREAMS, EXPLANATIONS, LIVE_VIEWS, LONG_CHECKS, MAX_BODY_BYTES, PROPOSALS, RECALLS, SCRAPES, Turns,
};
use self::refusal::Refusal;
pub use self::tls::Tls;
use super::Server;

type Shared = axum::extract::State<Arc<Server>>;

/// With the role that each needs.
fn routes_by_role() -> [(Option<Role>, OpenApiRouter<Arc<Server>>); 4] {
    let turns = |limit| Extension(Arc::new(Turns::new(limit)));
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
        .route_layer(Extension(Arc::<upload::Room>::default()))
        .routes(routes!(agents::check).layer(turns(LONG_CHECKS)))
        .routes(routes!(agents::propose).layer(turns(PROPOSALS)))
        .routes(routes!(memory::propose_lesson).layer(turns(PROPOSALS)))
        .routes(routes!(memory::recall).layer(turns(RECALLS)))
        .routes(routes!(ofrep::evaluate_all))
        .routes(routes!(ofrep::evaluate));
    let for_readers = OpenApiRouter::new()
        .routes(routes!(sql::query))
        .routes(routes!(sql::tables))
        .routes(routes!(reports::cost))
        .routes(routes!(reports::cost_per_success))
        .route_layer(Extension(Arc::<sql::Runners>::default()))
        .routes(routes!(reports::explain).layer(turns(EXPLANATIONS)))
        .routes(routes!(live::view).layer(turns(LIVE_VIEWS)))
        .routes(routes!(live::events).layer(turns(EVENT_STREAMS)))
        .routes(routes!(metrics::scrape).layer(turns(SCRAPES)));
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
        .fallback(async || Refusal::new(StatusCode::NOT_FOUND, "there is no such route"))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(from_fn_with_state(Arc::clone(&server), access::refuse_other_sites))
        .layer(from_fn(otlp::translate_refusals))
        .with_state(server)
}

/// For work that waits on a disk, a process or a full queue.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T, Refusal> + Send + 'static) -> Result<T, Refusal> {
    tokio::task::spawn_blocking(work).await.map_err(|_| Refusal::unavailable("rrsi is stopping"))?
}
