//! Several processes as one dataflow.
//!
//! The first process is `serve` or `ingest`, and has the data folder. The others are `rrsi join`,
//! and keep nothing. A round is one dataflow across those who are there: whenever one comes or
//! goes, the next round starts from the last commit.

mod door;
mod first;
mod link;
pub mod member;
mod mesh;
mod messages;
mod roster;

pub use self::first::First;
