//! `rrsi completions` and `rrsi schema`: what other tools need to know of this one.

use anyhow::Result;
use clap::CommandFactory;
use rrsi_config::{Harness, Regularization, Tasks, Template, schema_of};
use rrsi_server::AppContext;
use rrsi_sql::reference;

use crate::cli::{Cli, Completions, Schema, SchemaName};
use crate::output::print;

pub fn completions(arguments: &Completions) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut Cli::command(), "rrsi", &mut script);
    Ok(print(&String::from_utf8(script)?)?)
}

pub fn schema(arguments: &Schema) -> Result<()> {
    let document = match arguments.name {
        SchemaName::Tables => {
            let (_empty, context) = AppContext::empty()?;
            return Ok(print(&reference::to_markdown(&reference::read(&mut context.query_runner())?))?);
        }
        SchemaName::TaskConfig => schema_of::<Tasks>(),
        SchemaName::Regularization => schema_of::<Regularization>(),
        SchemaName::HarnessConfig => schema_of::<Harness>(),
        SchemaName::Prices => schema_of::<rrsi_config::Prices>(),
        SchemaName::Template => schema_of::<Template>(),
        SchemaName::AnchorTest => schema_of::<rrsi_control::audit::Cases>(),
        SchemaName::ViewTest => schema_of::<rrsi_control::audit::RowCases>(),
        SchemaName::Openapi => rrsi_server::openapi(),
    };
    Ok(print(&(serde_json::to_string_pretty(&document)? + "\n"))?)
}
