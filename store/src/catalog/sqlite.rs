//! Opens, creates and copies the catalog as a SQLite file, and checks the version of its format.

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::{Connection, MAIN_DB, OpenFlags};

use super::Catalog;
use crate::folder::Folder;
use crate::{Result, StoreError};

/// Raise it for any change to what is stored, add a migration, and keep the samples in `tests/formats`.
pub const FORMAT_VERSION: i64 = 8;
/// Its files can be checked, copied and repaired as they are. For anything else it is migrated first.
const OLDEST_RELEASED: i64 = 7;
const BUSY_TIMEOUT: Duration = Duration::from_secs(60);
/// The log shrinks back to this size after a large transaction or a long reader.
const LOG_BYTES: i64 = 16 << 20;
const APPEND_ONLY: [&str; 12] = [
    "journal",
    "configs",
    "lookup_tables",
    "suggestions",
    "verdicts",
    "refinement_ledger",
    "rollouts",
    "config_history",
    "promotions",
    "baseline_resets",
    "alerts",
    "gaps",
];

/// Also says whether the schema exists. Fails for another format.
fn connect(path: &Path, flags: OpenFlags, folder: &Folder) -> Result<(Connection, bool)> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _alone = ONE_AT_A_TIME.lock();
    header_at_rest(path).iter().try_for_each(|header| check_header(header, folder))?;
    let connection = Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    let version = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    check(version, folder)?;
    let settings =
        format!("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = {LOG_BYTES}");
    connection.execute_batch(&settings)?;
    Ok((connection, version != 0))
}

/// Read here, since SQLite would make its side files even to read. Closing the file drops
/// this process's locks on it; but while it has no log, no connection holds one.
fn header_at_rest(path: &Path) -> Option<[u8; 64]> {
    let mut header = [0; 64];
    let has_log = path.with_extension("sqlite-wal").try_exists().ok()?;
    if has_log {
        return None;
    }
    std::fs::File::open(path).ok()?.read_exact(&mut header).ok().map(|()| header)
}

/// Of a catalog with no log. What is no SQLite file at all is left for SQLite to refuse.
pub(crate) fn check_header(catalog: &[u8], folder: &Folder) -> Result<()> {
    let version = catalog.get(60..).and_then(<[u8]>::first_chunk).filter(|_| catalog.starts_with(b"SQLite format 3"));
    version.map_or(Ok(()), |version| check(i32::from_be_bytes(*version).into(), folder))
}

fn check(found: i64, folder: &Folder) -> Result<()> {
    let path = folder.path().to_owned();
    match found {
        0 | OLDEST_RELEASED..=FORMAT_VERSION => Ok(()),
        ..OLDEST_RELEASED => Err(StoreError::UnreleasedFormat { path, found }),
        _ => Err(StoreError::NewerFormat { path, found }),
    }
}

fn create_schema(connection: &mut Connection) -> Result<()> {
    let transaction = connection.transaction()?;
    transaction.execute_batch(include_str!("schema.sql"))?;
    for (table, change) in APPEND_ONLY.into_iter().flat_map(|table| [(table, "UPDATE"), (table, "DELETE")]) {
        transaction.execute_batch(&format!(
            "CREATE TRIGGER {table}_no_{change} BEFORE {change} ON {table}
             BEGIN SELECT RAISE(ABORT, '{table} is append-only'); END"
        ))?;
    }
    transaction.execute("INSERT INTO notes VALUES ('folder_id', random())", [])?;
    transaction.pragma_update(None, "user_version", FORMAT_VERSION)?;
    Ok(transaction.commit()?)
}

/// One that has just been restored is not.
fn is_in_wal_mode(connection: &Connection) -> Result<bool> {
    Ok(connection.pragma_query_value(None, "journal_mode", |row| row.get::<_, String>(0))? == "wal")
}

impl Catalog {
    /// Creates the folder and the catalog if need be.
    pub fn open(folder: &Folder) -> Result<Self> {
        let file_path = folder.catalog_path();
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE;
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

    /// Changes whenever another connection has written. Cheap enough to poll.
    pub fn revision(&self) -> Result<i64> {
        Ok(self.connection.prepare_cached("PRAGMA data_version")?.query_row([], |row| row.get(0))?)
    }

    pub fn format(&self) -> Result<i64> {
        Ok(self.connection.pragma_query_value(None, "user_version", |row| row.get(0))?)
    }

    /// The caller is in the transaction of the migration.
    pub(crate) fn change_format(&self, schema_changes: &str, format: i64) -> Result<()> {
        self.connection.execute_batch(schema_changes)?;
        Ok(self.connection.pragma_update(None, "user_version", format)?)
    }

    /// As it is at one moment, into an empty file.
    pub(crate) fn copy_to(&self, path: &Path) -> Result<()> {
        self.execute("VACUUM INTO ?", [path.to_string_lossy()])
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Catalog(error.into())
    }
}
