//! The parent's side of a query runner.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rrsi_config::SqlKind;
use rrsi_config::{Config, SqlLimits};
use rrsi_decisions::query::{Answer, Query, QueryError, Snapshot, Sql};
use rrsi_store::folder::{Folder, Lock};
use rrsi_support::child::{ChildRunner, Failure};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tempfile::TempDir;

use crate::Checked;
use crate::FileType;
use crate::child::{QueryRequest, Setup};

/// Starts its child at the first query, and again after any query that ends it.
pub struct Runner {
    child: ChildRunner,
    folder: Folder,
    config: Arc<Config>,
    /// Owned here, because a child that is killed cannot remove it.
    spill: Option<TempDir>,
    _reading: Option<Lock>,
}

impl Runner {
    /// `command` must run [`crate::serve_queries`]. Snapshots that are taken after this stay readable.
    pub fn new(mut command: Command, folder: Folder, config: Arc<Config>) -> Self {
        command.stderr(Stdio::null());
        let child = ChildRunner::new(command, Duration::from_secs(config.harness.sql.seconds.get().into()));
        Self { _reading: folder.lock_for_reading(), child, folder, config, spill: None }
    }

    /// Finds the faults that this file of the config has whatever its data. The error names the file and the place.
    pub fn check(&mut self, kind: SqlKind, name: &str, snapshot: Snapshot) -> Result<Checked, String> {
        let query = Box::new(Query::new(self.config.sql_of(kind).get(name).cloned().unwrap_or_default(), snapshot));
        self.request(&QueryRequest::Check(kind, name.to_owned(), query)).map_err(|error| error.in_file(kind, name))
    }

    /// Into a file that exists and is empty. Returns how many rows there were.
    pub fn export(&mut self, query: Query, path: &Path, file_type: FileType) -> Result<u64, QueryError> {
        self.request(&QueryRequest::Export(Box::new(query), path.to_owned(), file_type))
    }

    fn request<Reply: DeserializeOwned>(&mut self, request: &QueryRequest) -> Result<Reply, QueryError> {
        let setup = || {
            let spill = self.spill.insert(tempfile::Builder::new().prefix("rrsi-sql-").tempdir()?);
            Ok(Setup { folder: self.folder.clone(), config: Arc::clone(&self.config), spill: spill.path().to_owned() })
        };
        let began = Instant::now();
        let reply: Result<Box<RawValue>, QueryError> =
            self.child.request(setup, request).map_err(|failure| self.explain(&failure))?;
        tracing::debug!(seconds = began.elapsed().as_secs_f64(), has_failed = reply.is_err(), "a query has ended");
        serde_json::from_str(reply?.get()).map_err(|error| QueryError::new(format!("cannot read the result: {error}")))
    }

    fn explain(&mut self, failure: &Failure) -> QueryError {
        self.spill = None;
        let SqlLimits { memory_mib, seconds, .. } = self.config.harness.sql;
        QueryError::new(match failure {
            Failure::OutOfMemory => {
                format!("the query passed its limit of {memory_mib} MiB (sql.memory_mib in harness_config.yaml)")
            }
            Failure::OutOfTime => {
                format!("the query passed its limit of {seconds} s (sql.seconds in harness_config.yaml)")
            }
            Failure::Exited(status) => {
                format!("the query ended its runner ({status}); it may be too large or too deeply nested")
            }
            Failure::Io(error) => format!("the query runner was lost: {error}"),
        })
    }
}

impl Sql for Runner {
    fn ask(&mut self, query: &Query) -> Result<Answer, QueryError> {
        self.request(&QueryRequest::Rows(Box::new(query.clone())))
    }
}
