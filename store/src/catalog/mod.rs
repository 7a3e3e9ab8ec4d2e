//! The catalog: one database, used through four interfaces. All of its SQL is in this module, and no type of the
//! database driver leaves it. One transaction may span them all; see [`Catalog::atomically`].
//!
//! | Interface | Holds |
//! |---|---|
//! | [`Manifest`] | Files, commits and offsets |
//! | [`Journal`] | Decisions, rollouts, config versions and alerts, append-only |
//! | [`Mailbox`] | Requests, deliveries, leases and status |
//! | [`Memories`] | Lessons, remembered episodes and model-labelled scores |

pub mod figures;
pub mod journal;
pub mod mailbox;
pub mod manifest;
pub mod memories;
mod sqlite;
pub mod tables;

use std::path::PathBuf;

use rrsi_decisions::query::Snapshot;
use rrsi_model::time::Time;
use rusqlite::{Connection, Params, Row, Transaction, TransactionBehavior, params};

use self::journal::Journal;
use self::mailbox::Mailbox;
use self::manifest::Manifest;
use self::memories::Memories;
use crate::folder::Folder;
use crate::{Result, StoreError};

pub use self::sqlite::FORMAT_VERSION;
pub(crate) use self::sqlite::check_header;

pub struct Catalog {
    connection: Connection,
    folder: Folder,
    file_path: PathBuf,
}

impl Catalog {
    pub fn manifest(&self) -> Manifest<'_> {
        Manifest { db: self }
    }

    pub fn journal(&self) -> Journal<'_> {
        Journal { db: self }
    }

    pub fn mailbox(&self) -> Mailbox<'_> {
        Mailbox { db: self }
    }

    pub fn memories(&self) -> Memories<'_> {
        Memories { db: self }
    }

    pub fn folder(&self) -> &Folder {
        &self.folder
    }

    /// All that `work` writes, or nothing; and what it reads cannot change meanwhile.
    pub fn atomically<T, E: From<StoreError>>(
        &self,
        work: impl FnOnce() -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        if !self.connection.is_autocommit() {
            return work();
        }
        let transaction =
            Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate).map_err(StoreError::from)?;
        let outcome = work()?;
        transaction.commit().map_err(StoreError::from)?;
        Ok(outcome)
    }

    /// The last commit and journal entry, with the clock at the newest step unless `serve` runs.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let stored = self.stored_snapshot()?;
        Ok(if self.folder.is_served()? { stored.at(stored.wall_now) } else { stored })
    }

    fn stored_snapshot(&self) -> Result<Snapshot> {
        let query = "SELECT (SELECT max(entry) FROM journal), id, newest_step, read_since
                     FROM (SELECT 1) LEFT JOIN (SELECT * FROM commits ORDER BY id DESC LIMIT 1)";
        let wall_now = Time::now();
        Ok(self.connection.query_row(query, [], |row| {
            Ok(Snapshot {
                journal: row.get::<_, Option<i64>>(0)?.unwrap_or(0),
                commit: row.get::<_, Option<i64>>(1)?.unwrap_or(0),
                now: time(row, 2)?.unwrap_or(wall_now),
                read_since: time(row, 3)?,
                wall_now,
            })
        })?)
    }

    /// A single number, or zero if it has never been set.
    fn note(&self, key: &str) -> Result<i64> {
        Ok(self.one("SELECT value FROM notes WHERE key = ?", [key], |row| Ok(row.get(0)?))?.unwrap_or(0))
    }

    fn set_note(&self, key: &str, value: i64) -> Result<()> {
        self.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", params![key, value])
    }

    fn rows<T>(&self, query: &str, parameters: impl Params, read: impl Fn(&Row<'_>) -> Result<T>) -> Result<Vec<T>> {
        self.connection.prepare_cached(query)?.query_and_then(parameters, read)?.collect()
    }

    fn one<T>(&self, query: &str, parameters: impl Params, read: impl Fn(&Row<'_>) -> Result<T>) -> Result<Option<T>> {
        self.connection.prepare_cached(query)?.query_and_then(parameters, read)?.next().transpose()
    }

    fn execute(&self, statement: &str, parameters: impl Params) -> Result<()> {
        Ok(self.connection.prepare_cached(statement)?.execute(parameters).map(drop)?)
    }
}

fn time(row: &Row<'_>, column: usize) -> rusqlite::Result<Option<Time>> {
    Ok(row.get::<_, Option<i64>>(column)?.map(Time))
}

pub(crate) fn json<T: serde::de::DeserializeOwned>(row: &Row<'_>, column: usize) -> Result<T> {
    Ok(serde_json::from_str(&row.get::<_, String>(column)?)?)
}
