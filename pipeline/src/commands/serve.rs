//! `rrsi serve`.

use anyhow::Result;
use rrsi_runtime::cluster::Leader;
use rrsi_sources::Mode;
use rrsi_support::log;
use serde_json::json;

use crate::cli::{Format, Serve};
use crate::output::{print, print_json};

pub fn run(arguments: &Serve) -> Result<()> {
    log::start();
    log::end_process_on_panic();
    let context = arguments.folders.load()?;
    let configured = context.config.harness.sources.iter().filter(|_| arguments.sources.is_empty());
    let sources = configured.map(|source| source.as_str().into()).chain(arguments.sources.clone()).collect();
    let listen = arguments.listen.clone().unwrap_or_else(|| context.config.harness.listen.to_string());
    let options = arguments.options.for_driver(Mode::Follow, &context);
    rrsi_server::run(context, sources, &listen, options, |server| {
        let cluster = server.driver.leader.as_ref().map(Leader::address);
        let invitation = cluster.map(|address| format!("`rrsi join {address}` adds a process\n")).unwrap_or_default();
        match arguments.format {
            Format::Json => print_json(&json!({"url": server.url(), "cluster": cluster})),
            Format::Text => print(&format!("rrsi is serving {}\n{invitation}", server.url())),
        }
    })
}
