//! `rrsi completions` and `rrsi schema`: what other tools need to know of this one.

use anyhow::Result;
use clap::CommandFactory;
use rrsi_model::config::ConfigSchema;
use rrsi_sql::reference;

use crate::cli::{Cli, Completions, Schema};
use crate::output::print;
use crate::serve;
use crate::site::Site;

pub fn completions(arguments: &Completions) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut Cli::command(), "rrsi", &mut script);
    Ok(print(&String::from_utf8(script)?)?)
}

pub fn schema(arguments: &Schema) -> Result<()> {
    if arguments.name == "tables" {
        let (_empty, site) = Site::empty()?;
        return Ok(print(&reference::to_markdown(&reference::read(&mut site.query_runner())?))?);
    }
    let document = ConfigSchema::from_name(&arguments.name).map_or_else(serve::openapi, ConfigSchema::to_json);
    Ok(print(&(serde_json::to_string_pretty(&document)? + "\n"))?)
}
