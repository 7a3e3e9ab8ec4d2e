//! A body of steps or spans, from the socket to its commit.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::{HeaderValue, StatusCode};
use futures::TryStreamExt;
use futures::future::try_join_all;
use rrsi_formats::otlp::MAX_REQUEST_BYTES;
use rrsi_model::intake::{Chunk, Tally};
use rrsi_sources::posted;
use tokio::sync::oneshot;

use super::ApiError;
use super::limits::{ConcurrencyLimit, STEP_BYTES, STEP_REQUESTS, blocking, in_upload_time};
use crate::Server;

/// As sent, and again once decompressed.
const MAX_BYTES: usize = MAX_REQUEST_BYTES;
const COMMIT_TIME: Duration = Duration::from_mins(1);

pub struct UploadBudget {
    memory: ConcurrencyLimit,
    threads: ConcurrencyLimit,
}

impl Default for UploadBudget {
    fn default() -> Self {
        Self { memory: ConcurrencyLimit::new(STEP_BYTES), threads: ConcurrencyLimit::new(STEP_REQUESTS) }
    }
}

/// Queues chunks, and keeps what will tell of their commits.
pub struct Queue {
    server: Arc<Server>,
    receipts: Vec<oneshot::Receiver<Tally>>,
}

impl Queue {
    pub fn origin(&self) -> usize {
        self.server.driver.sources.len()
    }

    pub fn push(&mut self, chunk: Chunk) -> Result<(), ApiError> {
        let (committed, receipt) = oneshot::channel();
        self.receipts.push(receipt);
        self.server.driver.intake.push_awaited(chunk, |tally| drop(committed.send(tally))).map_err(|_| not_committed())
    }
}

impl UploadBudget {
    /// `enqueue` runs on a thread that may wait.
    pub async fn commit(
        &self,
        server: Arc<Server>,
        body: Body,
        enqueue: impl FnOnce(Vec<u8>, &mut Queue) -> Result<(), ApiError> + Send + 'static,
    ) -> Result<Tally, ApiError> {
        let stated_bytes = body.size_hint().exact().map(|length| length as usize);
        if stated_bytes.is_some_and(|length| length > MAX_BYTES) {
            return Err(ApiError::too_large(MAX_BYTES));
        }
        if server.driver.is_paused() {
            return Err(ApiError::unavailable(
                "rrsi takes no steps at present, and /healthz tells a reader why; send them again",
            ));
        }
        let memory = self.memory.acquire(stated_bytes.unwrap_or(MAX_BYTES)).await?;
        let bytes = in_upload_time(receive(body)).await??;
        let thread = self.threads.acquire(1).await?;
        let receipts = blocking(move || {
            let _permits = (memory, thread);
            let mut queue = Queue { server, receipts: Vec::new() };
            enqueue(bytes, &mut queue).map(|()| queue.receipts)
        });

        let mut total = Tally::default();
        let receipts = try_join_all(receipts.await?);
        let tallies = tokio::time::timeout(COMMIT_TIME, receipts).await.ok().and_then(Result::ok);
        tallies.ok_or_else(not_committed)?.iter().for_each(|tally| total.add(tally));
        Ok(total)
    }
}

async fn receive(body: Body) -> Result<Vec<u8>, ApiError> {
    let append = |mut bytes: Vec<u8>, more: Bytes| async move {
        bytes.extend_from_slice(&more);
        if bytes.len() > MAX_BYTES { Err(ApiError::too_large(MAX_BYTES)) } else { Ok(bytes) }
    };
    body.into_data_stream().map_err(ApiError::bad_request).try_fold(Vec::new(), append).await
}

pub fn is_gzipped(encoding: Option<&HeaderValue>) -> Result<bool, ApiError> {
    match encoding.map(|name| name.as_bytes().to_ascii_lowercase()).as_deref() {
        None | Some(b"identity") => Ok(false),
        Some(b"gzip") => Ok(true),
        Some(_) => {
            Err(ApiError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "the only Content-Encoding that is read is gzip"))
        }
    }
}

pub fn gunzip(compressed: &[u8]) -> Result<Vec<u8>, ApiError> {
    let bytes = posted::gunzip(compressed, MAX_BYTES);
    bytes
        .map_err(|error| ApiError::bad_request(format!("the body is not gzip: {error}")))?
        .ok_or(ApiError::too_large(MAX_BYTES))
}

fn not_committed() -> ApiError {
    ApiError::unavailable(
        "the records may not be committed, because rrsi is behind or a part of it stopped; send them again, and each still counts once",
    )
}
