//! `rrsi sql` with no query. Each statement sees the commit that is the last when it is run.

use std::collections::BTreeSet;
use std::fs::DirBuilder;
use std::io::IsTerminal;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use clap::ValueEnum;
use rrsi_decisions::query::{Query, Sql};
use rrsi_server::AppContext;
use rrsi_sql::Runner;
use rrsi_sql::reference::{self, TableReference};
use rrsi_store::catalog::Catalog;
use rrsi_support::encoding::{printable, printable_lines};
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};
use tokio::signal::unix::{SignalKind, signal};

use crate::cli::RowFormat;
use crate::output::{columns, print};
use crate::rows;

const HELP: &str = "\
End a statement with a semicolon. Tab completes names, Ctrl-R searches the history, and Ctrl-C stops a query.
  .tables          list the tables
  .describe TABLE  its columns
  .format FORMAT   table, json or csv
  .quit            or Ctrl-D
";
const HISTORY_ENTRIES: usize = 2000;

/// Of tables and columns.
struct Names(BTreeSet<String>);

impl Completer for Names {
    type Candidate = String;

    fn complete(&self, line: &str, at: usize, _: &rustyline::Context<'_>) -> rustyline::Result<(usize, Vec<String>)> {
        let start = line[..at].trim_end_matches(|letter: char| letter.is_alphanumeric() || letter == '_').len();
        let typed = line[start..at].to_lowercase();
        Ok((start, self.0.iter().filter(|name| name.starts_with(&typed)).cloned().collect()))
    }
}

impl rustyline::Helper for Names {}
impl rustyline::highlight::Highlighter for Names {}
impl rustyline::validate::Validator for Names {}
impl rustyline::hint::Hinter for Names {
    type Hint = String;
}

struct Shell<'s> {
    context: &'s AppContext,
    runner: Runner,
    tables: Vec<TableReference>,
    format: RowFormat,
}

/// Statements that are piped in are run in turn, and the first that fails ends the shell.
pub fn run(context: &AppContext, format: RowFormat) -> Result<()> {
    let mut runner = context.query_runner();
    let is_typed = std::io::stdin().is_terminal();
    let tables = reference::read(&mut runner)?;
    let settings = Config::builder().completion_type(CompletionType::List).max_history_size(HISTORY_ENTRIES)?;
    let mut editor = Editor::<Names, FileHistory>::with_config(settings.build())?;
    let names = tables.iter().flat_map(|table| table.columns.iter().map(|column| &column.name).chain([&table.name]));
    editor.set_helper(Some(Names(names.cloned().collect())));
    let history = history_path().filter(|_| is_typed);
    let signals = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    if is_typed {
        // Ctrl-C then ends only the runner.
        drop(signals.block_on(async { signal(SignalKind::interrupt()) })?);
        history.iter().for_each(|path| drop(editor.load_history(path)));
        print(HELP)?;
    }

    let mut shell = Shell { context, runner, tables, format };
    let mut pending = String::new();
    loop {
        let prompt = if pending.is_empty() { "rrsi> " } else { "  ... " };
        match editor.readline(if is_typed { prompt } else { "" }) {
            Ok(line) if pending.is_empty() && [".quit", ".exit"].contains(&line.trim()) => return Ok(()),
            Ok(line) => pending.extend([line.trim_start_matches('\u{feff}'), "\n"]),
            Err(ReadlineError::Interrupted) => pending.clear(),
            Err(ReadlineError::Eof) if is_typed => return Ok(()),
            Err(ReadlineError::Eof) => return shell.execute(&(pending + "\n;")),
            Err(error) => return Err(error).context("cannot read the statement"),
        }
        if pending.trim().is_empty() || pending.starts_with('.') || rrsi_sql::split_statements(&pending).is_some() {
            let entry = std::mem::take(&mut pending);
            editor.add_history_entry(entry.trim())?;
            if let Some(Err(error)) = history.as_ref().map(|path| editor.append_history(path)) {
                eprintln!("note: the history is not kept: {error}");
            }
            match shell.execute(&entry) {
                Err(error) if is_typed => eprintln!("error: {}", printable_lines(&error.to_string())),
                outcome => outcome?,
            }
        }
    }
}

/// Only its owner can read it, since a query may quote a log.
fn history_path() -> Option<PathBuf> {
    let stated = std::env::var_os("XDG_STATE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    let folder = stated.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("rrsi");
    // If this fails, so does the first entry, which says why.
    drop(DirBuilder::new().recursive(true).mode(0o700).create(&folder));
    Some(folder.join("sql_history"))
}

impl Shell<'_> {
    fn execute(&mut self, entry: &str) -> Result<()> {
        if entry.starts_with('.') {
            return self.obey(&Vec::from_iter(entry.trim_end().trim_end_matches(';').split_whitespace()));
        } else if entry.trim().is_empty() {
            return Ok(());
        }
        for sql in rrsi_sql::split_statements(entry).context("a quote or a comment is never closed")? {
            let snapshot = Catalog::open_to_read(&self.context.folder)?.snapshot()?;
            rows::print(&self.runner.ask(&Query::new(sql, snapshot))?, self.format)?;
        }
        Ok(())
    }

    fn obey(&mut self, words: &[&str]) -> Result<()> {
        match words {
            [".help"] => print(HELP)?,
            [".tables"] => {
                let tables = self.tables.iter().map(|table| vec![printable(&table.name), table.about.to_owned()]);
                print(&columns(&["table", "about"], tables, usize::MAX))?;
            }
            [".describe", name] => {
                let table = self.tables.iter().find(|table| table.name.eq_ignore_ascii_case(name));
                let of_table = &table.ok_or_else(|| anyhow!("there is no table `{name}`; .tables lists them"))?.columns;
                let lines = of_table
                    .iter()
                    .map(|column| vec![printable(&column.name), column.kind.into(), column.about.into()]);
                print(&columns(&["column", "type", "about"], lines, usize::MAX))?;
            }
            [".format", name] => {
                self.format = RowFormat::from_str(name, true).map_err(|_| anyhow!("a format is table, json or csv"))?;
            }
            _ => bail!("`{}` is no command; .help lists them", words.join(" ")),
        }
        Ok(())
    }
}
