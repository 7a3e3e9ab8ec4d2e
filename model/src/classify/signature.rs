//! An error line with its particulars masked, so that repeats of one error are equal.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::lines::compile;

const MAX_SIGNATURE_BYTES: usize = 200;

/// A quoted single word is kept: `KeyError: 'region'` and `KeyError: 'name'` need different fixes.
static PARTICULAR: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r#"(?x)
          (?<url> [a-zA-Z][a-zA-Z0-9+]*://[^\ '"<>)]+ )
        | (?<email> [a-zA-Z0-9._+-]+@[a-zA-Z0-9-]+(\.[a-zA-Z0-9-]+)+ )
        | (?<path> ([A-Za-z]:\\|[^\ \t'"`‘(\[=:,/]*/)[^\ \t'"`’)\]:,;]+(::[^\ '")]+)?
                 | [a-zA-Z0-9_-]+\.(py|[jt]sx?|rs|go|java|rb|[ch]|cpp|sh|txt|md|csv|json|ya?ml|toml|pdf|docx?|xlsx?|html|log)(?-u:\b) )
        | (?<text> (?-u:\B)('[^'/]*\ [^']*'|"[^"/]*\ [^"]*")(?-u:\B) )
        | (?<word> [a-zA-Z0-9_]+([-.:][a-zA-Z0-9_]+)* )"#,
    )
});

pub fn mask(line: &str) -> String {
    let mut masked = PARTICULAR.replace_all(line, |found: &Captures<'_>| replacement(found)).into_owned();
    masked.truncate(masked.floor_char_boundary(MAX_SIGNATURE_BYTES));
    masked.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn replacement(found: &Captures<'_>) -> String {
    let whole = &found[0];
    match ["url", "email", "path", "text"].into_iter().find(|kind| found.name(kind).is_some()) {
        Some("path") if whole.eq_ignore_ascii_case("i/o") => whole.into(),
        Some(kind) => format!("<{kind}>"),
        None => mask_word(whole),
    }
}

/// Numbers and ids share one mask, since a random id is sometimes all digits.
fn mask_word(word: &str) -> String {
    let is_hex_id = word.len() >= 8 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_class = word.ends_with("Error") || word.ends_with("Exception");
    if is_hex_id || (word.contains(|c: char| c.is_ascii_digit()) && !is_class) { "<n>".into() } else { word.into() }
}
