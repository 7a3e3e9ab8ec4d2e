//! The data folder: immutable Parquet files, and the SQLite catalog that says which of them count.
//!
//! Files are written and synced first; one transaction then names them together with the source
//! positions that they cover. Readers list files from the catalog, never from a folder.

pub mod catalog;
pub mod columns;
mod coverage;
mod draft;
mod file_list;
pub mod files;
pub mod folder;
pub mod history;
pub mod inbox;
pub mod journal;
pub mod location;
mod merging;
mod notes;
mod objects;
pub mod outbox;
mod rejection_budget;
mod session_index;
mod writer;

use std::path::PathBuf;

pub use writer::Writer;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("another rrsi process is writing to {0}; wait for it to end, or use another --data folder")]
    Locked(PathBuf),
    #[error("{path} has data format {found}, but this rrsi reads format {}; upgrade rrsi", catalog::FORMAT_VERSION)]
    NewerFormat { path: PathBuf, found: i64 },
    #[error("{path} has data format {found}, which no release wrote; read the logs into another --data folder")]
    UnreleasedFormat { path: PathBuf, found: i64 },
    #[error("{0} has history files but no catalog; restore catalog.sqlite, or use another --data folder")]
    NoCatalog(PathBuf),
    #[error("cannot use {path}: {cause}")]
    Folder { path: PathBuf, cause: std::io::Error },
    #[error("cannot use the shared storage {place}: {cause}")]
    Shared { place: String, cause: Box<dyn std::error::Error + Send + Sync> },
    #[error("history file {path}: {cause}")]
    File { path: String, cause: Box<dyn std::error::Error + Send + Sync> },
    #[error("history can no longer be read as of commit {0}, because its panes have since been summed; ask again")]
    Summed(i64),
    #[error("the catalog failed: {0}")]
    Catalog(rusqlite::Error),
    #[error("the catalog holds a value that cannot be read: {0}")]
    Value(serde_json::Error),
    #[error("the column `{0}` is missing, or holds something else than it should")]
    Column(&'static str),
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Catalog(error)
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::Value(error)
    }
}

impl StoreError {
    fn in_file(path: &str, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::File { path: path.to_owned(), cause: cause.into() }
    }
}

pub type Result<T> = std::result::Result<T, StoreError>;
