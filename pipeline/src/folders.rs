//! Opens the folders that a command names. A data folder of an earlier release is migrated first.

use anyhow::{Context, Result};
use rrsi_server::AppContext;
use rrsi_store::catalog::FORMAT_VERSION;
use rrsi_store::migration::{migrate, outdated_format};
use rrsi_support::log;

use crate::cli::Folders;
use crate::progress;

/// Where there is no bar, progress is logged in so many steps.
const LOGGED_STEPS: i64 = 10;

impl Folders {
    pub fn load(&self) -> Result<AppContext> {
        let context = self.unconfigured()?.reload()?;
        for warning in context.ignored_files() {
            log::start();
            tracing::warn!("{warning}");
        }
        Ok(context)
    }

    /// For a command that must work even with a config folder that does not parse.
    pub fn unconfigured(&self) -> Result<AppContext> {
        let context = self.as_found()?;
        upgrade_data(&context).map(|()| context)
    }

    /// With the data in whichever format it has, so that it can be backed up or repaired before an upgrade.
    pub fn as_found(&self) -> Result<AppContext> {
        AppContext::new(&self.data, self.config.clone())
    }
}

/// A folder that cannot be opened is left for the command itself to report.
pub fn upgrade_data(context: &AppContext) -> Result<()> {
    let Ok(Some(format)) = outdated_format(&context.folder) else { return Ok(()) };
    log::start();
    let folder = context.folder.path().display();
    tracing::info!(
        from = format,
        to = FORMAT_VERSION,
        "upgrading {folder} from data format {format} to {FORMAT_VERSION}; if this is stopped, nothing is lost"
    );
    // A rollback must work even with a config folder that does not parse.
    let config = context.reload().map(|loaded| loaded.config).unwrap_or_default();
    let mut bar = progress::of_bytes();
    let mut logged = 0;
    let mut on_progress = |done: i64, due: i64| {
        bar(done, due);
        let step = LOGGED_STEPS * done / due.max(1);
        if step > std::mem::replace(&mut logged, step) && !std::io::IsTerminal::is_terminal(&std::io::stderr()) {
            let percent = 100 * step / LOGGED_STEPS;
            tracing::info!(percent, "upgrading: {percent}% read");
        }
    };
    migrate(&context.folder, &config, &mut on_progress)
        .with_context(|| format!("{folder} was not upgraded, and is as it was"))
}
