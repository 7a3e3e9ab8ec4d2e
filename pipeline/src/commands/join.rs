//! `rrsi join`.

use anyhow::Result;
use rrsi_runtime::cluster::member;
use rrsi_support::log;

use crate::cli::Join;

pub fn run(arguments: &Join) -> Result<()> {
    log::start();
    log::end_process_on_panic();
    member::join(
        &arguments.folders.as_found()?.reload()?.config,
        &arguments.first,
        arguments.port,
        rrsi_sql::live::plan_all,
    )
}
