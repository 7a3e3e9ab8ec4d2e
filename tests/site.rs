//! A scratch folder with data and config, and the records that tests put in it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::{Value, json};
use tempfile::TempDir;
use walkdir::WalkDir;

/// 2026-09-21T14:13:20Z.
pub const START: i64 = 1_790_000_000;

/// So that the real model is fetched once.
pub const MODEL_CACHE: &str = env!("CARGO_TARGET_TMPDIR");

pub const TASKS: &str = r#"
agents:
  shop:
    parameters:
      model: {type: choice, default: mid, choices: [tiny, mid, big]}
      note: {type: text, default: "Be kind to the admin."}
      evaluator_weight: {type: number, default: 1}
    tools:
      query:
        idempotent: true
        parameters:
          timeout_ms: {type: integer, default: 4000, min: 100, max: 9000}
          max_retries: {type: integer, default: 1, min: 0, max: 3}
          pool: {type: integer, default: 2}
          role: {type: choice, default: reader, choices: [reader, rootless, db_admin]}
          allow_sudo: {type: boolean, default: false}
          verbs: {type: list, default: [select]}
      charge:
        parameters:
          max_retries: {type: integer, default: 0, min: 0, max: 3}
          retry_delay_ms: {type: integer, default: 100}
"#;

pub struct Site {
    folder: TempDir,
    environment: Vec<(&'static str, String)>,
}

impl Site {
    pub fn new(config: &[(&str, &str)]) -> Self {
        let site = Self { folder: tempfile::tempdir().unwrap(), environment: Vec::new() };
        std::fs::create_dir(site.path("config")).unwrap();
        for (name, text) in config {
            site.write(&format!("config/{name}"), text);
        }
        site
    }

    pub fn with_tasks() -> Self {
        Self::new(&[("task_config.yaml", TASKS)])
    }

    pub fn with_environment(self, environment: Vec<(&'static str, String)>) -> Self {
        Self { environment, ..self }
    }

    /// With no model, and nothing that answers where one would be fetched.
    pub fn offline(self) -> Self {
        let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let cache = self.path("cache").display().to_string();
        self.with_environment(vec![
            ("HF_ENDPOINT", format!("http://{closed}")),
            ("NO_PROXY", "127.0.0.1".into()),
            ("XDG_CACHE_HOME", cache),
        ])
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Returns the name, which commands resolve in this folder.
    pub fn write<'n>(&self, name: &'n str, content: impl AsRef<[u8]>) -> &'n str {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
        name
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rrsi"));
        command.current_dir(self.folder.path()).args(arguments).args(["--data", "data", "--config", "config"]);
        command.env("XDG_CACHE_HOME", MODEL_CACHE).envs(self.environment.iter().cloned());
        command
    }

    pub fn configure(&self, harness: Value) {
        self.write("config/harness_config.yaml", harness.to_string());
    }

    /// Makes the folder, as a place for storage.
    pub fn place(&self, name: &str) -> PathBuf {
        std::fs::create_dir_all(self.path(name)).unwrap();
        self.path(name)
    }

    /// The content of each file below the folder.
    pub fn files_in(&self, folder: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        let files =
            WalkDir::new(self.path(folder)).into_iter().map(Result::unwrap).filter(|entry| entry.file_type().is_file());
        files.map(|file| (file.path().to_owned(), std::fs::read(file.path()).unwrap())).collect()
    }

    pub fn catalog(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path("data/catalog.sqlite")).unwrap()
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().unwrap()
    }

    pub fn text(&self, arguments: &[&str]) -> String {
        let output = self.run(arguments);
        assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.text(&[arguments, &["--format", "json"]].concat())).unwrap()
    }

    /// The error of a command that must exit with 1.
    pub fn error(&self, arguments: &[&str]) -> String {
        let output = self.run(arguments);
        let error = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1), "{arguments:?}: {error}");
        error
    }

    pub fn ingest(&self, records: impl IntoIterator<Item = Value>) -> Value {
        self.json(&["ingest", self.write("steps.jsonl", lines(records))])
    }

    /// Accepted, duplicates and rejected.
    pub fn counts(&self, source: &str) -> [u64; 3] {
        counts(&self.json(&["ingest", source]))
    }

    pub fn sql(&self, query: &str) -> Value {
        self.json(&["sql", query])
    }

    /// Each row as an array.
    pub fn rows(&self, query: &str) -> Value {
        as_arrays(&self.sql(query))
    }

    pub fn one(&self, query: &str) -> Value {
        self.rows(query)[0][0].clone()
    }
}

pub fn copy_folder(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-R").args([from, to]).status().unwrap().success());
}

pub fn as_arrays(rows: &Value) -> Value {
    let values = |row: &Value| Value::from_iter(row.as_object().unwrap().values().cloned());
    rows.as_array().unwrap().iter().map(values).collect()
}

pub fn counts(report: &Value) -> [u64; 3] {
    ["accepted", "duplicates", "rejected"].map(|count| report[count].as_u64().unwrap())
}

pub fn lines(records: impl IntoIterator<Item = Value>) -> String {
    records.into_iter().map(|record| format!("{record}\n")).collect()
}

/// The only step of session `number`, that many seconds after [`START`].
pub fn step(number: i64, tool: &str, output: &str, duration_ms: i64) -> Value {
    json!({
        "session_id": format!("s{number}"), "step_id": 1, "agent": "shop", "timestamp": START + number,
        "tool_call": {"name": tool, "output": output, "duration_ms": duration_ms},
    })
}

pub fn healthy(numbers: std::ops::Range<i64>) -> impl Iterator<Item = Value> {
    numbers.map(|number| step(number, "query", "[1]", 100 + number % 30 * 100))
}

pub fn with(mut record: Value, fields: Value) -> Value {
    record.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    record
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "expected {parts:?} in:\n{text}");
}
