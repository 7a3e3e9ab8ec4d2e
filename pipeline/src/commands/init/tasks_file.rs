//! A survey as the YAML of `task_config.yaml`, with the evidence in comments.

use super::survey::{LogSurvey, Tool};
use crate::output::{counted, percent};

/// How far a time limit that the log shows may be raised.
const MAX_LIMIT_FACTOR: u64 = 4;

pub fn write(survey: &LogSurvey) -> String {
    if survey.agents.is_empty() {
        return String::new();
    }
    let mut lines = vec![String::new(), "agents:".to_owned()];
    for (name, agent) in &survey.agents {
        lines.push(format!("  {}:", key(name)));
        lines.extend(agent.capabilities.first().map(|_| "    capabilities:".to_owned()));
        lines.extend(agent.capabilities.iter().map(|capability| format!("      {}: {{}}", key(capability))));
        lines.extend(agent.tools.first().map(|_| "    tools:".to_owned()));
        lines.extend(agent.tools.iter().flat_map(tool_lines));
    }
    lines.join("\n") + "\n"
}

fn tool_lines(tool: &Tool) -> Vec<String> {
    let mut settings = Vec::new();
    if tool.blanks_are_routine() {
        settings.push(format!(
            "        empty_ok: true    # {} of its outputs were blank",
            percent(tool.blanks as f64 / tool.calls as f64)
        ));
    }
    let mut evidence = counted(tool.calls, "call");
    match tool.time_limit_ms().filter(|_| tool.name != rrsi_config::AGENT_MODULE) {
        Some(limit) => settings.extend([
            "        parameters:".to_owned(),
            format!("          # {} of its {} timeouts came at this limit.", tool.clustered, tool.timeouts),
            format!(
                "          timeout_ms: {{type: integer, default: {limit}, min: {}, max: {}}}",
                limit.div_ceil(10),
                limit * MAX_LIMIT_FACTOR
            ),
        ]),
        None if tool.timeouts > 0 => evidence += &format!("; {} timed out, but they show no one limit", tool.timeouts),
        None => {}
    }
    let heading = format!("      {}:{}    # {evidence}", key(&tool.name), if settings.is_empty() { " {}" } else { "" });
    [vec![heading], settings].concat()
}

/// Quoted unless YAML is sure to read it as this very string.
fn key(name: &str) -> String {
    let is_word = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if is_word && !["null", "true", "false", "yes", "no", "on", "off", "y", "n"].contains(&name.to_lowercase().as_str())
    {
        return name.to_owned();
    }
    let escape = |character: char| match character {
        '"' | '\\' => format!("\\{character}"),
        _ if character.is_alphanumeric() || character.is_ascii_graphic() || character == ' ' => character.to_string(),
        _ => format!("\\U{:08x}", u32::from(character)),
    };
    format!("\"{}\"", name.chars().map(escape).collect::<String>())
}
