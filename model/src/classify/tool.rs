//! Whether a tool runs something or shows something. A traceback from a tool that runs code
//! is its failure; the same traceback from `cat server.log` is the content of a file.

use std::sync::LazyLock;

use regex::Regex;

use super::lines::compile;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ToolKind {
    Runs,
    Shows,
}

static SHOWING_NAME: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r"(?x) (^|[^a-zA-Z])(?i:read|view|open|cat|grep|glob|search|find|fetch|browse|scrape|retrieve)([^a-z]|$)
        | [a-z](Read|View|Grep|Search|Fetch)([^a-z]|$)",
    )
});

static SHOWING_COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r"(?x) ^\s*(sudo\s+)?
        ( cd | ls | pwd | cat | zcat | head | tail | less | more | nl | sed | awk | cut | sort | uniq | wc | tr
        | [efz]?grep | rg | find | jq | man | journalctl | dmesg
        | git\s+(--no-pager\s+)?(log|show|diff|blame|grep) | (docker|kubectl)\s+logs | gh\s+(issue|pr)\s+view
        )(\s|$)",
    )
});

static QUOTED: LazyLock<Regex> = LazyLock::new(|| compile(r#"'[^']*'|"[^"]*"|\d?>&\d"#));

impl ToolKind {
    pub fn of(tool: &str, input: Option<&str>) -> Self {
        if SHOWING_NAME.is_match(tool) || input.is_some_and(only_shows) { Self::Shows } else { Self::Runs }
    }
}

/// Whether the input is a shell command, bare or in JSON, made of nothing but viewers.
fn only_shows(input: &str) -> bool {
    let arguments: serde_json::Value = serde_json::from_str(input).unwrap_or_default();
    let command = ["command", "cmd"].iter().find_map(|key| arguments[key].as_str()).unwrap_or(input);
    let unquoted = QUOTED.replace_all(command, "");
    let mut parts = unquoted.split(['|', '&', ';', '\n']).filter(|part| !part.trim().is_empty()).peekable();
    parts.peek().is_some() && parts.all(|part| SHOWING_COMMAND.is_match(part))
}
