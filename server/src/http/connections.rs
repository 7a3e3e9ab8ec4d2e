//! Takes connections, and ends those that only take up room.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::header;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::{Notify, Semaphore};
use tokio::time::{sleep, timeout};

use super::draining::draining;
use super::{ApiError, Tls, routes};
use crate::server::{Part, Server};

const MAX_CONNECTIONS: u64 = 10_000;
/// So many more are told to come back. Further ones are closed unanswered.
const MAX_TURNED_AWAY: usize = 64;
/// For the TLS handshake, and again for the headers of the first request.
const OPENING_TIME: Duration = Duration::from_secs(10);
/// Longer than the minute for which load balancers keep a connection.
const IDLE_TIME: Duration = Duration::from_secs(75);
const MAX_HEADER_BYTES: usize = 64 << 10;
const RENEW_EVERY: Duration = Duration::from_secs(2);
const AFTER_ERROR: Duration = Duration::from_millis(50);

/// Half of the files that the process may open, so that the store always has the other half.
fn connection_limit() -> usize {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    getrlimit(Resource::Nofile).current.map_or(MAX_CONNECTIONS, |files| (files / 2).min(MAX_CONNECTIONS)) as usize
}

/// Until the server stops and the requests under way are answered.
pub async fn serve(listener: TcpListener, mut tls: Option<Tls>, server: Arc<Server>) {
    let limit = connection_limit();
    let api_error = move || ApiError::unavailable(format!("rrsi is at its limit of {limit} connections; try again"));
    let welcome = (Arc::new(Semaphore::new(limit)), routes(Arc::clone(&server)));
    let turned_away = (
        Arc::new(Semaphore::new(MAX_TURNED_AWAY)),
        Router::new().fallback(async move || ([(header::CONNECTION, "close")], api_error())),
    );
    let mut renewals = tokio::time::interval(RENEW_EVERY);
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            _ = renewals.tick(), if tls.is_some() => {
                let problem = tls.iter_mut().find_map(|tls| tls.renew().err());
                server.note_problem(Part::Tls, problem.map(|error| format!("the last certificate stays in use: {error:#}")));
                continue;
            }
            () = server.stopping() => break,
        };
        let Ok((socket, _)) = accepted else {
            sleep(AFTER_ERROR).await;
            continue;
        };
        let seat = |(seats, routes): &(Arc<Semaphore>, Router)| {
            Some((Arc::clone(seats).try_acquire_owned().ok()?, routes.clone()))
        };
        let Some((seat, routes)) = seat(&welcome).or_else(|| seat(&turned_away)) else { continue };
        // An answer must not wait for the acknowledgement of the one before.
        drop(socket.set_nodelay(true));
        let server = Arc::clone(&server);
        match &tls {
            None => tokio::spawn(async move {
                converse(socket, routes, &server).await;
                drop(seat);
            }),
            Some(tls) => {
                let handshake = timeout(OPENING_TIME, tls.accept(socket));
                tokio::spawn(async move {
                    if let Ok(Ok(stream)) = handshake.await {
                        converse(stream, routes, &server).await;
                    }
                    drop(seat);
                })
            }
        };
    }
    drop(listener);
    drop(welcome.0.acquire_many(limit as u32).await);
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, routes: Router, server: &Server) {
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(IDLE_TIME).max_buf_size(MAX_HEADER_BYTES);
    builder.http2().timer(TokioTimer::new()).max_header_list_size(MAX_HEADER_BYTES as u32);
    let routes = TowerToHyperService::new(routes);
    let requests = Arc::new(Notify::new());
    let heard = Arc::clone(&requests);
    let service = service_fn(move |request| {
        heard.notify_one();
        routes.call(draining(request))
    });
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    tokio::select! {
        biased;
        _ = &mut connection => return,
        first = timeout(OPENING_TIME, requests.notified()) => if first.is_err() { return },
        () = server.stopping() => return,
    }
    tokio::select! {
        _ = &mut connection => return,
        () = async { while timeout(IDLE_TIME, requests.notified()).await.is_ok() {} } => {}
        () = server.stopping() => {}
    }
    // What is under way, such as a stream of events, goes on to its end.
    connection.as_mut().graceful_shutdown();
    drop(connection.await);
}
