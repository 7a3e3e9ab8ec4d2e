//! The parent's side of a query runner. Each message is one line of JSON.

use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::Arc;

use rrsi_model::config::Config;
use rrsi_model::query::{Answer, Query, QueryError, Snapshot, Sql};
use rrsi_store::folder::{Folder, Lock};
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use crate::child::{OUT_OF_MEMORY, OUT_OF_TIME, Request, Setup};
use crate::export::FileType;

/// Starts its child at the first query, and again after any query that ends it.
pub struct Runner {
    command: Command,
    folder: Folder,
    config: Arc<Config>,
    process: Option<Process>,
    _reading: Option<Lock>,
}

struct Process {
    child: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
    /// Owned here, because a child that is killed cannot remove it.
    spill: TempDir,
}

impl Runner {
    /// `command` must run [`crate::serve_queries`]. Snapshots that are taken after this stay readable.
    pub fn new(mut command: Command, folder: Folder, config: Arc<Config>) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        Self { _reading: folder.lock_for_reading(), command, folder, config, process: None }
    }

    /// Finds the faults that an anchor has whatever its data. A fault in the SQL always has a place.
    pub fn check_anchor(&mut self, sql: &str, snapshot: Snapshot) -> Result<(), QueryError> {
        self.request(&Request::CheckAnchor(Box::new(Query::new(sql, snapshot))))
    }

    /// Into a file that exists and is empty. Returns how many rows there were.
    pub fn export(&mut self, query: Query, path: &Path, file_type: FileType) -> Result<u64, QueryError> {
        self.request(&Request::Export(Box::new(query), path.to_owned(), file_type))
    }

    fn start(&mut self) -> io::Result<Process> {
        let spill = tempfile::Builder::new().prefix("rrsi-sql-").tempdir()?;
        let mut child = self.command.spawn()?;
        let (requests, replies) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        let mut process = Process { child, requests, replies: BufReader::new(replies), spill };
        let spill = process.spill.path().to_owned();
        process.send(&Setup { folder: self.folder.clone(), config: Arc::clone(&self.config), spill })?;
        Ok(process)
    }

    fn explain(&self, end: io::Result<ExitStatus>) -> QueryError {
        let limits = self.config.harness.sql;
        QueryError::new(match end {
            Ok(status) if status.code() == Some(OUT_OF_MEMORY) => {
                format!(
                    "the query passed its limit of {} MiB (sql.memory_mib in harness_config.yaml)",
                    limits.memory_mib
                )
            }
            Ok(status) if status.code() == Some(OUT_OF_TIME) => {
                format!("the query passed its limit of {} s (sql.seconds in harness_config.yaml)", limits.seconds)
            }
            Ok(status) => format!("the query ended its runner ({status}); it may be too large or too deeply nested"),
            Err(error) => format!("the query runner was lost: {error}"),
        })
    }

    fn request<Reply: DeserializeOwned>(&mut self, request: &Request) -> Result<Reply, QueryError> {
        // One that was killed while idle must not fail the next query, which may be an anchor.
        let alive =
            self.process.take().and_then(|mut process| matches!(process.child.try_wait(), Ok(None)).then_some(process));
        let mut process = match alive {
            Some(process) => process,
            None => self.start().map_err(|error| QueryError::new(format!("cannot start the query runner: {error}")))?,
        };
        match process.send(request).and_then(|()| process.receive()) {
            Ok(reply) => {
                self.process = Some(process);
                reply.and_then(|answer| {
                    serde_json::from_str(answer.get())
                        .map_err(|error| QueryError::new(format!("cannot read the result: {error}")))
                })
            }
            Err(_) => Err(self.explain(process.child.wait())),
        }
    }
}

impl Sql for Runner {
    fn ask(&mut self, query: &Query) -> Result<Answer, QueryError> {
        self.request(&Request::Rows(Box::new(query.clone())))
    }
}

impl Process {
    fn send(&mut self, message: &impl serde::Serialize) -> io::Result<()> {
        self.requests.write_all((serde_json::to_string(message)? + "\n").as_bytes())
    }

    /// Fails only if the child has gone: any whole line is a reply.
    fn receive(&mut self) -> io::Result<Result<Box<serde_json::value::RawValue>, QueryError>> {
        let mut line = String::new();
        self.replies.read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if the child has already been waited for.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
