//! The key that rrsi keeps in each location. It shows that the location is there, and lets a member join the cluster.

use crate::Result;
use crate::location::{LOCAL, Location, NAME_START};
use crate::objects::Objects;
use crate::storage_url::StorageUrl;

/// Whoever can read it can read the history beside it, and so may join the cluster.
pub type ClusterKey = [u8; 32];

impl Location {
    fn key_path(&self) -> String {
        format!("{}/cluster.key", self.name)
    }

    /// `None` if this is not where the data folder's files are.
    pub fn key(&self) -> Result<Option<ClusterKey>> {
        let content = Objects::in_location(self)?.get(&self.key_path()).map_err(|cause| self.place.error(cause))?;
        Ok(content.and_then(|content| content[..].try_into().ok()))
    }

    /// Fails where a volume is not mounted, so that no file is written beside it or taken to be lost.
    pub fn expect_key(&self) -> Result<ClusterKey> {
        self.key()?.ok_or_else(|| self.place.error(format!("{} is not there; is it the right place?", self.key_path())))
    }

    pub(crate) fn expect_to_be_there(&self) -> Result<()> {
        if self.name == LOCAL { Ok(()) } else { self.expect_key().map(drop) }
    }

    /// The location that a data folder with these has in a place. A place that is new may be where the
    /// files of a known one have been moved to.
    pub(crate) fn find_or_create(known: Vec<Self>, place: &str) -> Result<Self> {
        let place = StorageUrl::from(place);
        if let Some(same) = known.iter().find(|known| known.place == place) {
            return same.expect_key().map(|_| same.clone());
        }
        for candidate in known.into_iter().map(|known| Self { place: place.clone(), ..known }) {
            if candidate.key()?.is_some() {
                return candidate.place.prepare(&candidate.name).map(|()| candidate);
            }
        }
        let location = Self { name: format!("{NAME_START}{:016x}", rand::random::<u64>()), place };
        location.place.prepare(&location.name)?;
        let key = rand::random::<ClusterKey>().to_vec();
        Objects::in_location(&location)?
            .put(&location.key_path(), key.into())
            .map_err(|cause| location.place.error(cause))?;
        Ok(location)
    }
}
