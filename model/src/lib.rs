//! What rrsi talks about: records, panes, config and suggestions. Nothing here does I/O.

pub mod alert;
pub mod anchor_cases;
pub mod batch;
pub mod boundary;
pub mod classify;
pub mod config;
mod decimal;
pub mod decision;
pub mod decode;
pub mod dictionary;
pub mod drift;
pub mod episode;
pub mod evaluator;
pub mod finding;
pub mod history;
pub mod intake;
mod json;
pub mod lesson;
pub mod litellm;
pub mod lookup;
pub mod mapping;
pub mod memory;
pub mod models;
pub mod money;
pub mod named;
pub mod otlp;
pub mod pane;
pub mod planning;
pub mod query;
pub mod record;
mod request;
pub mod rollout;
pub mod session;
pub mod spreadsheet;
pub mod suggestion;
pub mod time;
pub mod trace;
pub mod tuning;

/// A short name, such as an agent, a tool or a session id. Most fit inline.
pub type Label = compact_str::CompactString;
