//! An error line with its particulars masked, so that repeats of one error are equal.

use std::sync::LazyLock;

use regex::Regex;

use super::lines::{Shape, compile, shape_of};

const MAX_SIGNATURE_BYTES: usize = 200;

/// A URL, an e-mail address, a path, quoted text, or a word with a digit. A quoted single word
/// is kept: `KeyError: 'region'` and `KeyError: 'name'` need different fixes.
static PARTICULAR: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r#"(?x)
          ( [a-zA-Z][a-zA-Z0-9+]*://[^\ '"<>)]+ )
        | ( [a-zA-Z0-9._+-]+@[a-zA-Z0-9-]+(\.[a-zA-Z0-9-]+)+ )
        | ( ([A-Za-z]:\\|[^\ \t'"`‘(\[=:,/]*/)[^\ \t'"`’)\]:,;]+(::[^\ '")]+)?
                 | [a-zA-Z0-9_-]+\.(py|[jt]sx?|rs|go|java|rb|[ch]|cpp|sh|txt|md|csv|json|ya?ml|toml|pdf|docx?|xlsx?|html|log)(?-u:\b) )
        | ( (?-u:\B)('[^'/]*\ [^']*'|"[^"/]*\ [^"]*")(?-u:\B) )
        | ([a-zA-Z0-9_]+[-.:])* [a-zA-Z_]*[0-9][a-zA-Z0-9_]* ([-.:][a-zA-Z0-9_]+)* | (?-u:\b)[a-f]{8,}(?-u:\b) "#,
    )
});

/// Runners list failed tests in many ways, and which test it is changes from run to run.
pub const FAILED_TESTS: &str = "tests failed";

pub fn mask(line: &str) -> String {
    if shape_of(line) == Some(Shape::FailedTest) {
        return FAILED_TESTS.into();
    }
    let mut masked = String::with_capacity(line.len());
    let mut copied = 0;
    for found in PARTICULAR.find_iter(line) {
        masked.extend([&line[copied..found.start()], mask_for(found.as_str())]);
        copied = found.end();
    }
    masked += &line[copied..];
    masked.truncate(masked.floor_char_boundary(MAX_SIGNATURE_BYTES));
    masked.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Numbers and ids share one mask, since a random id is sometimes all digits.
fn mask_for(particular: &str) -> &str {
    let is_file =
        |(_, extension): (&str, &str)| extension.len() <= 4 && extension.bytes().all(|byte| byte.is_ascii_lowercase());
    match particular {
        _ if particular.starts_with(['\'', '"']) => "<text>",
        _ if particular.contains("://") => "<url>",
        _ if particular.eq_ignore_ascii_case("i/o") => particular,
        _ if particular.contains(['/', '\\']) => "<path>",
        _ if particular.contains('@') => "<email>",
        // Such as sqlite3.OperationalError.
        _ if particular.ends_with("Error") || particular.ends_with("Exception") => particular,
        _ if particular.rsplit_once('.').is_some_and(is_file) => "<path>",
        _ => "<n>",
    }
}
