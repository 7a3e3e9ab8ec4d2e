//! The layout of the data folder, and its locks. Logs hold secrets, so only the owner may read it.

use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tempfile::TempPath;

use crate::files::FileKind;
use crate::location::{LOCAL, Location};
use crate::storage_url::{StorageUrl, make_durably, sync};
use crate::{Result, StoreError};

const HISTORY: &str = "history";
/// Says whose backup it is.
pub(crate) const BACKUP_MARKER: &str = "backup.id";
const SERVER_LOCK: &str = "server.lock";
pub(crate) const SCRATCH_CATALOG: &str = "backing-up.sqlite";
pub(crate) const RESTORING_CATALOG: &str = "restoring.sqlite";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Folder(PathBuf);

/// Held until dropped. The OS releases it if the process dies.
#[derive(Debug)]
pub struct Lock {
    _file: File,
}

impl Folder {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn catalog_path(&self) -> PathBuf {
        self.0.join("catalog.sqlite")
    }

    fn history_path(&self) -> PathBuf {
        self.0.join(HISTORY)
    }

    /// False for a folder that nothing has been written to.
    pub fn has_catalog(&self) -> Result<bool> {
        if self.catalog_path().try_exists().map_err(|cause| self.error(cause))? {
            Ok(true)
        } else if self.0.join(BACKUP_MARKER).exists() {
            Err(StoreError::IsBackup(self.0.clone()))
        } else if self.0.join(RESTORING_CATALOG).exists() {
            Err(StoreError::HalfRestored(self.0.clone()))
        } else {
            self.expect_no_history().map(|()| false)
        }
    }

    /// A new catalog would take every file that is here for a stray one.
    pub(crate) fn expect_no_history(&self) -> Result<()> {
        let holds_files = |kind: &FileKind| {
            self.history_path().join(kind.name()).read_dir().is_ok_and(|mut files| files.next().is_some())
        };
        if FileKind::ALL.iter().any(holds_files) { Err(StoreError::NoCatalog(self.0.clone())) } else { Ok(()) }
    }

    pub(crate) fn make_folders(&self) -> Result<()> {
        make_durably(&self.0).map_err(|cause| self.error(cause))?;
        StorageUrl::Folder(self.0.clone()).prepare(HISTORY)
    }

    pub(crate) fn create(&self) -> Result<()> {
        self.make_folders()?;
        // SQLite gives its side files the mode of the catalog. Closing any handle on a database
        // drops this process's locks on it, so one that exists is left alone.
        match OpenOptions::new().write(true).create_new(true).mode(0o600).open(self.catalog_path()) {
            Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => Err(self.error(cause)),
            _ => sync(&self.0).map_err(|cause| self.error(cause)),
        }
    }

    pub(crate) fn own_location(&self) -> Location {
        Location { name: LOCAL.into(), place: StorageUrl::Folder(self.history_path()) }
    }

    /// An empty file, which is deleted when this is dropped. The caller's lock keeps others from it.
    pub(crate) fn scratch(&self, name: &str) -> Result<TempPath> {
        let emptied = self.private_file(name)?.set_len(0);
        emptied.and_then(|()| TempPath::try_from_path(self.0.join(name))).map_err(|cause| self.error(cause))
    }

    /// Only one process may write history.
    pub(crate) fn lock_for_writing(&self) -> Result<Lock> {
        let file = self.private_file("writer.lock")?;
        match file.try_lock() {
            Ok(()) => Ok(Lock { _file: file }),
            Err(TryLockError::WouldBlock) => Err(StoreError::Locked(self.0.clone())),
            Err(TryLockError::Error(cause)) => Err(self.error(cause)),
        }
    }

    /// Waits for other deciders, so that two decisions cannot spend the same budget.
    pub fn lock_for_deciding(&self) -> Result<Lock> {
        self.wait_for("decider.lock")
    }

    /// Tells other commands that `serve` runs. Only the one writer may take it.
    pub fn lock_for_serving(&self) -> Result<Lock> {
        self.wait_for(SERVER_LOCK)
    }

    pub fn is_served(&self) -> Result<bool> {
        match File::open(self.0.join(SERVER_LOCK)).map(|file| file.try_lock_shared()) {
            Ok(Ok(())) => Ok(false),
            Ok(Err(TryLockError::WouldBlock)) => Ok(true),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(false),
            Err(cause) | Ok(Err(TryLockError::Error(cause))) => Err(self.error(cause)),
        }
    }

    /// Held by whatever runs SQL, from before it takes a snapshot. `None` while there is no folder.
    pub fn lock_for_reading(&self) -> Option<Lock> {
        File::open(&self.0).and_then(|folder| folder.lock_shared().map(|()| Lock { _file: folder })).ok()
    }

    /// If not, every later snapshot is of the last commit and its present files.
    pub(crate) fn may_have_readers(&self) -> bool {
        !File::open(&self.0).is_ok_and(|folder| folder.try_lock().is_ok())
    }

    /// Keeps discarded files from being deleted, for work that takes longer than a query may.
    pub fn hold_files(&self) -> Result<Option<Lock>> {
        match File::open(self.history_path()).and_then(|folder| folder.lock_shared().map(|()| Lock { _file: folder })) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            held => held.map(Some).map_err(|cause| self.error(cause)),
        }
    }

    pub(crate) fn are_files_held(&self) -> bool {
        !File::open(self.history_path()).is_ok_and(|folder| folder.try_lock().is_ok())
    }

    pub(crate) fn lock_for_backup(&self) -> Result<Lock> {
        self.wait_for("backup.lock")
    }

    pub(crate) fn lock_for_migrating(&self) -> Result<Lock> {
        self.wait_for("migration.lock")
    }

    pub(crate) fn lock_for_creating(&self) -> Result<Lock> {
        self.wait_for("creator.lock")
    }

    fn wait_for(&self, name: &str) -> Result<Lock> {
        let file = self.private_file(name)?;
        file.lock().map_err(|cause| self.error(cause))?;
        Ok(Lock { _file: file })
    }

    pub(crate) fn private_file(&self, name: &str) -> Result<File> {
        OpenOptions::new()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(self.0.join(name))
            .map_err(|cause| self.error(cause))
    }

    pub(crate) fn error(&self, cause: io::Error) -> StoreError {
        StoreError::Folder { path: self.0.clone(), cause }
    }
}
