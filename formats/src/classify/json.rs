//! Tells an error object from data. Only the envelope is read: a row whose own `status` is
//! "failed" is something that the tool found, not something that happened to it.

use std::borrow::Cow;
use std::sync::LazyLock;

use foldhash::HashMap;
use regex::Regex;

use super::Failure;
use super::lines::{compile, says_timed_out};
use super::text::opening_line;
use super::tool::Call;
use crate::json::Scanner;

/// Envelopes inside envelopes are opened this far.
const MAX_DEPTH: usize = 4;

/// Keys are compared in lower case, without `_` and `-`.
type Keys = &'static [&'static str];
const FLAG_KEYS: Keys = &["iserror", "success", "ok", "timedout", "errors", "type", "errortype", "data", "metadata"];
const EXIT_KEYS: Keys = &["exitcode", "returncode", "exitstatus", "rc"];
const ERROR_KEYS: Keys = &["error", "err", "errormessage", "errormsg", "errmsg", "exception", "traceback"];
const MESSAGE_KEYS: Keys = &["message", "msg", "detail", "errordescription", "reason", "description", "title"];
const CODE_KEYS: Keys = &["statuscode", "httpstatus", "status", "code", "errorcode"];
const BODY_KEYS: Keys = &["stderr", "stdout", "output", "content", "text", "result", "observation", "body"];
#[rustfmt::skip]
const IDLE_KEYS: Keys = &[
    "details", "headers", "timestamp", "requestid", "documentationurl", "url", "path", "instance", "tool", "command",
    "interrupted", "retryafter", "jsonrpc",
];

pub enum JsonEvidence {
    Failed(Failure<'static>),
    Data,
    NotJson,
}

pub fn examine(output: &str, call: Call<'_>, depth: usize) -> JsonEvidence {
    let is_whole = match output.as_bytes().first() {
        Some(b'[') if is_list_of_data(output) => return JsonEvidence::Data,
        Some(b'{') => match Envelope::open(output) {
            Some(envelope) => {
                return JsonInspector { call, depth }
                    .object(&envelope)
                    .map_or(JsonEvidence::Data, JsonEvidence::Failed);
            }
            None => false,
        },
        Some(b'[' | b'"') => {
            let mut scanner = Scanner::new(output);
            scanner.value().and_then(|_| scanner.end()).is_ok()
        }
        _ => return JsonEvidence::NotJson,
    };
    match is_whole {
        true => JsonInspector { call, depth }.value(output).map_or(JsonEvidence::Data, JsonEvidence::Failed),
        false => unparsed(output).map_or(JsonEvidence::NotJson, JsonEvidence::Failed),
    }
}

/// Rows are the commonest output, and their first key is enough to pass them.
fn is_list_of_data(output: &str) -> bool {
    let first_key =
        output[1..].trim_ascii_start().strip_prefix('{').and_then(|row| row.trim_ascii_start().strip_prefix('"'));
    let opens_envelope = |key: &str| ["type", "text", "error", "message"].iter().any(|name| key.starts_with(name));
    output.ends_with(']') && first_key.is_some_and(|key| !opens_envelope(key))
}

/// A Python dict, or JSON that was cut short, that opens as an error.
fn unparsed(output: &str) -> Option<Failure<'static>> {
    static OPENING: LazyLock<Regex> = LazyLock::new(|| {
        compile(
            r#"(?ix) ^\[?\s*\{\s* ( ["'](error|exception)(_?message)?["']\s*:\s*(["'][^"']|\{\s*["']|true)
            | ["'](success|ok)["']\s*:\s*false | ["']is_?error["']\s*:\s*true | ["']status["']\s*:\s*["'](error|failed)["'] )"#,
        )
    });
    static MESSAGE: LazyLock<Regex> =
        LazyLock::new(|| compile(r#"(?i)["'](?:error|exception|(?:error_?)?message)["']\s*:\s*(?:"([^"]+)|'([^']+))"#));
    OPENING.is_match(output).then(|| {
        let message = MESSAGE.captures(output).and_then(|found| found.get(1).or(found.get(2)));
        Failure::new(message.map_or(output, |message| message.as_str())).into_owned()
    })
}

struct JsonInspector<'k> {
    call: Call<'k>,
    depth: usize,
}

impl JsonInspector<'_> {
    fn value(&self, json: &str) -> Option<Failure<'static>> {
        let inner = JsonInspector { depth: self.depth + 1, ..*self };
        match json.as_bytes()[0] {
            _ if self.depth > MAX_DEPTH => None,
            b'"' => inner.text(&Scanner::unquote(json)),
            b'{' => inner.object(&Envelope::open(json)?),
            _ => match items(json)[..] {
                [only] => inner.value(only),
                _ => None,
            },
        }
    }

    fn text(&self, text: &str) -> Option<Failure<'static>> {
        super::examine(text, self.call, self.depth).map(Failure::into_owned)
    }

    fn object(&self, envelope: &Envelope<'_>) -> Option<Failure<'static>> {
        let within = |keys| envelope.all(keys).find_map(|json| self.value(json));
        match envelope.verdict() {
            Some(true) => {
                let (found, otherwise) = match envelope.message() {
                    Some(message) => (self.text(&message), message),
                    None => (within(BODY_KEYS), envelope.body()),
                };
                let mut failure = found.unwrap_or_else(|| Failure::new(opening_line(&otherwise)).into_owned());
                failure.timed_out |= envelope.timed_out();
                Some(failure)
            }
            None if envelope.is_bare => within(BODY_KEYS).or_else(|| within(&["message", "msg", "detail"])),
            Some(false) | None => None,
        }
    }
}

struct Envelope<'a> {
    json: &'a str,
    /// The JSON of each member that an envelope could have.
    members: Vec<(&'static str, &'a str)>,
    /// Whether it has no other members.
    is_bare: bool,
}

impl<'a> Envelope<'a> {
    fn open(json: &'a str) -> Option<Self> {
        static KNOWN: LazyLock<HashMap<&[u8], &str>> = LazyLock::new(|| {
            let keys = [FLAG_KEYS, EXIT_KEYS, ERROR_KEYS, MESSAGE_KEYS, CODE_KEYS, BODY_KEYS, IDLE_KEYS].concat();
            keys.into_iter().map(|key| (key.as_bytes(), key)).collect()
        });
        let mut envelope = Self { json, members: Vec::new(), is_bare: true };
        let mut scanner = Scanner::new(json);
        let scanned = scanner.members(|scanner, quoted_name| {
            let mut key = [0; _];
            let value = scanner.value()?;
            match KNOWN.get(plain_key(quoted_name, &mut key)) {
                Some(key) => envelope.members.push((key, value)),
                None => envelope.is_bare = false,
            }
            Ok(())
        });
        scanned.and_then(|()| scanner.end()).ok().map(|()| envelope)
    }

    /// Whether it says that the call failed, that it did not, or neither.
    fn verdict(&self) -> Option<bool> {
        let exit_code = || self.codes(EXIT_KEYS).next().or_else(|| self.inner(&["metadata"])?.codes(EXIT_KEYS).next());
        let stated = (self.flag(&["iserror"]))
            .or_else(|| exit_code().map(|code| code != 0))
            .or_else(|| self.flag(&["success", "ok"]).map(|success| !success));
        let says = |keys| self.all(keys).any(says_something);
        let http_error = |keys| self.codes(keys).any(|code| (400..600).contains(&code));
        let status = |words: Keys| {
            let mut statuses = self.all(&["status", "type"]).filter_map(text);
            statuses.any(|status| words.iter().any(|word| status.eq_ignore_ascii_case(word)))
        };
        let failed = || {
            says(ERROR_KEYS)
                || (says(&["errors"]) && !says(&["data"]))
                || self.flag(&["timedout"]) == Some(true)
                || http_error(&["statuscode", "httpstatus"])
                || (status(&["error"]) && self.message().is_some())
                || (self.is_bare && (http_error(CODE_KEYS) || says(&["errorcode"])))
                || (self.is_bare && status(&["error", "fail", "failed", "failure", "timeout"]))
        };
        stated.or_else(|| failed().then_some(true))
    }

    fn message(&self) -> Option<Cow<'a, str>> {
        let stated = self.all(ERROR_KEYS).chain(self.all(&["errors"])).chain(self.all(MESSAGE_KEYS));
        stated.filter(|json| says_something(json)).find_map(|json| {
            let first = items(json).first().copied().unwrap_or(json);
            text(first).or_else(|| Envelope::open(first).map(|inner| inner.message().unwrap_or(first.into())))
        })
    }

    /// Its text, or that of its first content block, or else all of it.
    fn body(&self) -> Cow<'a, str> {
        let of_block = |json| Some(Envelope::open(items(json).first()?)?.body());
        let mut bodies = self.all(BODY_KEYS).filter_map(|json| text(json).or_else(|| of_block(json)));
        bodies.find(|body| !body.trim().is_empty()).unwrap_or_else(|| self.json.replace('\n', " ").into())
    }

    fn timed_out(&self) -> bool {
        self.all(&["status", "code", "type", "errorcode", "errortype"])
            .filter_map(text)
            .any(|name| says_timed_out(&name))
            || self.flag(&["timedout"]) == Some(true)
            || self.codes(CODE_KEYS).any(|code| code == 408 || code == 504)
            || self.codes(EXIT_KEYS).any(|code| code == 124)
            || self.inner(&["error"]).is_some_and(|inner| inner.timed_out())
    }

    fn flag(&self, keys: Keys) -> Option<bool> {
        self.all(keys).find_map(|json| json.parse().ok())
    }

    fn codes(&self, keys: Keys) -> impl Iterator<Item = i64> {
        self.all(keys).filter_map(|json| json.trim_matches('"').parse().ok())
    }

    fn inner(&self, keys: Keys) -> Option<Self> {
        self.all(keys).find_map(Self::open)
    }

    /// The values of these keys, in the order of the keys.
    fn all(&self, keys: Keys) -> impl Iterator<Item = &'a str> {
        keys.iter().filter_map(|key| self.members.iter().find(|member| member.0 == *key)).map(|member| member.1)
    }
}

/// As keys are compared. One that fills `letters` is longer than any known key.
fn plain_key<'k>(quoted_name: &str, letters: &'k mut [u8; 24]) -> &'k [u8] {
    let kept = quoted_name.bytes().filter(|letter| !matches!(letter, b'"' | b'_' | b'-'));
    let mut length = 0;
    for (place, letter) in letters.iter_mut().zip(kept) {
        *place = letter.to_ascii_lowercase();
        length += 1;
    }
    &letters[..length]
}

fn text(json: &str) -> Option<Cow<'_, str>> {
    json.starts_with('"').then(|| Scanner::unquote(json))
}

/// None if it is not an array.
fn items(json: &str) -> Vec<&str> {
    let mut items = Vec::new();
    let scanned = Scanner::new(json).items(|scanner| scanner.value().map(|item| items.push(item)));
    scanned.map_or_else(|_| Vec::new(), |()| items)
}

/// False for the ways in which an API says "no error". A number is a measurement.
fn says_something(json: &str) -> bool {
    const NOTHING: Keys = &["", "none", "null", "nil", "false", "0", "ok", "success", "no error", "n/a"];
    match json.as_bytes()[0] {
        b'"' => !NOTHING.iter().any(|word| Scanner::unquote(json).trim().eq_ignore_ascii_case(word)),
        b'[' => !items(json).is_empty(),
        b'{' => {
            let mut found = false;
            let is_code = |value: &str| value.parse::<i64>().is_ok_and(|code| code != 0);
            let scanned = Scanner::new(json).members(|scanner, _| {
                scanner.value().map(|value| found = found || is_code(value) || says_something(value))
            });
            scanned.is_ok() && found
        }
        _ => json == "true",
    }
}
