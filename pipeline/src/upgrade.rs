//! Migrates a data folder of an earlier release, before the first command that needs it.

use anyhow::{Context, Result};
use rrsi_store::format::FORMAT_VERSION;
use rrsi_store::migration::{migrate, outdated_format};

use crate::site::Site;
use crate::{log, progress};

/// Where there is no bar, progress is logged in so many steps.
const LOGGED_STEPS: i64 = 10;

impl Site {
    /// A folder that cannot be opened is left for the command itself to report.
    pub fn upgrade_data(&self) -> Result<()> {
        let Ok(Some(format)) = outdated_format(&self.folder) else { return Ok(()) };
        log::start();
        let folder = self.folder.path().display();
        tracing::info!(
            "upgrading {folder} from data format {format} to {FORMAT_VERSION}; if this is stopped, nothing is lost"
        );
        // A rollback must work even with a config folder that does not parse.
        let config = self.reload().map(|site| site.config).unwrap_or_default();
        let (mut bar, mut logged) = (progress::of_bytes(), 0);
        let mut on_progress = |done: i64, due: i64| {
            bar(done, due);
            let step = LOGGED_STEPS * done / due.max(1);
            if step > std::mem::replace(&mut logged, step) && !std::io::IsTerminal::is_terminal(&std::io::stderr()) {
                tracing::info!("upgrading: {}% read", 100 * step / LOGGED_STEPS);
            }
        };
        migrate(&self.folder, &config, &mut on_progress)
            .with_context(|| format!("{folder} was not upgraded, and is as it was"))
    }
}
