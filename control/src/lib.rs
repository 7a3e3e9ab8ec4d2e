//! The reflector turns findings into suggestions, the regulator decides on each, and rollouts
//! prove those that pass. Follow a suggestion through [`regulator`], then [`rollouts`].
//! Advice that no parameter can hold takes the same way into [`lessons`], and [`memory`] serves it.

mod alerts;
mod anchor;
pub mod audit;
mod blanks;
mod candidate;
mod day_figures;
mod delivery;
pub mod digest;
mod endpoint;
mod lessons;
mod memory;
pub mod people;
mod reflector;
mod regulator;
mod requests;
mod retries;
mod rollouts;
pub mod service;
mod suite;
mod templates;
mod tuning;
pub mod versions;

use std::path::PathBuf;
use std::sync::Arc;

use rrsi_model::config::{Config, HARNESS_FILE};
use rrsi_model::models::ModelError;
use rrsi_model::query::{QueryError, Snapshot, Sql};
use rrsi_model::time::Time;
use rrsi_store::StoreError;
use rrsi_store::catalog::Catalog;

pub use self::candidate::Proposal;
pub use self::memory::{Shelf, Study, Work, working_memory};
pub use self::reflector::Reflection;
pub use self::requests::{Reply, Request};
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
    Model(#[from] ModelError),
    #[error("{HARNESS_FILE}: {0}")]
    Setting(String),
    /// What was asked cannot be done as things stand.
    #[error("{0}")]
    Refused(String),
}

pub type Result<T> = std::result::Result<T, ControlError>;

/// Finds the faults of a config that only this crate can see, before anything depends on it.
pub fn check_config(config: &Config) -> Result<()> {
    templates::check_templates(config)?;
    delivery::channels(&config.harness.notify).map_err(ControlError::Setting)?;
    config.harness.suite.iter().try_for_each(|suite| suite::endpoint(suite).map(drop)).map_err(ControlError::Setting)
}

pub struct Control<S> {
    config: Arc<Config>,
    catalog: Catalog,
    sql: S,
    /// Where the regression suite's command runs.
    pub config_folder: Option<PathBuf>,
    /// Replaces both clocks.
    pub simulated_now: Option<Time>,
    /// What was put off before this time is due, since the config that put it off has changed.
    configured_at: Time,
    scratch: Scratch,
}

/// What saves work from one round to the next. Losing it changes no decision.
#[derive(Default)]
struct Scratch {
    retries: retries::Retries,
    suites: suite::Runs,
    evidence: rollouts::EvidenceCache,
    drafting: lessons::Attempts,
    /// Refusals up to this journal entry have been looked at.
    escalated_to: i64,
}

impl<S: Sql> Control<S> {
    pub fn new(config: Arc<Config>, catalog: Catalog, sql: S) -> Self {
        let (config_folder, simulated_now, scratch) = Default::default();
        Self { config, catalog, sql, config_folder, simulated_now, configured_at: Time::now(), scratch }
    }

    /// `sql` must have the same config.
    pub fn reconfigure(&mut self, config: Arc<Config>, sql: S) {
        let suites = std::mem::take(&mut self.scratch).suites;
        if config.harness.suite == self.config.harness.suite {
            self.scratch.suites = suites;
        }
        (self.config, self.sql, self.configured_at) = (config, sql, Time::now());
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    fn snapshot(&self) -> Result<Snapshot> {
        let snapshot = self.catalog.snapshot()?;
        Ok(self.simulated_now.map_or(snapshot, |now| snapshot.at(now)))
    }

    fn wall_now(&self) -> Time {
        self.simulated_now.unwrap_or_else(Time::now)
    }
}
