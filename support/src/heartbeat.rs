//! Lets one thread see that another has stopped making progress.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// The time of the last beat. It has none while its thread waits for something that is not its own work.
#[derive(Clone, Default)]
pub struct Heartbeat(Arc<Mutex<Option<Instant>>>);

impl Heartbeat {
    pub fn beat(&self) {
        *self.0.lock() = Some(Instant::now());
    }

    /// However long `wait` takes, it does not count as silence.
    pub fn while_waiting<T>(&self, wait: impl FnOnce() -> T) -> T {
        *self.0.lock() = None;
        let outcome = wait();
        self.beat();
        outcome
    }

    pub fn silence(&self) -> Duration {
        self.0.lock().map_or(Duration::ZERO, |last| last.elapsed())
    }
}
