//! The waits between attempts at something that keeps failing.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

const FIRST_WAIT: Duration = Duration::from_millis(500);

/// Each wait is twice the last, up to a limit. Jitter adds up to as much again, so that processes which failed
/// together do not retry together.
pub struct Backoff {
    policy: ExponentialBuilder,
    waits: ExponentialBackoff,
}

impl Backoff {
    /// No wait is longer than `longest`, jitter included.
    pub fn up_to(longest: Duration) -> Self {
        let limits = ExponentialBuilder::new().with_min_delay(FIRST_WAIT).with_max_delay(longest / 2);
        let policy = limits.with_jitter().without_max_times();
        Self { policy, waits: policy.build() }
    }

    pub fn next_wait(&mut self) -> Duration {
        self.waits.next().expect("the attempts have no limit")
    }

    /// Call it after a success.
    pub fn reset(&mut self) {
        self.waits = self.policy.build();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_grow_to_their_limit_and_start_again_after_a_reset() {
        let longest = Duration::from_secs(30);
        let mut backoff = Backoff::up_to(longest);
        let waits = Vec::from_iter((0..100).map(|_| backoff.next_wait()));
        assert!(waits[10..].iter().all(|wait| (longest / 2..=longest).contains(wait)));
        assert!(waits[10..].iter().any(|wait| *wait != waits[10]), "they have no jitter");
        backoff.reset();
        assert!(backoff.next_wait() <= 2 * FIRST_WAIT);
    }
}
