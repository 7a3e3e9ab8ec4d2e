//! Plumbing that several crates share. It knows nothing of steps or agents.

pub mod backoff;
pub mod child;
pub mod decimal;
pub mod encoding;
pub mod heartbeat;
pub mod log;
pub mod priority;
pub mod problems;
