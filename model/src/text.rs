//! Values as text in a message.

use serde_json::Value;

/// Text from outside, made fit for one line of a message.
pub fn one_line(text: &str, max_characters: usize) -> String {
    let visible = |character: char| if character.is_control() { ' ' } else { character };
    let cut = text.chars().nth(max_characters).map(|_| '…');
    text.chars().take(max_characters).map(visible).chain(cut).collect()
}

/// With at most two decimals and no trailing zeros.
pub fn short_number(number: f64) -> String {
    format!("{number:.2}").trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// A string as itself; anything else as JSON.
pub fn value_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// For SQL that a person is shown. A query that rrsi runs takes its values as parameters.
pub fn sql_literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
