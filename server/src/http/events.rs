//! The live views and the journal as server-sent events.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, header};
use axum::response::IntoResponse;
use futures::stream;
use rrsi_config::{Role, Stream};
use rrsi_store::catalog::Catalog;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::time::{Instant, sleep_until, timeout};

use super::limits::{ConcurrencyLimit, blocking};
use super::{ApiError, Shared};
use crate::Server;
use crate::journal_stream::{JournalUpdate, journal_changes, merged};
use crate::views::{Change, Cursor, LiveView};

const ROWS_AT_ONCE: usize = 500;
/// All subscribers share this. Past it, each gets a row's states less often.
const BYTES_PER_SECOND: f64 = 24e6;
const LOOK_EVERY: Duration = Duration::from_millis(250);
const KEEP_ALIVE: Duration = Duration::from_secs(15);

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
    /// By name. One that fails is left out from then on.
    views: Vec<(String, Cursor)>,
    journal_streams: BTreeSet<Stream>,
    after: i64,
    news: watch::Receiver<i64>,
    rests_until: Instant,
    _permit: OwnedSemaphorePermit,
}

/// JSON has no line break, so it needs no more than one `data` line.
fn write_event(text: &mut String, name: &str, data: &str) {
    text.extend(["event: ", name, "\ndata: ", data, "\n\n"]);
}

impl Subscriber {
    fn write_views(&mut self, text: &mut String) {
        self.views.retain_mut(|(name, cursor)| match cursor.peek(ROWS_AT_ONCE) {
            Ok((changes, position)) => {
                for Change { key, row } in changes {
                    let removed =
                        || merged(serde_json::from_str(&key).unwrap_or(Value::Null), json!({"removed": true}));
                    write_event(text, name, &row.unwrap_or_else(|| removed().to_string().into()));
                }
                cursor.advance(position);
                true
            }
            Err(problem) => {
                write_event(text, "failure", &json!({"stream": name, "error": problem.to_string()}).to_string());
                false
            }
        });
    }

    async fn write_journal(&mut self, text: &mut String) -> anyhow::Result<()> {
        let folder = self.server.context.borrow().folder.clone();
        let streams = self.journal_streams.clone();
        let mut after = self.after;
        let read =
            move || anyhow::Ok((journal_changes(&Catalog::open_to_read(&folder)?, &mut after, &streams)?, after));
        let (updates, after) = tokio::task::spawn_blocking(read).await??;
        self.after = after;
        for JournalUpdate { stream, value, entry, .. } in updates {
            writeln!(text, "event: {stream}\ndata: {value}\nid: {entry}\n")?;
        }
        Ok(())
    }

    /// The next piece of the stream, or `None` at its end.
    async fn next(mut self) -> anyhow::Result<Option<(String, Self)>> {
        sleep_until(self.rests_until).await;
        let began = Instant::now();
        let mut text = String::new();
        while text.is_empty() {
            let is_allowed = super::access::require(Role::Reader, &self.server, &self.headers).is_ok();
            if self.server.is_stopping() || !is_allowed || (self.views.is_empty() && self.journal_streams.is_empty()) {
                return Ok(None);
            }
            let last_entry = *self.news.borrow_and_update();
            self.write_views(&mut text);
            if !self.journal_streams.is_empty() && self.after < last_entry {
                self.write_journal(&mut text).await?;
            } else if text.is_empty() && began.elapsed() >= KEEP_ALIVE {
                text += ":\n\n";
            } else if text.is_empty() {
                drop(timeout(LOOK_EVERY, self.news.changed()).await);
            }
        }
        let subscribers = self.server.feed.news.receiver_count() as f64;
        self.rests_until = Instant::now() + Duration::from_secs_f64(text.len() as f64 * subscribers / BYTES_PER_SECOND);
        Ok(Some((text, self)))
    }
}

/// Follow the live views and the journal
///
/// Every row of the views, then each change. The journal starts from now, or from where a client left off.
#[utoipa::path(
    get,
    path = "/v1/events",
    params(
        ("streams" = Option<String>, Query, description = "Their names, with commas between them [default: all built-in ones]"),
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
    let context = server.context();
    let built_in = || Stream::ALL.iter().map(|stream| stream.name());
    let names: BTreeSet<_> = options
        .streams
        .as_ref()
        .map_or_else(|| built_in().collect(), |names| names.split(',').map(str::trim).collect());
    let known = Vec::from_iter(built_in().chain(context.config.views.keys().map(String::as_str)));
    if let Some(name) = names.iter().find(|name| !known.contains(name)) {
        return Err(ApiError::bad_request(format!("`{name}` is not one of {}", known.join(", "))));
    }
    let _permit = limit.acquire(1).await?;
    let resumed = headers.get("last-event-id").and_then(|id| id.to_str().ok()?.parse().ok()).or(options.after);
    let folder = context.folder.clone();
    let after = blocking(move || Ok(resumed.unwrap_or(Catalog::open_to_read(&folder)?.snapshot()?.journal))).await?;
    let views = LiveView::names(&context.config).filter(|name| names.contains(name));
    let subscriber = Subscriber {
        views: views.map(|name| (name.to_owned(), server.feed.subscribe(name))).collect(),
        journal_streams: names
            .iter()
            .filter_map(|name| Stream::from_name(name))
            .filter(|stream| !stream.is_view())
            .collect(),
        news: server.feed.news.subscribe(),
        rests_until: Instant::now(),
        server,
        headers,
        after,
        _permit,
    };
    let headers = [(header::CONTENT_TYPE, "text/event-stream"), (header::CACHE_CONTROL, "no-cache")];
    Ok((headers, Body::from_stream(stream::try_unfold(subscriber, Subscriber::next))))
}
