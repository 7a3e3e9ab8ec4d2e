//! How much `serve` does at once. Past that, a request waits a little or is refused.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::Refusal;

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
    pub fn refusal(self) -> Refusal {
        Refusal::busy(format!("rrsi is at its limit of {} {} at once; try again", self.at_once, self.what))
    }
}

pub struct Turns {
    limit: Limit,
    running: Arc<Semaphore>,
    waiting: Semaphore,
}

impl Turns {
    pub fn new(limit: Limit) -> Self {
        Self { limit, running: Arc::new(Semaphore::new(limit.at_once)), waiting: Semaphore::new(limit.waiting) }
    }

    pub async fn take(&self, count: usize) -> Result<OwnedSemaphorePermit, Refusal> {
        if let Ok(turn) = Arc::clone(&self.running).try_acquire_many_owned(count as u32) {
            return Ok(turn);
        }
        let _place = self.waiting.try_acquire().map_err(|_| self.limit.refusal())?;
        let turn = timeout(WAITING_TIME, Arc::clone(&self.running).acquire_many_owned(count as u32)).await;
        turn.ok().and_then(Result::ok).ok_or_else(|| self.limit.refusal())
    }
}

pub async fn in_upload_time<T>(upload: impl Future<Output = T>) -> Result<T, Refusal> {
    let too_slow = |_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body took over a minute to come");
    timeout(UPLOAD_TIME, upload).await.map_err(too_slow)
}
