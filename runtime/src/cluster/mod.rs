//! Several processes as one dataflow.
//!
//! The leader is `serve` or `ingest`, and has the data folder. The others are `rrsi join`,
//! and keep nothing. An epoch is one dataflow across those who are there: whenever one comes or
//! goes, the next epoch starts from the last commit.

mod leader;
mod link;
mod listener;
pub mod member;
mod membership;
mod mesh;
mod messages;

pub use self::leader::Leader;
pub(crate) use self::messages::EpochOutcome;
