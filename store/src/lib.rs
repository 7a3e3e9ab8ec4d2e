//! The data folder: immutable Parquet files, and the SQLite catalog that says which of them count.
//!
//! Files are written and synced first; one transaction then names them together with the source
//! offsets that they cover. Readers list files from the catalog, never from a folder.

pub mod arms;
pub mod backup;
pub mod catalog;
mod checksums;
pub mod columns;
pub mod compaction;
mod coverage;
pub mod files;
pub mod folder;
pub mod history;
pub mod location;
mod location_key;
pub mod migration;
mod objects;
mod reader;
mod rejection_budget;
pub mod scan;
mod session_index;
mod space;
mod staging;
pub mod storage_url;
mod traces;
pub mod verify;
mod workspace;
mod writer;

use std::path::PathBuf;

pub use space::Reserve;
pub use workspace::Workspace;
pub use writer::Writer;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("another rrsi process is writing to {0}; wait for it to end, or use another --data folder")]
    Locked(PathBuf),
    #[error("{path} has data format {found}, but this rrsi reads format {}; upgrade rrsi", catalog::FORMAT_VERSION)]
    NewerFormat { path: PathBuf, found: i64 },
    #[error("{0} has not been upgraded to this release's data format")]
    NotUpgraded(PathBuf),
    #[error("{path} has data format {found}, which no release wrote; read the logs into another --data folder")]
    UnreleasedFormat { path: PathBuf, found: i64 },
    #[error(
        "{0} has history files, but no catalog or an empty one; use `rrsi restore` into an empty folder, or another --data folder"
    )]
    NoCatalog(PathBuf),
    #[error("{0} is a backup; `rrsi restore {0}` makes a data folder of it")]
    IsBackup(PathBuf),
    #[error("the restore into {0} is not finished; run `rrsi restore` again")]
    HalfRestored(PathBuf),
    #[error("{0} is already a data folder; restore into an empty one")]
    Occupied(PathBuf),
    #[error(
        "{path} is a copy of a data folder that keeps files in {place}, and each would delete the other's. \
         Copy with `rrsi backup` and `rrsi restore`; or if the original is gone for good, run `rrsi compact --moved`"
    )]
    Copied { path: PathBuf, place: String },
    #[error(
        "{path} has less than {needed_mib} MiB free; make room, or lower storage.reserve_mib in harness_config.yaml"
    )]
    Full { path: PathBuf, needed_mib: u64 },
    #[error("cannot use {path}: {cause}")]
    Folder { path: PathBuf, cause: std::io::Error },
    #[error("cannot use {place}: {cause}")]
    StorageUrl { place: String, cause: String },
    #[error("history file {path}: {cause}")]
    File { path: String, cause: String },
    #[error("history file {path} {problem}; `rrsi verify` lists all such files, and `rrsi repair` mends them")]
    Damaged { path: String, problem: String },
    #[error("retention has just deleted what a record must be checked against; it is read again")]
    JustExpired,
    #[error("cannot start a thread: {0}")]
    Threads(std::io::Error),
    #[error("history can no longer be read as of commit {0}, because its panes have since been summed; ask again")]
    Summed(i64),
    #[error("the catalog failed: {0}")]
    Catalog(Cause),
    #[error("the catalog holds a value that cannot be read: {0}")]
    Value(serde_json::Error),
    #[error("the column `{0}` is missing, or holds something else than it should")]
    Column(&'static str),
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::Value(error)
    }
}

impl StoreError {
    fn in_file(path: &str, cause: impl Into<Cause>) -> Self {
        Self::File { path: path.to_owned(), cause: storage_url::without_credentials(cause.into()) }
    }
}

type Cause = Box<dyn std::error::Error + Send + Sync>;
pub type Result<T> = std::result::Result<T, StoreError>;
