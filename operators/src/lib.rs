//! The dataflow of rrsi, on timely and differential-dataflow. Start at `dataflow.rs`.
//!
//! Dataflow time is a [`Tick`] of about 100 ms, and event time is data: no watermark drops
//! anything, and a late step corrects the slice of time that it belongs to.

mod archive;
mod background;
mod by_tick;
pub mod call_totals;
mod clock;
mod dataflow;
mod difference;
pub mod fold;
mod gather;
pub mod intake;
mod labels;
mod late;
pub mod live;
pub mod network;
pub mod own_views;
mod panes;
mod resends;
pub mod rows;
mod run_state;
mod seen;
mod session_table;
mod sessions;
mod shared_key;
pub mod totals;
mod traces;
mod view_keys;
mod views;
mod window;
mod worker;

pub type Tick = u64;

type Flow<'scope, D> = timely::dataflow::StreamVec<'scope, Tick, D>;

/// The session table and the draft of its commit share one copy.
type Summary = (rrsi_model::Label, std::sync::Arc<rrsi_model::session::Session>);

pub use clock::Clock;
pub use run_state::{CurrentClassifier, CurrentTrials, Dataflow, DataflowError};
pub use shared_key::SharedKey;
pub use traces::RESUMED;

#[cfg(test)]
mod tests;
