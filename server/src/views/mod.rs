//! The live views as JSON: whole, and as a feed of changes that all subscribers share.

mod feed;
mod rows;
mod topic;

pub use self::feed::{Feed, run as run_feed};
pub use self::rows::{LiveView, Unavailable};
pub use self::topic::{Change, Cursor, Interruption};
