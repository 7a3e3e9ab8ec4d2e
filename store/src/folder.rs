//! The layout of the data folder, and its locks. Logs hold secrets, so only the owner may read it.

use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object_store::ObjectStore;
use object_store::local::LocalFileSystem;
use serde::{Deserialize, Serialize};

use crate::{Result, StoreError};

const SERVER_LOCK: &str = "server.lock";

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
        self.0.join("history")
    }

    /// False for a folder that nothing has been written to.
    pub fn has_catalog(&self) -> Result<bool> {
        let exists = self.catalog_path().try_exists().map_err(|cause| self.error(cause))?;
        if !exists && self.history_path().read_dir().is_ok_and(|mut files| files.next().is_some()) {
            return Err(StoreError::NoCatalog(self.0.clone()));
        }
        Ok(exists)
    }

    pub(crate) fn create(&self) -> Result<()> {
        self.has_catalog()?;
        DirBuilder::new().recursive(true).mode(0o700).create(self.history_path()).map_err(|cause| self.error(cause))?;
        // SQLite gives its side files the mode of the catalog. Closing any handle on a database
        // drops this process's locks on it, so one that exists is left alone.
        match OpenOptions::new().write(true).create_new(true).mode(0o600).open(self.catalog_path()) {
            Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => Err(self.error(cause)),
            _ => File::open(&self.0).and_then(|folder| folder.sync_all()).map_err(|cause| self.error(cause)),
        }
    }

    pub(crate) fn objects(&self) -> Result<Arc<dyn ObjectStore>> {
        let store = LocalFileSystem::new_with_prefix(self.history_path());
        Ok(Arc::new(store.map_err(|cause| self.error(io::Error::other(cause)))?.with_fsync(true)))
    }

    /// Only one process may write history.
    pub(crate) fn lock_for_writing(&self) -> Result<Lock> {
        let file = self.lock_file("writer.lock")?;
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

    pub(crate) fn lock_for_creating(&self) -> Result<Lock> {
        self.wait_for("creator.lock")
    }

    fn wait_for(&self, name: &str) -> Result<Lock> {
        let file = self.lock_file(name)?;
        file.lock().map_err(|cause| self.error(cause))?;
        Ok(Lock { _file: file })
    }

    fn lock_file(&self, name: &str) -> Result<File> {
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
