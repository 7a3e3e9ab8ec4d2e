//! The control process that `rrsi serve` keeps running.
//!
//! Each line of its input is the files of a config. So it runs on the config that `serve`
//! accepted even while the folder holds a broken one, and it ends when `serve` does.

use std::sync::Arc;

use anyhow::Result;
use rrsi_model::config::Config;

use crate::cli::Folders;
use crate::log;
use crate::site::Site;

pub fn run(folders: &Folders) -> Result<()> {
    log::start();
    log::end_process_on_panic();
    let site = Site::unconfigured(folders)?;
    let parse = |line: std::io::Result<String>| site.with_files(serde_json::from_str(&line?)?);
    let configs = std::io::stdin().lines().map(parse).map_while(|configured| {
        configured
            .inspect_err(|error| tracing::error!("control cannot read its config: {error:#}"))
            .ok()
            .map(|site| site.config)
    });
    let runner = |config: &Arc<Config>| site.query_runner_under(config);
    let owned = site.clone();
    let models = move |settings: &_| Box::new(owned.background_models(settings)) as _;
    Ok(rrsi_control::service::run(&site.folder, site.config_path.clone(), configs, runner, models)?)
}
