//! The version of the data folder's format, and the catalog's schema.

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags};

use crate::folder::Folder;
use crate::{Result, StoreError};

/// Raise it for any change to what is stored, add a migration, and keep the samples in `tests/formats`.
pub const FORMAT_VERSION: i64 = 8;
/// Its files can be checked, copied and repaired as they are. For anything else it is migrated first.
const OLDEST_RELEASED: i64 = 7;
const BUSY_TIMEOUT: Duration = Duration::from_secs(60);
/// The log shrinks back to this size after a large transaction or a long reader.
const LOG_BYTES: i64 = 16 << 20;
const APPEND_ONLY: [&str; 11] = [
    "journal",
    "configs",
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
pub(crate) fn connect(path: &Path, flags: OpenFlags, folder: &Folder) -> Result<(Connection, bool)> {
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
    let (mut header, has_log) = ([0; 64], path.with_extension("sqlite-wal").try_exists().ok()?);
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

pub(crate) fn create_schema(connection: &mut Connection) -> Result<()> {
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
