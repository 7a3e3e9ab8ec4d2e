//! `rrsi serve`.

use anyhow::Result;
use serde_json::json;

use crate::cli::{Format, Serve};
use crate::output::{print, print_json};
use crate::site::Site;
use crate::{log, serve};

pub fn run(arguments: &Serve) -> Result<()> {
    log::start();
    log::end_process_on_panic();
    let site = Site::load(&arguments.folders)?;
    let configured = site.config.harness.sources.iter().filter(|_| arguments.sources.is_empty());
    let sources = configured.flat_map(|source| source.parse()).chain(arguments.sources.clone()).collect();
    let listen = arguments.listen.clone().unwrap_or_else(|| site.config.harness.listen.to_string());
    serve::run(site, sources, &listen, arguments.options, |server| match arguments.format {
        Format::Json => print_json(&json!({"url": server.url()})),
        Format::Text => print(&format!("rrsi is serving {}\n", server.url())),
    })
}
