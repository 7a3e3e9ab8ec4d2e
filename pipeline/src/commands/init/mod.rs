//! `rrsi init`.

mod survey;
mod tasks_file;

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use anyhow::{Context, Result, ensure};
use rrsi_config::folder::STARTER_FILES;
use rrsi_config::{Config, HARNESS_FILE, TASKS_FILE};
use serde_json::json;

use self::survey::LogSurvey;
use crate::cli::{Format, Init};
use crate::output::{counted, print, print_json};

pub fn run(arguments: &Init) -> Result<()> {
    let folder = &arguments.folder;
    let missing: Vec<_> = STARTER_FILES.into_iter().filter(|(name, _)| !folder.join(name).exists()).collect();
    let writes_tasks = missing.iter().any(|(name, _)| *name == TASKS_FILE);
    ensure!(writes_tasks, "{} exists, and is left as it is; choose another folder", folder.join(TASKS_FILE).display());

    let survey = if arguments.from.is_empty() { LogSurvey::default() } else { LogSurvey::of(arguments)? };
    let declarations = tasks_file::write(&survey);
    Config::parse(&[(TASKS_FILE.to_owned(), declarations.clone())].into())
        .context("this log's names cannot be declared")?;

    for subfolder in ["anchors", "templates", "tables"] {
        fs::create_dir_all(folder.join(subfolder)).with_context(|| format!("cannot create {}", folder.display()))?;
    }
    for (name, text) in &missing {
        // The harness file is where Kafka credentials go.
        let mode = if *name == HARNESS_FILE { 0o600 } else { 0o666 };
        let content = [*text, if *name == TASKS_FILE { declarations.as_str() } else { "" }].concat();
        let file = OpenOptions::new().write(true).create_new(true).mode(mode).open(folder.join(name));
        file.and_then(|mut file| file.write_all(content.as_bytes())).with_context(|| format!("cannot write {name}"))?;
    }

    let files: Vec<_> = missing.iter().map(|(name, _)| *name).collect();
    let agents = survey.agents.len() as u64;
    let tools = survey.agents.values().map(|agent| agent.tools.len() as u64).sum::<u64>();
    match arguments.format {
        Format::Json => print_json(&json!({"folder": folder, "files": files, "agents": agents, "tools": tools}))?,
        Format::Text => print(&format!(
            "Wrote {} in {}.\nIt declares {} and {}. Read {TASKS_FILE}, then pass --config {1} to each command.\n",
            files.join(", "),
            folder.display(),
            counted(agents, "agent"),
            counted(tools, "tool"),
        ))?,
    }
    Ok(())
}
