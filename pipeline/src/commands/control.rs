//! A process of control, which `rrsi serve` keeps running.
//!
//! Each line of its input is the files of a config, so it runs on the config that `serve` accepted even while the
//! folder holds a broken one. Each line of its output is the status of its loops. It exits when its input is closed.

use anyhow::Result;
use rrsi_control::service::{ControlRole, Service};
use rrsi_support::log;

use crate::cli::Folders;
use crate::output::print_json;

pub fn run(role: ControlRole, folders: &Folders) -> Result<()> {
    log::start();
    log::end_process_on_panic();
    let context = folders.unconfigured()?;
    let for_sql = context.clone();
    let for_models = context.clone();
    let service = Service {
        folder: context.folder.clone(),
        config_folder: context.config_path.clone(),
        start_sql: Box::new(move |config| Box::new(for_sql.query_runner_under(config))),
        is_built_in_anchor: rrsi_sql::is_built_in_anchor,
        start_models: Box::new(move |settings| Box::new(for_models.background_models(settings))),
    };
    let (sender, configs) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let pass_on =
            |line: std::io::Result<String>| Ok(sender.send(context.with_files(serde_json::from_str(&line?)?)?.config)?);
        let outcome: Result<()> = std::io::stdin().lines().try_for_each(pass_on);
        outcome.unwrap_or_else(|error| tracing::error!(%role, "the {role} cannot read its config: {error:#}"));
    });
    // A supervisor that hears nothing restarts the process.
    Ok(service.run(role, &configs, |loops| drop(print_json(&loops)))?)
}
