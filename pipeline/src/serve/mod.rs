//! The process that keeps running. [`run`] starts each of its parts, and ends them in order.

mod alarm;
mod compactor;
mod flags;
mod flow;
mod http;
mod metrics;
mod narration;
mod publisher;
mod recall;
mod reloader;
mod server;
mod store_watcher;
mod subscription;
mod supervisor;

use std::net::ToSocketAddrs;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use rrsi_operators::intake::Intake;
use rrsi_store::Writer;
use rrsi_store::catalog::Catalog;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

pub use self::http::openapi::document as openapi;
pub use self::server::Server;
pub use self::store_watcher::STORE_POLL;
use self::store_watcher::StoreWatcher;
use crate::cli::ReadOptions;
use crate::cluster::First;
use crate::site::Site;
use crate::source::Source;

/// How long requests under way may take once a stop has been asked for.
const DRAIN: Duration = Duration::from_secs(10);
/// Handlers only look things up; all slow work is on other threads.
const HTTP_THREADS: usize = 2;

pub fn run(
    site: Site,
    sources: Vec<Source>,
    listen: &str,
    options: ReadOptions,
    on_ready: impl FnOnce(Arc<Server>) -> std::io::Result<()>,
) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(HTTP_THREADS).enable_all().build()?;
    let context = runtime.enter();
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    sources.iter().try_for_each(|source| source.check(&site))?;
    let history = Arc::new(Writer::open(&site.folder, &site.config.harness)?);
    let wanted = listen.to_socket_addrs().and_then(|mut found| found.next().ok_or(std::io::ErrorKind::NotFound.into()));
    let wanted = wanted.with_context(|| format!("`{listen}` is not a host and port to listen on"))?;
    http::check_exposure(wanted, &site.config)?;
    let tls = http::Tls::load(&site)?;
    let listener = runtime.block_on(TcpListener::bind(wanted)).with_context(|| format!("cannot listen on {listen}"))?;
    let address = listener.local_addr()?;

    let catalog = Catalog::open(&site.folder)?;
    let _serving = site.folder.lock_for_serving()?;
    rrsi_control::versions::declare(&catalog, &site.config)?;
    catalog.end_leases()?;
    let positions = options.positions(&catalog)?;
    let intake = Arc::<Intake>::default();
    let open_cluster = |address| {
        let intake = Arc::clone(&intake);
        First::open(address, &site, &history, &sources, move || intake.interrupt())
    };
    let cluster = options.cluster.map(open_cluster).transpose()?;
    let server =
        Arc::new(Server::new(site, address, sources, intake, cluster, recall::Recalls::new(Arc::clone(&history))));
    let mut store_watcher = StoreWatcher::new(Arc::clone(&server), catalog)?;
    store_watcher.refresh()?;
    if !address.ip().is_loopback() && !server.has_tls {
        tracing::warn!("without `tls` in harness_config.yaml, tokens and steps cross the network in the clear");
    }

    let dataflow = tokio::task::spawn_blocking({
        let (server, history) = (Arc::clone(&server), Arc::clone(&history));
        move || flow::run(&server, &history, options.workers(), positions).inspect_err(|_| server.stop())
    });
    server.spawn(move |_| store_watcher.run());
    server.spawn(move |server| compactor::run(server, &history));
    server.spawn(alarm::run);
    server.spawn(reloader::run);
    server.spawn(publisher::run);
    server.spawn(recall::run);
    let control = tokio::spawn(supervisor::run(Arc::clone(&server)));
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
        server.intake.close();
        control.await?;
        dataflow.await.map_err(|_| anyhow!("the dataflow panicked"))?
    });
    drop(context);
    runtime.shutdown_background();
    outcome
}
