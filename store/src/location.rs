//! Where a data folder keeps files outside itself: shared storage, and the warm and cold tiers.
//!
//! In each place it has a subfolder with a random name, which is also how the paths of those
//! files begin in the catalog. So several data folders can share one place.

use std::collections::BTreeMap;
use std::sync::Arc;

use object_store::ObjectStore;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use crate::files::FileEntry;
use crate::reader::Reader;
use crate::storage_url::StorageUrl;
use crate::{Result, StoreError};

/// The name of the data folder's own `history`.
pub const LOCAL: &str = "local";
pub(crate) const NAME_START: &str = "rrsi-";
pub const NAME_BYTES: usize = NAME_START.len() + 16;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    pub name: String,
    pub place: StorageUrl,
}

/// The name of the location that a file is in.
pub fn location_of(path: &str) -> &str {
    path.get(..NAME_BYTES).filter(|name| name.starts_with(NAME_START)).unwrap_or(LOCAL)
}

/// The path that this file would have in that location.
pub(crate) fn path_in(location: &str, path: &str) -> String {
    let own = if location_of(path) == LOCAL { path } else { &path[NAME_BYTES + 1..] };
    if location == LOCAL { own.to_owned() } else { format!("{location}/{own}") }
}

impl Location {
    /// `None` for a name that rrsi would not have made.
    pub fn named(name: &str, place: &str) -> Option<Self> {
        let is_ours = name.strip_prefix(NAME_START)?.bytes().all(|byte| byte.is_ascii_hexdigit());
        (is_ours && name.len() == NAME_BYTES).then(|| Self { name: name.into(), place: place.into() })
    }
}

/// By name. Each is opened when a file in it is first needed, so one that is away holds up no other.
#[derive(Debug, Default)]
pub struct Locations(RwLock<BTreeMap<String, (StorageUrl, Opened)>>);

type Opened = Option<Arc<dyn ObjectStore>>;

impl Locations {
    pub(crate) fn insert(&self, Location { name, place }: Location) {
        self.0.write().insert(name, (place, None));
    }

    pub(crate) fn all(&self) -> Vec<Location> {
        self.0.read().iter().map(|(name, (place, _))| Location { name: name.clone(), place: place.clone() }).collect()
    }

    pub(crate) fn store(&self, path: &str) -> Result<Arc<dyn ObjectStore>> {
        let mut all = self.0.write();
        let unknown = || StoreError::in_file(path, "it is in a place that this process cannot reach");
        match all.get_mut(location_of(path)).ok_or_else(unknown)? {
            (_, Some(store)) => Ok(Arc::clone(store)),
            (place, unopened) => Ok(Arc::clone(unopened.insert(place.store()?))),
        }
    }

    pub fn reader(&self, file: &FileEntry) -> Result<Reader> {
        Ok(Reader::new(self.store(&file.path)?, file))
    }
}

impl FromIterator<Location> for Locations {
    fn from_iter<I: IntoIterator<Item = Location>>(locations: I) -> Self {
        Self(RwLock::new(locations.into_iter().map(|Location { name, place }| (name, (place, None))).collect()))
    }
}
