//! The process that keeps running. [`run`] starts each of its parts, and ends them in order.

mod alarm;
mod compactor;
mod context;
mod flags;
mod http;
mod journal_stream;
mod metrics;
mod narration;
mod publisher;
mod recall;
mod reloader;
mod server;
mod store_watcher;
mod supervisor;
mod views;

use std::net::ToSocketAddrs;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::future::try_join_all;
use rrsi_control::service::ControlRole;
use rrsi_runtime::{Driver, DriverOptions};
use rrsi_sources::Source;
use rrsi_store::catalog::Catalog;
use rrsi_support::priority::Priority;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::server::Part;
use crate::store_watcher::StoreWatcher;

pub use self::context::{AppContext, DEFAULT_CONFIG};
pub use self::http::openapi::document as openapi;
pub use self::server::Server;

/// How long requests under way may take once a stop has been asked for.
const DRAIN: Duration = Duration::from_secs(10);
/// Handlers only look things up; all slow work is on other threads.
const HTTP_THREADS: usize = 2;

pub fn run(
    context: AppContext,
    sources: Vec<Source>,
    listen: &str,
    options: DriverOptions,
    on_ready: impl FnOnce(Arc<Server>) -> std::io::Result<()>,
) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(HTTP_THREADS).enable_all().build()?;
    let entered = runtime.enter();
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let driver = Driver::open(&context.folder, &context.config, sources, options)?;
    let wanted = listen.to_socket_addrs().and_then(|mut found| found.next().ok_or(std::io::ErrorKind::NotFound.into()));
    let wanted = wanted.with_context(|| format!("`{listen}` is not a host and port to listen on"))?;
    http::check_exposure(wanted, &context.config)?;
    let tls = http::Tls::load(&context)?;
    let listener = runtime.block_on(TcpListener::bind(wanted)).with_context(|| format!("cannot listen on {listen}"))?;
    let address = listener.local_addr()?;

    let catalog = Catalog::open(&context.folder)?;
    let _serving = context.folder.lock_for_serving()?;
    rrsi_control::versions::declare(&catalog, &context.config)?;
    catalog.mailbox().end_leases()?;
    let server = Arc::new(Server::new(context, address, driver));
    let mut store_watcher = StoreWatcher::new(Arc::clone(&server), catalog)?;
    store_watcher.refresh()?;
    if !address.ip().is_loopback() && !server.has_tls {
        tracing::warn!("without `tls` in harness_config.yaml, tokens and steps cross the network in the clear");
    }

    let dataflow = tokio::task::spawn_blocking({
        let server = Arc::clone(&server);
        move || {
            Priority::Dataflow.take();
            server.driver.run().map(drop).inspect_err(|_| server.stop())
        }
    });
    server.spawn(move |_| store_watcher.run());
    server.spawn(move |server| compactor::run(server, &server.driver.writer));
    server.spawn(alarm::run);
    server.spawn(reloader::run);
    server.spawn(publisher::run);
    server.spawn(|server| views::run_feed(&server.feed, &server.driver));
    server.spawn(keep_recall);
    let supervise = |role: &ControlRole| tokio::spawn(supervisor::run(Arc::clone(&server), *role));
    let control = try_join_all(ControlRole::ALL.iter().map(supervise));
    let requests = tokio::spawn(http::serve(listener, tls, Arc::clone(&server)));
    on_ready(Arc::clone(&server))?;

    let outcome = runtime.block_on(async {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            () = server.stopping() => {}
        }
        server.stop();
        // The dataflow outlives the requests, so that every sender who waits gets its commit.
        tokio::select! {
            _ = tokio::time::timeout(DRAIN, requests) => {}
            _ = interrupt.recv() => {}
        }
        server.driver.intake.close();
        control.await?;
        dataflow.await.map_err(|_| anyhow!("the dataflow panicked"))?
    });
    drop(entered);
    runtime.shutdown_background();
    outcome
}

fn keep_recall(server: &Server) {
    server.recalls.warm_up(server.context());
    loop {
        std::thread::sleep(recall::STORE_EVERY);
        let error = server.recalls.store_servings(&server.context()).err();
        server.note_problem(
            Part::Recall,
            error.map(|error| format!("what sessions recalled is not being judged: {error:#}")),
        );
    }
}
