//! How much `serve` does at once. Past that, a request waits a little or is refused.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::ApiError;

/// For every body but those of steps and spans.
pub const MAX_BODY_BYTES: usize = 1 << 20;
/// A sender that stalls must give its room back.
const UPLOAD_TIME: Duration = Duration::from_mins(1);
const WAITING_TIME: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct Limit {
    what: &'static str,
    pub at_once: usize,
    /// How many more requests may wait for a turn.
    waiting: usize,
}

pub const STEP_BYTES: Limit = Limit { what: "bytes of steps", at_once: 512 << 20, waiting: 1000 };
/// Each may unpack a whole body. One that only waits for its commit is not counted.
pub const STEP_REQUESTS: Limit = Limit { what: "requests with steps", at_once: 8, waiting: 5000 };
/// Each may take the whole memory limit of a query.
pub const QUERIES: Limit = Limit { what: "queries", at_once: 2, waiting: 32 };
pub const PROPOSALS: Limit = Limit { what: "suggestions", at_once: 100, waiting: 0 };
/// Each has a model of its own in memory.
pub const RECALLS: Limit = Limit { what: "recalls", at_once: 2, waiting: 200 };
pub const LONG_CHECKS: Limit = Limit { what: "checks of long answers", at_once: 8, waiting: 200 };
pub const LIVE_VIEWS: Limit = Limit { what: "reads of live views", at_once: 4, waiting: 100 };
pub const EXPLANATIONS: Limit = Limit { what: "explanations", at_once: 4, waiting: 100 };
pub const SCRAPES: Limit = Limit { what: "reads of metrics", at_once: 2, waiting: 20 };
pub const EVENT_STREAMS: Limit = Limit { what: "event streams", at_once: 64, waiting: 0 };

impl Limit {
    pub fn api_error(self) -> ApiError {
        ApiError::busy(format!("rrsi is at its limit of {} {} at once; try again", self.at_once, self.what))
    }
}

pub struct ConcurrencyLimit {
    limit: Limit,
    running: Arc<Semaphore>,
    waiting: Semaphore,
}

impl ConcurrencyLimit {
    pub fn new(limit: Limit) -> Self {
        Self { limit, running: Arc::new(Semaphore::new(limit.at_once)), waiting: Semaphore::new(limit.waiting) }
    }

    /// Runs `work` on a thread that may wait. It keeps its permit to its end, even if the caller has gone.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let permit = self.acquire(1).await?;
        blocking(move || {
            let _permit = permit;
            work()
        })
        .await
    }

    pub async fn acquire(&self, count: usize) -> Result<OwnedSemaphorePermit, ApiError> {
        if let Ok(permit) = Arc::clone(&self.running).try_acquire_many_owned(count as u32) {
            return Ok(permit);
        }
        let _place = self.waiting.try_acquire().map_err(|_| self.limit.api_error())?;
        let permit = timeout(WAITING_TIME, Arc::clone(&self.running).acquire_many_owned(count as u32)).await;
        permit.ok().and_then(Result::ok).ok_or_else(|| self.limit.api_error())
    }
}

pub async fn in_upload_time<T>(upload: impl Future<Output = T>) -> Result<T, ApiError> {
    let too_slow = |_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "the body took over a minute to come");
    timeout(UPLOAD_TIME, upload).await.map_err(too_slow)
}

/// For work that waits on a disk, a process or a full queue.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ApiError> + Send + 'static,
) -> Result<T, ApiError> {
    tokio::task::spawn_blocking(work).await.map_err(|_| ApiError::unavailable("rrsi is stopping"))?
}
