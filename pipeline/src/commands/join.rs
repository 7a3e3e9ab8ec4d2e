//! `rrsi join`.

use anyhow::Result;

use crate::cli::Join;
use crate::cluster::member;
use crate::log;
use crate::site::Site;

pub fn run(arguments: &Join) -> Result<()> {
    log::start();
    log::end_process_on_panic();
    member::join(&Site::as_found(&arguments.folders)?.reload()?, &arguments.first, arguments.port)
}
