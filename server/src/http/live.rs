//! The dataflow's own views, whole or as server-sent events.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use futures::{StreamExt, TryStreamExt, stream};
use rrsi_config::{Role, Stream};
use rrsi_store::catalog::Catalog;
use serde::Deserialize;
use tokio::sync::OwnedSemaphorePermit;

use super::limits::{ConcurrencyLimit, blocking};
use super::{ApiError, Shared};
use crate::Server;
use crate::subscription::{StreamUpdate, ViewSubscription, journal_changes};

const EVENTS_EVERY: Duration = Duration::from_millis(10);

fn named(name: &str, among: impl Fn(&Stream) -> bool) -> Result<Stream, String> {
    Stream::from_name(name).filter(&among).ok_or_else(|| {
        let names: Vec<_> = Stream::ALL.iter().filter(|stream| among(stream)).map(|stream| stream.name()).collect();
        format!("`{name}` is not one of {}", names.join(", "))
    })
}

/// The rows of a live view, ahead of the commit
#[utoipa::path(
    get,
    path = "/v1/live/{view}",
    operation_id = "live_view",
    params(("view" = String, Path, description = "tool_health, model_health, cost_ledger or drift")),
    responses((status = 200, description = "Its rows", body = [Object]))
)]
pub async fn view(
    State(server): Shared,
    Extension(limit): Extension<Arc<ConcurrencyLimit>>,
    Path(name): Path<String>,
) -> Result<Response, ApiError> {
    let view =
        named(&name, |stream| stream.is_view()).map_err(|problem| ApiError::new(StatusCode::NOT_FOUND, problem))?;
    let live = server.driver.views().ok_or_else(|| ApiError::unavailable("rrsi is loading its history"))?;
    limit
        .run(move || {
            let rows = ViewSubscription::default()
                .changes(&live, &[view].into())
                .into_iter()
                .filter_map(|change| change.value);
            Ok(Json(Vec::from_iter(rows)).into_response())
        })
        .await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// With commas between them.
    streams: Option<String>,
    /// A journal entry.
    after: Option<i64>,
}

struct Subscriber {
    server: Arc<Server>,
    /// Its token is checked again at each turn, so that changing it ends the stream.
    headers: HeaderMap,
    streams: BTreeSet<Stream>,
    views: ViewSubscription,
    catalog: Catalog,
    after: i64,
    _permit: OwnedSemaphorePermit,
}

impl Subscriber {
    fn changes(&mut self) -> anyhow::Result<Vec<StreamUpdate>> {
        let mut changes =
            self.server.driver.views().map(|live| self.views.changes(&live, &self.streams)).unwrap_or_default();
        changes.extend(journal_changes(&self.catalog, &mut self.after, &self.streams)?);
        Ok(changes)
    }

    async fn next(mut self) -> anyhow::Result<Option<(Vec<StreamUpdate>, Self)>> {
        tokio::time::sleep(EVENTS_EVERY).await;
        if self.server.is_stopping() || super::access::require(Role::Reader, &self.server, &self.headers).is_err() {
            return Ok(None);
        }
        tokio::task::spawn_blocking(move || Ok(Some((self.changes()?, self)))).await?
    }
}

/// Follow the live views and the journal
///
/// Every row of the views, then each change. The journal starts from now, or from where a client left off.
#[utoipa::path(
    get,
    path = "/v1/events",
    params(
        ("streams" = Option<String>, Query, description = "Their names, with commas between them"),
        ("after" = Option<i64>, Query, description = "A journal entry to resume after"),
    ),
    responses((status = 200, description = "Server-sent events", body = String, content_type = "text/event-stream"))
)]
pub async fn events(
    State(server): Shared,
    Extension(limit): Extension<Arc<ConcurrencyLimit>>,
    Query(options): Query<Options>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, ApiError> {
    let streams = match options.streams {
        Some(names) => names
            .split(',')
            .map(|name| named(name.trim(), |_| true))
            .collect::<Result<_, _>>()
            .map_err(ApiError::bad_request)?,
        None => Stream::ALL.iter().copied().collect(),
    };
    let resumed = headers.get("last-event-id").and_then(|id| id.to_str().ok()?.parse().ok()).or(options.after);
    let _permit = limit.acquire(1).await?;
    let listener = blocking(move || {
        let catalog = Catalog::open_to_read(&server.context().folder)?;
        let after = resumed.unwrap_or(catalog.snapshot()?.journal);
        Ok(Subscriber { server, headers, streams, views: ViewSubscription::default(), catalog, after, _permit })
    });
    let changes = stream::try_unfold(listener.await?, Subscriber::next)
        .map_ok(|changes| stream::iter(changes).map(|change| anyhow::Ok(event(change))));
    Ok(Sse::new(changes.try_flatten()).keep_alive(KeepAlive::default()))
}

fn event(StreamUpdate { stream, mut key, value, entry }: StreamUpdate) -> Event {
    let data = value.unwrap_or_else(|| {
        key["removed"] = true.into();
        key
    });
    let event = Event::default().event(stream.name()).data(data.to_string());
    entry.into_iter().fold(event, |event, entry| event.id(entry.to_string()))
}
