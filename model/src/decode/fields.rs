//! Splits a record into the JSON of each field, in one pass.

use super::DecodeError;
use super::value::Field;
use crate::json::{Fault, Scanned, Scanner, repair_surrogates};

/// Fields that rrsi does not know, as the JSON of name and value. None is null.
pub type Unknown<'a> = Vec<(&'a str, &'a str)>;

macro_rules! known_fields {
    ($($variant:ident = $key:literal $(in $call:literal)?,)+) => {
        #[derive(Clone, Copy)]
        pub enum Name {
            $($variant,)+
        }

        impl Name {
            const PATHS: [&str; [$($key),+].len()] = [$(concat!($($call, ".",)? $key)),+];

            #[inline]
            fn find(key: &str, in_call: bool) -> Option<Self> {
                match key {
                    $($key if in_call != concat!($($call)?).is_empty() => Some(Self::$variant),)+
                    _ => None,
                }
            }
        }
    };
}

known_fields! {
    SessionId = "session_id",
    StepId = "step_id",
    Timestamp = "timestamp",
    Agent = "agent",
    Capability = "capability",
    Tenant = "tenant",
    Model = "model",
    ConfigVersion = "config_version",
    Task = "task",
    FinalOutput = "final_output",
    EvalScore = "eval_score",
    InputTokens = "input_tokens",
    CacheReadTokens = "cache_read_tokens",
    CacheWriteTokens = "cache_write_tokens",
    OutputTokens = "output_tokens",
    CostUsd = "cost_usd",
    Tool = "name" in "tool_call",
    Input = "input" in "tool_call",
    Output = "output" in "tool_call",
    DurationMs = "duration_ms" in "tool_call",
    IsError = "is_error" in "tool_call",
}

/// A value's JSON, empty if it is absent or null. For a string with escapes, also where its
/// text is among the unescaped text of the record.
#[derive(Clone, Copy, Default)]
struct Slot<'a> {
    json: &'a str,
    unescaped: Option<(u32, u32)>,
}

#[derive(Default)]
pub struct Fields<'a> {
    slots: [Slot<'a>; Name::PATHS.len()],
    unescaped: &'a str,
    /// The JSON of a `tool_call` that is not an object.
    misshapen_call: Option<&'a str>,
    pub unknown: Unknown<'a>,
    pub unknown_in_call: Unknown<'a>,
    /// The quoted name of the field being read, for the error if its value is broken.
    reading: Option<&'a str>,
}

impl<'a> Fields<'a> {
    /// `unescaped` is working space, which the fields borrow from.
    #[inline]
    pub fn split(&mut self, json: &'a str, unescaped: &'a mut String) -> Result<(), DecodeError> {
        if !json.starts_with('{') {
            return Err(DecodeError::NotAnObject);
        }
        unescaped.clear();
        let mut scanner = Scanner::new(json);
        if let Err(fault) = self.read_object(&mut scanner, false, unescaped).and_then(|()| scanner.end()) {
            return Err(self.explain(fault, json, scanner.position()));
        }
        self.unescaped = unescaped;
        match self.misshapen_call {
            Some(json) => {
                Err(Field { name: "tool_call", json, content: json }.invalid("an object with the tool's `name`"))
            }
            None => Ok(()),
        }
    }

    fn read_object(&mut self, scanner: &mut Scanner<'a>, in_call: bool, unescaped: &mut String) -> Scanned<()> {
        scanner.members(|scanner, quoted_name| {
            self.reading = Some(quoted_name);
            let (first, start) = (scanner.peek(), scanner.position());
            let key = &quoted_name[1..quoted_name.len() - 1];
            let spelled_out = || Scanner::unquote(quoted_name);
            match Name::find(key, in_call).or_else(|| Name::find(&spelled_out(), in_call)) {
                Some(name) if first == Some(b'"') => {
                    let from = unescaped.len() as u32;
                    let unescaped = scanner.string(unescaped)?.is_none().then_some((from, unescaped.len() as u32));
                    self.slots[name as usize] = Slot { json: scanner.since(start), unescaped };
                }
                Some(name) => {
                    self.slots[name as usize] = Slot { json: not_null(scanner.value()?).unwrap_or(""), unescaped: None }
                }
                None if in_call => {
                    self.unknown_in_call.extend(not_null(scanner.value()?).map(|json| (quoted_name, json)))
                }
                None if spelled_out() != "tool_call" => {
                    self.unknown.extend(not_null(scanner.value()?).map(|json| (quoted_name, json)))
                }
                None if first == Some(b'{') => self.read_object(scanner, true, unescaped)?,
                None => self.misshapen_call = not_null(scanner.value()?),
            }
            self.reading = None;
            Ok(())
        })
    }

    #[cold]
    fn explain(&self, fault: Fault, json: &str, at: usize) -> DecodeError {
        let field = self.reading.map(|quoted| format!("{:.60}", Scanner::unquote(quoted)));
        let detail = match (fault, json.get(at..).unwrap_or_default()) {
            (Fault::TooDeep, _) => return DecodeError::TooDeep { field: field.unwrap_or_default() },
            (Fault::Syntax, "") => format!("it breaks off after {at} bytes"),
            (Fault::Syntax, rest) => format!("unexpected `{rest:.12}` at byte {}", at + 1),
        };
        DecodeError::Syntax { place: field.map(|name| format!(" in `{name}`")).unwrap_or_default(), detail }
    }

    #[inline(always)]
    pub fn get(&self, name: Name) -> Field<'a> {
        let Slot { json, unescaped } = self.slots[name as usize];
        let content = match unescaped {
            Some((start, end)) => &self.unescaped[start as usize..end as usize],
            None if json.starts_with('"') => &json[1..json.len() - 1],
            None => json,
        };
        Field { name: Name::PATHS[name as usize], json, content }
    }

    pub fn has_call(&self) -> bool {
        self.slots[Name::Tool as usize..].iter().any(|slot| !slot.json.is_empty()) || !self.unknown_in_call.is_empty()
    }

    /// The unknown fields as one JSON object. Those of the call are under `tool_call`.
    pub fn extra(&self) -> Option<String> {
        if self.unknown.is_empty() && self.unknown_in_call.is_empty() {
            return None;
        }
        let of_call = object(self.unknown_in_call.iter().copied());
        let nested = (!self.unknown_in_call.is_empty()).then_some(("\"tool_call\"", of_call.as_str()));
        Some(repair_surrogates(&object(self.unknown.iter().copied().chain(nested))).into_owned())
    }
}

#[inline]
fn not_null(json: &str) -> Option<&str> {
    (json != "null").then_some(json)
}

fn object<'a>(members: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let mut text = String::from("{");
    for (quoted_name, json) in members {
        text.extend([if text.len() > 1 { "," } else { "" }, quoted_name, ":", json]);
    }
    text + "}"
}
