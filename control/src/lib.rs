//! The [`reflector`] turns findings into suggestions, the [`regulator`] decides on each, and [`rollouts`] prove those
//! that pass. Each part keeps its own state, and they share nothing but the catalog. So [`service`] can run them in
//! separate threads and processes.

pub mod alerts;
mod anchor;
pub mod audit;
mod blanks;
mod candidate;
mod day_figures;
pub mod digest;
mod endpoint;
mod examination;
mod notifier;
pub mod people;
pub mod reflector;
pub mod regulator;
mod rollout_plan;
pub mod rollouts;
pub mod service;
mod suite;
pub mod summary;
mod templates;
mod tuning;
pub mod versions;

use rrsi_config::{Config, HARNESS_FILE};
use rrsi_decisions::query::QueryError;
use rrsi_memory::MemoryError;
use rrsi_store::StoreError;

pub use self::candidate::Proposal;
pub use self::templates::TemplateError;

#[derive(Debug, thiserror::Error)]
pub enum ControlError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("cannot read history: {0}")]
    Query(#[from] QueryError),
    #[error(transparent)]
    Template(#[from] TemplateError),
    #[error(transparent)]
    Memory(#[from] MemoryError),
    #[error("{HARNESS_FILE}: {0}")]
    Setting(String),
    #[error(
        "the change is recorded, but in {0} s rrsi serve has not confirmed that it serves it; do not repeat it, and see /healthz"
    )]
    Unconfirmed(u64),
    /// What was asked cannot be done as things stand.
    #[error("{0}")]
    Refused(String),
}

pub type Result<T> = std::result::Result<T, ControlError>;

/// Finds the faults of a config that only this crate can see, before anything depends on it.
pub fn check_config(config: &Config) -> Result<()> {
    templates::check_templates(config)?;
    notifier::channels(&config.harness.notify).map_err(ControlError::Setting)?;
    config.harness.suite.iter().try_for_each(|suite| suite::endpoint(suite).map(drop)).map_err(ControlError::Setting)
}
