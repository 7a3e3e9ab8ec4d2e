//! Tells an error object from data. Only the envelope is read: a row whose own `status` is
//! "failed" is something that the tool found, not something that happened to it.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use super::Failure;
use super::lines::compile;
use super::tool::ToolKind;

/// Envelopes inside envelopes are opened this far.
const MAX_DEPTH: usize = 3;
/// A list is an envelope only if it shows that within this many bytes.
const LIST_OPENING_BYTES: usize = 48;

/// Keys are compared in lower case, without `_` and `-`.
const EXIT_KEYS: &[&str] = &["exitcode", "returncode", "exitstatus", "rc"];
const ERROR_KEYS: &[&str] = &["error", "err", "errormessage", "errormsg", "errmsg", "exception", "traceback"];
const MESSAGE_KEYS: &[&str] = &["message", "msg", "detail", "errordescription", "reason", "description", "title"];
const CODE_KEYS: &[&str] = &["statuscode", "httpstatus", "status", "code", "errorcode"];
const BODY_KEYS: &[&str] = &["stderr", "stdout", "output", "content", "text", "result", "observation", "body"];
const OTHER_ENVELOPE_KEYS: &[&str] = &[
    "type",
    "data",
    "details",
    "errors",
    "metadata",
    "headers",
    "timestamp",
    "requestid",
    "documentationurl",
    "url",
    "path",
    "instance",
    "tool",
    "command",
    "interrupted",
    "retryafter",
    "jsonrpc",
];

pub enum Reading<'a> {
    Failed(Failure<'a>),
    Data,
    NotJson,
}

pub fn examine(output: &str, kind: &dyn Fn() -> ToolKind, depth: usize) -> Reading<'static> {
    static ENVELOPE_LIST: LazyLock<Regex> =
        LazyLock::new(|| compile(r#"(?i-u)^\[\s*\{\s*["'](type|text|error|message)"#));
    static ENVELOPE_KEY: LazyLock<Regex> = LazyLock::new(|| {
        let keys =
            r"err\w*|exception|traceback|is_?error|success|ok|\w*code|\w*status|rc|type|timed_?out|message|msg|detail";
        compile(&format!(r#"(?i-u)["']({keys}|{})["']\s*:"#, BODY_KEYS.join("|")))
    });
    let bytes = output.as_bytes();
    let worth_parsing = match (bytes.first(), bytes.get(1..).and_then(|rest| rest.trim_ascii_start().first())) {
        (Some(b'{'), Some(b'"' | b'\'' | b'}')) => ENVELOPE_KEY.is_match(output),
        (Some(b'['), Some(b'{' | b'[' | b'"' | b']')) => {
            ENVELOPE_LIST.is_match(&output[..output.floor_char_boundary(LIST_OPENING_BYTES)])
        }
        (Some(b'"'), _) => true,
        _ => return Reading::NotJson,
    };
    if !worth_parsing || depth > MAX_DEPTH {
        // Data that a script printed before it crashed is not the whole output.
        return if matches!(bytes.last(), Some(b'}' | b']')) { Reading::Data } else { Reading::NotJson };
    }
    match serde_json::from_str(output) {
        Ok(value) => Judge { kind, depth }.value(&value).map_or(Reading::Data, Reading::Failed),
        Err(_) => unparsed(output).map_or(Reading::NotJson, Reading::Failed),
    }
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

struct Judge<'k> {
    kind: &'k dyn Fn() -> ToolKind,
    depth: usize,
}

impl Judge<'_> {
    fn value(&self, value: &Value) -> Option<Failure<'static>> {
        match value {
            Value::String(text) => super::examine(text, self.kind, self.depth + 1).map(Failure::into_owned),
            Value::Array(items) if items.len() == 1 => self.value(&items[0]),
            Value::Object(members) => self.object(Envelope(members)),
            _ => None,
        }
    }

    fn object(&self, envelope: Envelope<'_>) -> Option<Failure<'static>> {
        let in_body = || envelope.all(BODY_KEYS).find_map(|body| self.value(body));
        match envelope.verdict() {
            Some(false) => None,
            Some(true) => {
                let stated = envelope.message().map(|message| self.value(&message.as_str().into()).ok_or(message));
                let mut failure = match stated {
                    Some(Ok(failure)) => failure,
                    Some(Err(message)) => Failure::new(super::text::opening_line(&message)).into_owned(),
                    None => in_body().unwrap_or_else(|| Failure::new(envelope.summary())),
                };
                failure.timed_out |= envelope.timed_out();
                Some(failure)
            }
            None if envelope.is_bare() => {
                in_body().or_else(|| envelope.all(&["message", "msg", "detail"]).find_map(|text| self.value(text)))
            }
            None => None,
        }
    }
}

#[derive(Clone, Copy)]
struct Envelope<'a>(&'a Map<String, Value>);

impl<'a> Envelope<'a> {
    /// Whether it says that the call failed, that it did not, or neither.
    fn verdict(self) -> Option<bool> {
        let flag = |keys| self.all(keys).find_map(Value::as_bool);
        if let Some(is_error) = flag(&["iserror"]) {
            return Some(is_error);
        }
        let exit = self.all(EXIT_KEYS).chain(self.inner("metadata").into_iter().flat_map(|inner| inner.all(EXIT_KEYS)));
        if let Some(code) = exit.into_iter().find_map(Value::as_i64) {
            return Some(code != 0);
        }
        if let Some(success) = flag(&["success", "ok"]) {
            return Some(!success);
        }
        let has_data = self.all(&["data"]).any(says_something);
        let lists_errors = self.all(&["errors"]).any(|errors| !errors.is_number() && says_something(errors));
        let names_an_error = self.all(ERROR_KEYS).any(says_something);
        let http_error = |keys| self.codes(keys).any(|code| (400..600).contains(&code));
        let status = |words: &[&str]| {
            let mut statuses = self.all(&["status", "type"]).filter_map(Value::as_str);
            statuses.any(|status| words.iter().any(|word| status.eq_ignore_ascii_case(word)))
        };
        let failed = names_an_error
            || (lists_errors && !has_data)
            || flag(&["timedout"]) == Some(true)
            || http_error(&["statuscode", "httpstatus"])
            || (status(&["error"]) && self.message().is_some())
            || (self.is_bare()
                && (http_error(CODE_KEYS) || status(&["error", "fail", "failed", "failure", "timeout"])))
            || (self.is_bare() && self.all(&["errorcode"]).any(says_something));
        failed.then_some(true)
    }

    /// Whether it holds nothing but the keys of an envelope.
    fn is_bare(self) -> bool {
        let known = [ERROR_KEYS, MESSAGE_KEYS, CODE_KEYS, BODY_KEYS, OTHER_ENVELOPE_KEYS];
        self.0.keys().all(|key| known.iter().copied().flatten().any(|name| is_key(key, name)))
    }

    fn message(self) -> Option<String> {
        let stated = self.all(ERROR_KEYS).chain(self.all(&["errors"])).chain(self.all(MESSAGE_KEYS));
        stated.filter(|value| says_something(value)).find_map(|value| {
            match value.as_array().and_then(|items| items.first()).unwrap_or(value) {
                Value::String(text) => Some(text.clone()),
                Value::Object(inner) => Some(Envelope(inner).message().unwrap_or_else(|| value.to_string())),
                _ => None,
            }
        })
    }

    fn summary(self) -> String {
        let text = |body: &'a Value| body.as_str().or(body[0]["text"].as_str()).filter(|text| !text.trim().is_empty());
        match self.all(BODY_KEYS).find_map(text) {
            Some(body) => super::text::opening_line(body).into_owned(),
            None => Value::Object(self.0.clone()).to_string(),
        }
    }

    fn timed_out(self) -> bool {
        let mut names = self.all(&["status", "code", "type", "errorcode", "errortype"]).filter_map(Value::as_str);
        names.any(super::lines::says_timed_out)
            || self.all(&["timedout"]).any(|flag| *flag == true)
            || self.codes(CODE_KEYS).any(|code| code == 408 || code == 504)
            || self.codes(EXIT_KEYS).any(|code| code == 124)
            || self.inner("error").is_some_and(Self::timed_out)
    }

    fn codes(self, names: &'a [&str]) -> impl Iterator<Item = i64> {
        self.all(names).filter_map(|code| code.as_i64().or_else(|| code.as_str()?.parse().ok()))
    }

    fn inner(self, name: &str) -> Option<Self> {
        self.0.get(name)?.as_object().map(Envelope)
    }

    /// The values of these keys, in the order of the keys.
    fn all(self, names: &'a [&str]) -> impl Iterator<Item = &'a Value> {
        names.iter().flat_map(move |name| self.0.iter().filter(|(key, _)| is_key(key, name)).map(|(_, value)| value))
    }
}

fn is_key(key: &str, name: &str) -> bool {
    key.bytes().filter(|byte| !b"_-".contains(byte)).map(|byte| byte.to_ascii_lowercase()).eq(name.bytes())
}

/// False for the ways in which an API says "no error". A number is a measurement.
fn says_something(value: &Value) -> bool {
    match value {
        Value::Null | Value::Number(_) => false,
        Value::Bool(flag) => *flag,
        Value::String(text) => {
            let nothing = ["", "none", "null", "nil", "false", "0", "ok", "success", "no error", "n/a"];
            !nothing.iter().any(|word| text.trim().eq_ignore_ascii_case(word))
        }
        Value::Array(items) => !items.is_empty(),
        Value::Object(members) => members.values().any(|member| says_something(member) || member.as_i64() > Some(0)),
    }
}
