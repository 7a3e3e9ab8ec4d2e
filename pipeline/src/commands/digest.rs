//! `rrsi digest`.

use anyhow::Result;
use rrsi_control::digest::digest;
use rrsi_model::time::{DAY, Time};
use rrsi_store::catalog::Catalog;

use crate::cli::Digest;

pub fn run(Digest { days, upkeep }: &Digest) -> Result<()> {
    let catalog = Catalog::open_to_read(upkeep.folders.unconfigured()?.expect_data()?)?;
    let now = Time::now();
    let digest = digest(&catalog, now - *days * DAY, now)?;
    upkeep.format.print(&digest, &digest.text(usize::MAX).to_string())
}
