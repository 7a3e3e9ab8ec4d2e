//! A folder or a bucket, as an object store.

use std::fs::{DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, RetryConfig};
use rrsi_config::S3_SCHEME;
use serde::{Deserialize, Serialize};

use crate::files::FileKind;
use crate::{Cause, Result, StoreError};

/// No request is tried again after this long. Whoever asked tries later, and meanwhile does other work.
const RETRY_FOR: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StorageUrl {
    Folder(PathBuf),
    /// Its name, and maybe a prefix.
    Bucket(String),
}

impl From<&str> for StorageUrl {
    fn from(text: &str) -> Self {
        text.strip_prefix(S3_SCHEME).map_or_else(|| Self::Folder(text.into()), |address| Self::Bucket(address.into()))
    }
}

impl std::fmt::Display for StorageUrl {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Folder(path) => path.display().fmt(formatter),
            Self::Bucket(address) => write!(formatter, "{S3_SCHEME}{address}"),
        }
    }
}

impl StorageUrl {
    /// It reaches nothing outside the place. S3 takes its keys, region and endpoint from the `AWS_` variables.
    pub(crate) fn store(&self) -> Result<Arc<dyn ObjectStore>> {
        let opened = match self {
            Self::Bucket(address) => {
                let (bucket, prefix) = address.split_once('/').unwrap_or((address, ""));
                let retries = RetryConfig { retry_timeout: RETRY_FOR, ..RetryConfig::default() };
                let bucket = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retries).build();
                bucket.map(|bucket| Arc::new(PrefixStore::new(bucket, prefix)) as _)
            }
            Self::Folder(path) => {
                LocalFileSystem::new_with_prefix(path).map(|folder| Arc::new(folder.with_fsync(true)) as _)
            }
        };
        opened.map_err(|cause| self.error(cause))
    }

    /// Makes `root` in it, with a folder for each kind of file. The object store would make them too, but
    /// after a crash, or beside another worker, it takes one that exists to be on disk.
    pub(crate) fn prepare(&self, root: &str) -> Result<()> {
        let Self::Folder(path) = self else { return Ok(()) };
        let root = path.join(root);
        let kinds = FileKind::ALL.iter().map(|kind| root.join(kind.name()));
        let made = [root.clone()].into_iter().chain(kinds).try_for_each(|folder| make_folder(&folder));
        made.and_then(|()| sync(&root)).and_then(|()| sync(path)).map_err(|cause| self.error(cause))
    }

    pub(crate) fn sync_files(&self) -> Result<()> {
        let Self::Folder(path) = self else { return Ok(()) };
        FileKind::ALL.iter().try_for_each(|kind| sync(&path.join(kind.name()))).map_err(|cause| self.error(cause))
    }

    /// The object store gives its files the usual mode, so the folder must keep others out.
    pub(crate) fn make_private(&self) -> Result<()> {
        let Self::Folder(path) = self else { return Ok(()) };
        std::fs::set_permissions(path, Permissions::from_mode(0o700)).map_err(|cause| self.error(cause))
    }

    pub(crate) fn error(&self, cause: impl Into<Cause>) -> StoreError {
        StoreError::StorageUrl { place: self.to_string(), cause: without_credentials(cause.into()) }
    }
}

fn make_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(folder).or_else(|error| if folder.is_dir() { Ok(()) } else { Err(error) })
}

/// With the folders above it that are missing.
pub(crate) fn make_durably(folder: &Path) -> io::Result<()> {
    let folder = std::path::absolute(folder)?;
    let Some(parent) = folder.parent() else { return Ok(()) };
    if !parent.try_exists()? {
        make_durably(parent)?;
    }
    make_folder(&folder)?;
    match sync(parent) {
        // A folder that may be entered and not listed cannot be synced, and is not ours.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        synced => synced,
    }
}

pub(crate) fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// An error names the endpoint, and a server that refuses a request may quote it.
pub(crate) fn without_credentials(cause: Cause) -> String {
    let mut text = cause.to_string();
    for (name, value) in
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
    {
        let secret = match name.strip_prefix("AWS_") {
            Some(name) if ["KEY", "KEY_ID", "TOKEN"].iter().any(|end| name.ends_with(end)) => Some(&*value),
            Some(_) => value.split_once("://").and_then(|(_, address)| Some(address.rsplit_once('@')?.0)),
            None => None,
        };
        if let Some(secret) = secret.filter(|secret| secret.len() >= 6) {
            text = text.replace(secret, "…");
        }
    }
    text
}
