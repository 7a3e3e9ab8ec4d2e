//! What one thread needs to read the store and act on it. The parts of control and memory keep their own state, and
//! are lent a workspace for each call.

use std::sync::Arc;

use rrsi_config::Config;
use rrsi_decisions::query::{Query, QueryError, Snapshot, Sql};
use rrsi_model::time::Time;
use rrsi_support::heartbeat::Heartbeat;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::Result;
use crate::catalog::Catalog;
use crate::folder::Lock;

pub struct Workspace {
    pub config: Arc<Config>,
    pub catalog: Catalog,
    /// It must have the same config.
    pub sql: Box<dyn Sql + Send>,
    /// Replaces both the wall clock and the time of the newest step.
    pub simulated_now: Option<Time>,
    pub heartbeat: Heartbeat,
}

impl Workspace {
    pub fn new(config: Arc<Config>, catalog: Catalog, sql: impl Sql + Send + 'static) -> Self {
        Self { config, catalog, sql: Box::new(sql), simulated_now: None, heartbeat: Heartbeat::default() }
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        let snapshot = self.catalog.snapshot()?;
        Ok(self.simulated_now.map_or(snapshot, |now| snapshot.at(now)))
    }

    pub fn wall_now(&self) -> Time {
        self.simulated_now.unwrap_or_else(Time::now)
    }

    pub fn rows<Row: DeserializeOwned>(&mut self, query: Query) -> std::result::Result<Vec<Row>, QueryError> {
        self.sql.ask(&query)?.into_rows()
    }

    pub fn session_ids(&mut self, query: Query) -> std::result::Result<Vec<String>, QueryError> {
        Ok(self.rows::<SessionId>(query)?.into_iter().map(|row| row.session_id).collect())
    }

    /// Waits for other deciders, so that two decisions cannot spend the same budget.
    pub fn lock_for_deciding(&self) -> Result<Lock> {
        self.heartbeat.while_waiting(|| self.catalog.folder().lock_for_deciding())
    }
}

/// A row of a query for sessions.
#[derive(Deserialize)]
struct SessionId {
    session_id: String,
}
