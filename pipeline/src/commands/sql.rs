//! `rrsi sql`.

use anyhow::{Context, Result};
use rrsi_decisions::query::{Query, Sql as _};
use rrsi_store::catalog::Catalog;
use rrsi_support::encoding::read_text;

use super::shell;
use crate::cli::Sql;
use crate::rows;

const MAX_QUERY_BYTES: u64 = 1 << 20;

pub fn run(arguments: &Sql) -> Result<()> {
    let context = arguments.folders.load()?;
    let sql = arguments.query.as_deref().map(query_text).transpose()?;
    if !context.folder.has_catalog()? {
        eprintln!("note: nothing has been ingested into {}, so its tables are empty", context.folder.path().display());
    }
    let Some(sql) = sql else { return shell::run(&context, arguments.format) };
    let mut runner = context.query_runner();
    let snapshot = Catalog::open_to_read(&context.folder)?.snapshot()?;
    Ok(rows::print(&runner.ask(&Query::new(sql, snapshot))?, arguments.format)?)
}

pub fn query_text(argument: &str) -> Result<String> {
    match argument {
        "-" => read_text(std::io::stdin(), MAX_QUERY_BYTES).context("cannot read the query"),
        query => Ok(query.to_owned()),
    }
}
