//! The routes of `serve`.

mod access;
mod agents;
mod health;
mod live;
mod ofrep;
mod refusal;
mod sql;
mod steps;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Extension, Router};
use tokio::net::TcpListener;

pub use self::access::check_exposure;
use self::refusal::Refusal;
use super::Server;

type Shared = axum::extract::State<Arc<Server>>;

/// For every body but that of `/v1/steps`.
const MAX_BODY_BYTES: usize = 1 << 20;

fn routes(server: Arc<Server>) -> Router {
    let for_agents = Router::new()
        .route("/v1/steps", post(steps::take).layer(Extension(Arc::<steps::Room>::default())))
        .route("/v1/check", post(agents::check))
        .route("/v1/suggestions", post(agents::propose))
        .route("/ofrep/v1/evaluate/flags", post(ofrep::evaluate_all))
        .route("/ofrep/v1/evaluate/flags/{*agent}", post(ofrep::evaluate))
        .route_layer(from_fn_with_state(Arc::clone(&server), access::as_agent));
    let for_readers = Router::new()
        .route("/v1/sql", post(sql::query).layer(Extension(Arc::<sql::Runners>::default())))
        .route("/v1/live/{view}", get(live::view))
        .route("/v1/events", get(live::events))
        .route_layer(from_fn_with_state(Arc::clone(&server), access::as_reader));
    Router::new()
        .route("/healthz", get(health::report))
        .merge(for_agents)
        .merge(for_readers)
        .fallback(async || Refusal::new(StatusCode::NOT_FOUND, "there is no such route"))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(from_fn_with_state(Arc::clone(&server), access::refuse_other_sites))
        .with_state(server)
}

/// Until the server stops and the requests under way are answered.
pub async fn serve(listener: TcpListener, server: Arc<Server>) -> std::io::Result<()> {
    // An answer must not wait for the acknowledgement of the one before.
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    axum::serve(listener, routes(Arc::clone(&server)))
        .with_graceful_shutdown(async move { server.stopping().await })
        .await
}

/// For work that waits on a disk, a process or a full queue.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T, Refusal> + Send + 'static) -> Result<T, Refusal> {
    tokio::task::spawn_blocking(work).await.map_err(|_| Refusal::unavailable("rrsi is stopping"))?
}
