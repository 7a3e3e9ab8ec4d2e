//! JSON strings to text. Parsers refuse half a surrogate pair, which logs that truncate their
//! outputs are full of; here it becomes U+FFFD.

use std::borrow::Cow;

use memchr::memchr;

/// `quoted` is a JSON string, with its quotes, that a parser has already accepted.
#[inline]
pub fn unescape(quoted: &str) -> Cow<'_, str> {
    let inner = &quoted[1..quoted.len() - 1];
    if inner.as_bytes().contains(&b'\\') { Cow::Owned(unescape_all(inner)) } else { Cow::Borrowed(inner) }
}

fn unescape_all(mut rest: &str) -> String {
    let mut text = String::with_capacity(rest.len());
    while let Some(at) = memchr(b'\\', rest.as_bytes()) {
        text.push_str(&rest[..at]);
        let (character, length) = escape(&rest[at..]);
        text.push(character.unwrap_or(char::REPLACEMENT_CHARACTER));
        rest = &rest[at + length..];
    }
    text + rest
}

/// The same accepted JSON, with each half of a surrogate pair replaced.
pub fn repair_surrogates(json: &str) -> Cow<'_, str> {
    let mut repaired = Cow::Borrowed(json);
    let mut from = 0;
    while let Some(at) = memchr(b'\\', &json.as_bytes()[from..]).map(|at| from + at) {
        let (character, length) = escape(&json[at..]);
        from = at + length;
        if character.is_none() {
            repaired.to_mut().replace_range(at..from, "\\ufffd");
        }
    }
    repaired
}

/// The character of the escape that `text` starts with, and the escape's length.
#[inline]
fn escape(text: &str) -> (Option<char>, usize) {
    let character = match text.as_bytes()[1] {
        b'u' => return unicode_escape(text),
        b'n' => '\n',
        b't' => '\t',
        b'r' => '\r',
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        itself => char::from(itself),
    };
    (Some(character), 2)
}

fn unicode_escape(text: &str) -> (Option<char>, usize) {
    let unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let character = char::decode_utf16([0, 6].into_iter().map_while(unit)).next().and_then(Result::ok);
    (character, 6 * character.map_or(1, char::len_utf16))
}
