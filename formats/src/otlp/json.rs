//! Cuts and decodes a request in JSON.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Encoded, Request, Signal};
use crate::json::{Fault, MAX_NESTING, Scanned, Scanner, repair_surrogates};

/// The names of a signal's three outer lists.
const LISTS: [(Signal, [&str; 3]); 3] = [
    (Signal::Span, ["\"resourceSpans\"", "\"scopeSpans\"", "\"spans\""]),
    (Signal::Log, ["\"resourceLogs\"", "\"scopeLogs\"", "\"logRecords\""]),
    (Signal::Metric, ["\"resourceMetrics\"", "\"scopeMetrics\"", "\"metrics\""]),
];

#[inline]
pub fn is_json_request(record: &[u8]) -> bool {
    let members = record.strip_prefix(b"{").unwrap_or_default().trim_ascii_start();
    members.starts_with(b"\"resource") && LISTS.iter().any(|(_, [name, ..])| members.starts_with(name.as_bytes()))
}

fn each_if<'a>(
    is_wanted: bool,
    scanner: &mut Scanner<'a>,
    item: impl FnMut(&mut Scanner<'a>) -> Scanned<()>,
) -> Scanned<()> {
    if is_wanted && scanner.peek() != Some(b'n') { scanner.items(item) } else { scanner.skip_value() }
}

pub fn split(bytes: &[u8]) -> Result<Request<'_>, String> {
    let text =
        simdutf8::compat::from_utf8(bytes).map_err(|error| format!("byte {} is not UTF-8", error.valid_up_to() + 1))?;
    let mut scanner = Scanner::new(text);
    let mut request = Request::default();
    let mut stranger = None;
    let scanned = scanner.members(|scanner, name| {
        let Some((signal, [_, scopes, items])) = LISTS.iter().find(|(_, [resources, ..])| name == *resources) else {
            stranger = Some(name);
            return scanner.skip_value();
        };
        each_if(true, scanner, |scanner| {
            let mut resource = None;
            scanner.members(|scanner, name| {
                if name == "\"resource\"" {
                    return scanner.value().map(|json| resource = (json != "null").then_some(Encoded::Json(json)));
                }
                each_if(name == *scopes, scanner, |scanner| {
                    scanner.members(|scanner, name| {
                        each_if(name == *items, scanner, |scanner| {
                            scanner.value().map(|json| request.push(*signal, Encoded::Json(json)))
                        })
                    })
                })
            })?;
            request.end_resource(resource);
            Ok(())
        })
    });
    scanned.and_then(|()| scanner.end()).map_err(|fault| match fault {
        Fault::Syntax => {
            format!("its JSON breaks off, or has something unexpected, at byte {}", scanner.position() + 1)
        }
        Fault::TooDeep => format!("it is nested deeper than the limit of {MAX_NESTING} levels"),
    })?;
    match stranger.filter(|_| request.items.is_empty()) {
        Some(name) => Err(format!("it has {name:.60} in place of \"resourceSpans\" or \"resourceLogs\"")),
        None => Ok(request),
    }
}

pub fn decode<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_str(text).or_else(|_| {
        let mut item = serde_json::from_str(&repair_surrogates(text))?;
        spell_out(&mut item);
        serde_json::from_value(item)
    })
}

/// The library's types take less than protobuf's JSON allows. The Collector, for one, writes an empty list as `{}`.
fn spell_out(value: &mut Value) {
    if let Value::Array(items) = value {
        items.iter_mut().for_each(spell_out);
    }
    let Value::Object(members) = value else { return };
    members.retain(|name, value| !value.is_null() && !["kind", "severityNumber", "flags", "links"].contains(&&**name));
    if members.get("doubleValue").is_some_and(Value::is_string) {
        *value = json!({"stringValue": members["doubleValue"]});
        return;
    }
    for (name, value) in members {
        spell_out(value);
        match (name.as_str(), value) {
            ("arrayValue" | "kvlistValue", Value::Object(list)) => _ = list.entry("values").or_insert(json!([])),
            ("code", code @ Value::String(_)) => {
                let names = ["STATUS_CODE_UNSET", "STATUS_CODE_OK", "STATUS_CODE_ERROR"];
                names.iter().position(|name| code == name).into_iter().for_each(|number| *code = number.into());
            }
            ("attributes" | "values", Value::Array(pairs)) => {
                let pairs = pairs.iter_mut().filter_map(Value::as_object_mut);
                pairs
                    .filter(|pair| pair.contains_key("value"))
                    .for_each(|pair| _ = pair.entry("key").or_insert(json!("")));
            }
            _ => {}
        }
    }
}
