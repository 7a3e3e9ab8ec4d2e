//! The SQLite catalog: commits and source positions.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rrsi_model::history::Checkpoint;
use rrsi_model::intake::{Gap, Mark};
use rrsi_model::query::Snapshot;
use rrsi_model::record::Arrival;
use rrsi_model::time::{DAY, Time};
use rusqlite::{
    Connection, MAIN_DB, OpenFlags, OptionalExtension, Params, Row, Transaction, TransactionBehavior, params,
};

use crate::draft::Sealed;
use crate::folder::Folder;
use crate::format::{connect, create_schema};
use crate::{Result, StoreError};

pub struct Catalog {
    pub(crate) connection: Connection,
    folder: Folder,
    file_path: PathBuf,
}

impl Catalog {
    /// Creates the folder and the catalog if need be.
    pub fn open(folder: &Folder) -> Result<Self> {
        let (file_path, flags) = (folder.catalog_path(), OpenFlags::SQLITE_OPEN_READ_WRITE);
        // First only to read: a connection that may write would tidy up the log of a newer format.
        // That fails if a crash has left a journal, which only the next one can roll back.
        if let Err(error @ (StoreError::NewerFormat { .. } | StoreError::NoCatalog(_))) =
            Self::open_existing_to_read(folder)
        {
            return Err(error);
        }
        let known = folder.has_catalog()?.then(|| connect(&file_path, flags, folder)).transpose()?;
        let connection = match known {
            Some((connection, true)) if is_in_wal_mode(&connection)? => connection,
            _ => {
                drop(known);
                folder.create()?;
                let _alone = folder.lock_for_creating()?;
                let (mut connection, has_schema) = connect(&file_path, flags, folder)?;
                connection.execute_batch("PRAGMA journal_mode = WAL")?;
                if !has_schema {
                    folder.expect_no_history()?;
                    create_schema(&mut connection)?;
                }
                connection
            }
        };
        // If one of its files fails to open for writing, SQLite quietly opens it to read, for good.
        // The first check is for the catalog itself, and the second for its log.
        if connection.is_readonly(MAIN_DB)? {
            return Err(folder.error(std::io::Error::other("its catalog cannot be opened for writing")));
        }
        connection.execute_batch("BEGIN IMMEDIATE; COMMIT")?;
        Ok(Self { connection, folder: folder.clone(), file_path })
    }

    /// Creates nothing. A folder that has never been written to reads as empty.
    pub fn open_to_read(folder: &Folder) -> Result<Self> {
        let empty = || {
            let mut connection = Connection::open_in_memory()?;
            create_schema(&mut connection).map(|()| connection)
        };
        let connection = Self::open_existing_to_read(folder)?.map_or_else(empty, Ok)?;
        Ok(Self { connection, folder: folder.clone(), file_path: folder.catalog_path() })
    }

    fn open_existing_to_read(folder: &Folder) -> Result<Option<Connection>> {
        // Before the catalog is looked at, since a first run may be writing both.
        let is_new = folder.expect_no_history();
        let open = || connect(&folder.catalog_path(), OpenFlags::SQLITE_OPEN_READ_ONLY, folder);
        match folder.has_catalog()?.then(open).transpose()? {
            Some((connection, true)) => Ok(Some(connection)),
            _ => is_new.map(|()| None),
        }
    }

    /// One that no other process has open, and that a crash may spoil.
    pub(crate) fn open_copy(path: &Path, folder: &Folder) -> Result<Self> {
        let (connection, _) = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE, folder)?;
        connection.execute_batch("PRAGMA journal_mode = MEMORY")?;
        Ok(Self { connection, folder: folder.clone(), file_path: path.to_owned() })
    }

    pub(crate) fn file_path(&self) -> &Path {
        &self.file_path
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

    /// Changes whenever another connection has written. Cheap enough to poll.
    pub fn revision(&self) -> Result<i64> {
        Ok(self.connection.prepare_cached("PRAGMA data_version")?.query_row([], |row| row.get(0))?)
    }

    /// Zero if there was none by then.
    pub fn last_commit_by(&self, time: Time) -> Result<i64> {
        let query = "SELECT id FROM commits WHERE committed_at <= ? ORDER BY id DESC LIMIT 1";
        Ok(self.one(query, [time.0], |row| Ok(row.get(0)?))?.unwrap_or(0))
    }

    pub fn checkpoint(&self) -> Result<Checkpoint> {
        let query = "SELECT id, newest_step, next_arrival FROM commits ORDER BY id DESC LIMIT 1";
        let read = |row: &Row<'_>| {
            Ok(Checkpoint { commit: row.get(0)?, newest_step: time(row, 1)?, next_arrival: Arrival(row.get(2)?) })
        };
        Ok(self.connection.query_row(query, [], read).optional()?.unwrap_or_default())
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

    pub fn positions(&self) -> Result<BTreeMap<String, Mark>> {
        let rows = self.rows("SELECT key, mark FROM positions", [], |row| Ok((row.get(0)?, json(row, 1)?)))?;
        Ok(rows.into_iter().collect())
    }

    pub(crate) fn rejected_bytes_kept(&self, on: Time) -> Result<i64> {
        let query = "SELECT coalesce(sum(kept_bytes), 0) FROM rejection_counts WHERE day = ?";
        Ok(self.connection.query_row(query, [on.floor(DAY).0], |row| row.get(0))?)
    }

    /// `read_since` is the oldest step of this run so far.
    pub(crate) fn commit(&self, commit: &rrsi_model::history::Commit<Sealed>, read_since: Option<Time>) -> Result<()> {
        self.atomically(|| {
            let last = "SELECT newest_step, read_since, next_arrival FROM commits ORDER BY id DESC LIMIT 1";
            let (newest_before, since_before, arrival_before) =
                self.one(last, [], |row| Ok((time(row, 0)?, time(row, 1)?, row.get(2)?)))?.unwrap_or_default();
            let tally = commit.progress.total();
            self.execute(
                "INSERT INTO commits VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                params![
                    commit.id,
                    Time::now().0,
                    newest_before.max(tally.newest_step()).map(|time| time.0),
                    read_since.or(since_before).map(|time| time.0),
                    // A commit of spans or model scores alone has read no chunk.
                    commit.progress.next_arrival.0.max(arrival_before),
                    (tally.accepted + tally.extra_rows) as i64,
                    tally.duplicates as i64,
                    tally.rejected as i64,
                ],
            )?;
            commit.drafts.iter().flat_map(|draft| &draft.files).try_for_each(|file| self.add_file(file))?;
            for ((day, source, cause), count) in commit.drafts.iter().flat_map(|draft| &draft.rejections) {
                self.execute(
                    "INSERT INTO rejection_counts VALUES (?, ?, ?, ?, ?, ?, ?)",
                    params![commit.id, day.0, source, cause, count.records, count.kept, count.kept_bytes],
                )?;
            }
            commit.progress.gaps.iter().try_for_each(|gap| self.record_gap(commit.id, gap))?;
            for position in commit.progress.positions() {
                let mark = serde_json::to_string(&position.mark)?;
                self.execute("INSERT OR REPLACE INTO positions VALUES (?, ?)", params![position.key, mark])?;
            }
            Ok(())
        })
    }

    pub(crate) fn record_gap(&self, commit: i64, gap: &Gap) -> Result<()> {
        let Gap { source, cause, first_offset, last_offset, description } = gap;
        let values = params![commit, Time::now().0, source, cause.name(), first_offset, last_offset, description];
        self.execute("INSERT INTO gaps VALUES (?, ?, ?, ?, ?, ?, ?)", values)
    }

    pub(crate) fn rows<T>(
        &self,
        query: &str,
        parameters: impl Params,
        read: impl Fn(&Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.connection.prepare_cached(query)?.query_and_then(parameters, read)?.collect()
    }

    pub(crate) fn one<T>(
        &self,
        query: &str,
        parameters: impl Params,
        read: impl Fn(&Row<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.connection.prepare_cached(query)?.query_and_then(parameters, read)?.next().transpose()
    }

    pub(crate) fn execute(&self, statement: &str, parameters: impl Params) -> Result<()> {
        Ok(self.connection.prepare_cached(statement)?.execute(parameters).map(drop)?)
    }
}

/// One that has just been restored is not.
fn is_in_wal_mode(connection: &Connection) -> Result<bool> {
    Ok(connection.pragma_query_value(None, "journal_mode", |row| row.get::<_, String>(0))? == "wal")
}

pub(crate) fn time(row: &Row<'_>, column: usize) -> rusqlite::Result<Option<Time>> {
    Ok(row.get::<_, Option<i64>>(column)?.map(Time))
}

pub(crate) fn json<T: serde::de::DeserializeOwned>(row: &Row<'_>, column: usize) -> Result<T> {
    Ok(serde_json::from_str(&row.get::<_, String>(column)?)?)
}
