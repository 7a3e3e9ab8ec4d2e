//! The text inside what frameworks put in a span.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

/// Of the last message of this role that has any, in a list of GenAI messages.
pub fn last_text(messages: &str, role: &str) -> Option<String> {
    let messages: Vec<Value> = serde_json::from_str(messages).ok()?;
    messages.iter().rev().filter(|message| message["role"] == role).find_map(|message| {
        let parts = message["parts"].as_array()?.iter().filter(|part| part["type"] == "text");
        let texts = Vec::from_iter(parts.filter_map(|part| part["content"].as_str()));
        (!texts.is_empty()).then(|| texts.join("\n"))
    })
}

/// What the tool returned and whether that is an error, if LangChain has wrapped it.
pub fn tool_message(output: &str) -> Option<(String, bool)> {
    output.strip_prefix("{\"type\":")?.trim_start().strip_prefix("\"tool\"")?;
    let mut message: Value = serde_json::from_str(output).ok()?;
    let is_error = message["data"]["status"] == "error";
    match message.pointer_mut("/data/content")?.take() {
        Value::String(text) => Some((text, is_error)),
        other => Some((other.to_string(), is_error)),
    }
}

/// From the JSON of a provider's response. Quotes within a string are escaped, so the model's own words cannot match.
pub fn finish_reason(response: &str) -> Option<&str> {
    static MEMBER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""(?:finish_reason|finishReason|stop_reason|stopReason|incomplete_details":\s*\{\s*"reason)":\s*"([A-Za-z_-]+)""#)
            .expect("the pattern is valid")
    });
    Some(MEMBER.captures(response)?.get(1)?.as_str())
}
