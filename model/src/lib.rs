//! The nouns that all crates share: a step's [`record`], a [`session`]'s summary, the [`pane`]s that they are summed
//! into, time and money. Nothing here does I/O, reads the config or decides anything.

pub mod batch;
pub mod dictionary;
pub mod history;
pub mod intake;
pub mod money;
pub mod named;
pub mod pane;
pub mod record;
pub mod session;
pub mod text;
pub mod time;
pub mod trace;

/// A short name, such as an agent, a tool or a session id. Most fit inline.
pub type Label = compact_str::CompactString;
