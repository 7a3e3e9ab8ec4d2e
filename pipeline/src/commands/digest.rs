//! `rrsi digest`.

use anyhow::Result;
use rrsi_control::digest::digest;
use rrsi_model::time::{DAY, Time};
use rrsi_store::catalog::Catalog;

use crate::cli::Digest;
use crate::site::Site;

pub fn run(Digest { days, upkeep }: &Digest) -> Result<()> {
    let (catalog, now) = (Catalog::open_to_read(Site::unconfigured(&upkeep.folders)?.expect_data()?)?, Time::now());
    let digest = digest(&catalog, now - *days * DAY, now)?;
    upkeep.format.print(&digest, &digest.text(usize::MAX).to_string())
}
