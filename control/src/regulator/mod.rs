//! The regulator decides on each suggestion, whoever made it.
//!
//! Every decision on a proposal is made and recorded under the decider's lock, so the spend that the anchors see is
//! all that there is.

mod client;
mod recording;
mod requests;
mod retries;

pub use self::client::{ask_control, await_served};
pub(crate) use self::recording::regulate;
pub use self::requests::{Reply, Request, answer_next, handle_request};
pub use self::retries::Retrier;
