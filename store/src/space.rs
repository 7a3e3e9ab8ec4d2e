//! Free space. Steps stop at a reserve, so that the catalog can still take a rollback.

use std::io::Write;
use std::path::Path;

use rrsi_config::Storage;

use crate::folder::Folder;
use crate::storage_url::StorageUrl;
use crate::{Result, StoreError};

const BALLAST: &str = "ballast";
const BALLAST_MIB: u64 = 2;
const DEFAULT_RESERVE_MIB: u64 = 512;

/// How much of the reserve must be left.
#[derive(Clone, Copy)]
pub enum Reserve {
    Whole = 1,
    /// For compaction, which gives back more than it takes.
    Half = 2,
}

/// Free, and in all. Some file systems state no size.
fn disk_mib(path: &Path) -> Option<[u64; 2]> {
    let disk = rustix::fs::statvfs(path).ok().filter(|disk| disk.f_blocks > 0)?;
    Some([disk.f_bavail, disk.f_blocks].map(|blocks| blocks.saturating_mul(disk.f_frsize) >> 20))
}

fn free_mib(path: &Path) -> Option<u64> {
    disk_mib(path).map(|[free, _]| free)
}

impl StorageUrl {
    /// A bucket always has room.
    pub(crate) fn check_space(&self, storage: &Storage, reserve: Reserve) -> Result<()> {
        let Self::Folder(path) = self else { return Ok(()) };
        let Some([free, size]) = disk_mib(path) else { return Ok(()) };
        let needed_mib = storage.reserve_mib.map_or(DEFAULT_RESERVE_MIB.min(size / 10), u64::from) / reserve as u64;
        if free < needed_mib { Err(StoreError::Full { path: path.clone(), needed_mib }) } else { Ok(()) }
    }
}

impl Folder {
    /// Here, and where new history goes.
    pub fn check_space(&self, storage: &Storage, reserve: Reserve) -> Result<()> {
        StorageUrl::Folder(self.path().to_owned()).check_space(storage, reserve)?;
        storage.shared.iter().try_for_each(|shared| StorageUrl::from(&**shared).check_space(storage, reserve))
    }

    /// Keeps a little space to itself, in case another program fills the disk.
    pub fn take_ballast(&self) -> Result<()> {
        let is_there = self.path().join(BALLAST).metadata().is_ok_and(|file| file.len() >= BALLAST_MIB << 20);
        if is_there || free_mib(self.path()).is_some_and(|free| free < 4 * BALLAST_MIB) {
            return Ok(());
        }
        // Zeros would take no space where the file system compresses.
        let noise = Vec::from_iter(rand::random_iter::<u8>().take((BALLAST_MIB << 20) as usize));
        self.private_file(BALLAST)?.write_all(&noise).map_err(|cause| self.error(cause))
    }

    /// For a rollback.
    pub fn drop_ballast_if_full(&self) {
        if free_mib(self.path()) == Some(0) {
            drop(std::fs::remove_file(self.path().join(BALLAST)));
        }
    }
}
