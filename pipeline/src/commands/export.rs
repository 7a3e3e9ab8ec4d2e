//! `rrsi export`.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use rrsi_decisions::query::Query;
use rrsi_sql::FileType;
use rrsi_store::catalog::Catalog;
use serde_json::{Map, Value, json};

use super::sql::query_text;
use crate::cli::{Export, Format};
use crate::output::counted;

/// The file gets its name only once it is whole. Only its owner can read it, as with the data folder.
pub fn run(arguments: &Export, parameters: Map<String, Value>) -> Result<()> {
    let file = &arguments.file;
    let is_to_output = arguments.file == Path::new("-");
    let file_type = arguments.file_type.or_else(|| type_of(file));
    let file_type =
        file_type.context("name a file that ends in .parquet, .csv or .jsonl, or give the type with --as")?;
    ensure!(
        !is_to_output || arguments.upkeep.format == Format::Text,
        "--format json needs a file to write the rows to"
    );
    let exists = file.symlink_metadata().is_ok() && !is_to_output;
    ensure!(!exists || file.is_file(), "{} is not a file; use - for standard output", file.display());
    ensure!(!exists || arguments.overwrite, "{} exists; --overwrite replaces it", file.display());

    let mut context = arguments.upkeep.folders.load()?;
    Arc::make_mut(&mut context.config).harness.sql.seconds = arguments.seconds;
    let sql = query_text(&arguments.query)?;
    let _held = context.expect_data()?.hold_files()?;
    let folder = if is_to_output { std::env::temp_dir() } else { std::path::absolute(file)?.with_file_name("") };
    let partial = tempfile::Builder::new().prefix(".rrsi-export-").tempfile_in(&folder);
    let mut partial = partial.with_context(|| format!("cannot write in {}", folder.display()))?;
    let mut runner = context.query_runner();
    let snapshot = Catalog::open_to_read(&context.folder)?.snapshot()?;
    let rows = runner.export(Query { parameters, ..Query::new(sql, snapshot) }, partial.path(), file_type);
    let rows =
        rows.map_err(|error| anyhow!(error.to_string().replace("sql.seconds in harness_config.yaml", "--seconds")))?;

    if is_to_output {
        let copied = std::io::copy(&mut partial, &mut std::io::stdout().lock()).map(drop);
        return Ok(copied.or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })?);
    }
    partial.as_file().sync_all()?;
    partial.persist(file).with_context(|| format!("cannot write {}", file.display()))?;
    let text = format!("Wrote {} of commit {} to {}", counted(rows, "row"), snapshot.commit, file.display());
    arguments
        .upkeep
        .format
        .print(&json!({"rows": rows, "commit": snapshot.commit, "file": file.to_string_lossy()}), &text)
}

fn type_of(file: &Path) -> Option<FileType> {
    match file.extension()?.to_str()?.to_ascii_lowercase().as_str() {
        "ndjson" => Some(FileType::JsonLines),
        extension => FileType::from_name(extension),
    }
}
