//! `rrsi sql`.

use anyhow::{Context, Result};
use rrsi_model::query::{Query, Sql as _};
use rrsi_store::catalog::Catalog;

use super::shell;
use crate::cli::Sql;
use crate::rows;
use crate::site::Site;
use crate::text::read_text;

const MAX_QUERY_BYTES: u64 = 1 << 20;

pub fn run(arguments: &Sql) -> Result<()> {
    let site = Site::load(&arguments.folders)?;
    let sql = arguments.query.as_deref().map(query_text).transpose()?;
    if !site.folder.has_catalog()? {
        eprintln!("note: nothing has been ingested into {}, so its tables are empty", site.folder.path().display());
    }
    let Some(sql) = sql else { return shell::run(&site, arguments.format) };
    let (mut runner, snapshot) = (site.query_runner(), Catalog::open_to_read(&site.folder)?.snapshot()?);
    Ok(rows::print(&runner.ask(&Query::new(sql, snapshot))?, arguments.format)?)
}

pub fn query_text(argument: &str) -> Result<String> {
    match argument {
        "-" => read_text(std::io::stdin(), MAX_QUERY_BYTES).context("cannot read the query"),
        query => Ok(query.to_owned()),
    }
}
