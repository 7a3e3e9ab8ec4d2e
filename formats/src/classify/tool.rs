//! Whether a tool runs something or shows something. A traceback from a tool that runs code
//! is its failure; the same traceback from `cat server.log` is the content of a file.

use std::sync::LazyLock;

use regex::Regex;

use super::lines::compile;

#[derive(Clone, Copy, Debug, Default)]
pub struct Call<'a> {
    pub tool: &'a str,
    pub input: Option<&'a str>,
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

/// What programs say under their own name when all is well.
static REMARK: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r"(?i)^\s*((warning|note|info):|created |removing |entering |leaving |nothing to |.*(up to date|file matches|skipped|ignoring))",
    )
});

static RUNNING_NAME: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r"(?x) (^|[^a-zA-Z])(?i:(ba|z|s)?sh|(power)?shell|pwsh|terminal|cmd|command|exec|i?python|repl|interpreter)([^a-z]|$)
        | [a-z](Bash|Shell|Terminal|Command|Python)([^a-z]|$) | (?i:(run|execute).?(code|script|cell))",
    )
});

static COMMAND_ARGUMENT: LazyLock<Regex> = LazyLock::new(|| compile(r#"[{,]\s*["'](command|cmd)["']\s*:"#));

static QUOTED: LazyLock<Regex> = LazyLock::new(|| compile(r#"'[^']*'|"[^"]*"|\d?>&\d"#));

impl Call<'_> {
    /// By its name, or because its command is made of nothing but viewers.
    pub fn only_shows(self) -> bool {
        if SHOWING_NAME.is_match(self.tool) {
            return true;
        }
        let commands = self.commands();
        !commands.is_empty() && commands.iter().all(|command| SHOWING_COMMAND.is_match(command))
    }

    /// A shell or an interpreter, by its name or its arguments. Many programs print nothing when all is well.
    pub fn runs_programs(self) -> bool {
        RUNNING_NAME.is_match(self.tool) || self.input.is_some_and(|input| COMMAND_ARGUMENT.is_match(input))
    }

    /// Whether the line starts with the name of a program that the call ran. A Unix program
    /// names itself when it complains, and hardly ever otherwise.
    pub fn ran_the_speaker_of(self, line: &str) -> bool {
        let Some(colon) = memchr::memchr(b':', line.as_bytes()) else { return false };
        let speaker = line[..colon].split(' ').next().unwrap_or_default();
        let message = &line[colon + 1..];
        let is_speaker = |command: &String| command.split_whitespace().find(|word| *word != "sudo") == Some(speaker);
        message.starts_with(' ')
            && self.input.is_some_and(|input| input.contains(speaker))
            && !REMARK.is_match(message)
            && self.commands().iter().any(is_speaker)
    }

    /// The parts of the input as a shell command, bare or in JSON, without their quoted text.
    fn commands(self) -> Vec<String> {
        let input = self.input.unwrap_or_default();
        let arguments: serde_json::Value = serde_json::from_str(input).unwrap_or_default();
        let command = ["command", "cmd"].iter().find_map(|key| arguments[key].as_str()).unwrap_or(input);
        let unquoted = QUOTED.replace_all(command, "");
        unquoted.split(['|', '&', ';', '\n']).filter(|part| !part.trim().is_empty()).map(str::to_owned).collect()
    }
}
