//! Shared storage: a bucket or a mounted folder that every process of a cluster can reach.
//!
//! A data folder keeps its files there under a random name of its own, which is also how their
//! paths in the catalog begin. So several data folders can share one place.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::sync::Arc;

use object_store::ObjectStore;
use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::prefix::PrefixStore;

use crate::catalog::Catalog;
use crate::objects::Objects;
use crate::{Result, StoreError};

/// The name of the data folder's own `history`.
pub const LOCAL: &str = "local";
const NAME_START: &str = "rrsi-";
pub const NAME_BYTES: usize = NAME_START.len() + 16;
const S3: &str = "s3://";

/// Whoever can read it can read the history beside it, and so may join the cluster.
pub type ClusterKey = [u8; 32];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    pub name: String,
    /// As `storage.shared` gives it.
    pub place: String,
}

/// The name of the location that a file is in.
pub fn location_of(path: &str) -> &str {
    path.get(..NAME_BYTES).filter(|name| name.starts_with(NAME_START)).unwrap_or(LOCAL)
}

impl Location {
    /// `None` for a name that rrsi would not have made.
    pub fn named(name: &str, place: &str) -> Option<Self> {
        let is_ours = name.strip_prefix(NAME_START)?.bytes().all(|byte| byte.is_ascii_hexdigit());
        (is_ours && name.len() == NAME_BYTES).then(|| Self { name: name.into(), place: place.into() })
    }

    /// S3 takes its keys, region and endpoint from the `AWS_` environment variables.
    pub(crate) fn store(&self) -> Result<Arc<dyn ObjectStore>> {
        let opened = match self.place.strip_prefix(S3) {
            Some(address) => {
                let (bucket, prefix) = address.split_once('/').unwrap_or((address, ""));
                let bucket = AmazonS3Builder::from_env().with_bucket_name(bucket).build();
                bucket.map(|bucket| Arc::new(PrefixStore::new(bucket, prefix)) as _)
            }
            None => LocalFileSystem::new_with_prefix(&self.place).map(|folder| Arc::new(folder.with_fsync(true)) as _),
        };
        opened.map_err(|cause| self.error(cause))
    }

    fn key_path(&self) -> String {
        format!("{}/cluster.key", self.name)
    }

    /// `None` if this is not where the data folder's files are.
    pub fn key(&self) -> Result<Option<ClusterKey>> {
        let content = Objects::shared(self)?.get(&self.key_path()).map_err(|cause| self.error(cause))?;
        Ok(content.and_then(|content| content[..].try_into().ok()))
    }

    /// Fails where a volume is not mounted, so that no file is written beside it.
    pub fn expect_key(&self) -> Result<ClusterKey> {
        self.key()?.ok_or_else(|| self.error(format!("{} is not there; is it the right place?", self.key_path())))
    }

    fn create(place: &str) -> Result<Self> {
        let location = Self { name: format!("{NAME_START}{:016x}", rand::random::<u64>()), place: place.into() };
        let objects = Objects::shared(&location)?;
        if !place.starts_with(S3) {
            let folder = format!("{place}/{}", location.name);
            DirBuilder::new().mode(0o700).create(folder).map_err(|cause| location.error(cause))?;
        }
        objects.put(&location.key_path(), rand::random::<ClusterKey>().to_vec().into())?;
        Ok(location)
    }

    pub(crate) fn error(&self, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> StoreError {
        StoreError::Shared { place: self.place.clone(), cause: cause.into() }
    }
}

impl Catalog {
    pub(crate) fn locations(&self) -> Result<Vec<Location>> {
        self.rows("SELECT name, place FROM locations", [], |row| Ok(Location { name: row.get(0)?, place: row.get(1)? }))
    }

    /// Paths in the catalog are relative to this store, which reaches nothing outside it.
    pub fn store(&self, location: &str) -> Result<Arc<dyn ObjectStore>> {
        match self.locations()?.iter().find(|known| known.name == location) {
            Some(shared) => shared.store(),
            None => self.folder().objects(),
        }
    }

    /// A place that is new may be where the files of a known one have been moved to.
    pub(crate) fn adopt(&self, place: &str) -> Result<Location> {
        let known = self.locations()?;
        if let Some(same) = known.iter().find(|known| known.place == place) {
            return same.expect_key().map(|_| same.clone());
        }
        let mut moved = None;
        for candidate in known.into_iter().map(|known| Location { place: place.into(), ..known }) {
            moved = moved.or(candidate.key()?.map(|_| candidate));
        }
        let location = moved.map_or_else(|| Location::create(place), Ok)?;
        self.execute("INSERT OR REPLACE INTO locations VALUES (?, ?)", [&location.name, &location.place])?;
        Ok(location)
    }
}
