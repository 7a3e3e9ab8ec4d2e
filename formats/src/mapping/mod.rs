//! Rewrites a record of another JSON log as one of ours, which is then decoded like any other.

mod guess;
mod tree;

use std::borrow::Cow;

use rrsi_config::{FieldRule, Mapping, Rule, TimeUnit};
use rrsi_model::record::Field;
use rrsi_support::decimal::Decimal;
use serde_json::Value;

use self::tree::Object;
use crate::decode::{DecodeError, timestamp};
use crate::json::Scanner;

pub use self::guess::{advice, survey};

/// By the first mapping whose session it has. `None` if there is none, or if it is no JSON object.
pub fn rewrite(record: &[u8], mappings: &[&Mapping]) -> Result<Option<String>, DecodeError> {
    let Some(mut object) = simdutf8::basic::from_utf8(record).ok().and_then(Object::parse) else { return Ok(None) };
    let fitting = mappings.iter().find(|mapping| {
        let session = mapping.fields.get(&Field::SessionId).map(|FieldRule(rule)| rule);
        session.is_none_or(|rule| rule.value.is_some() || first(&mut object, rule, false).is_some())
    });
    let Some(mapping) = fitting else { return Ok(None) };
    let fields = read_fields(&mut object, mapping)?;
    Ok(Some(write(&object, &fields, record.len())))
}

fn first<'a>(object: &mut Object<'a>, rule: &Rule, takes: bool) -> Option<&'a str> {
    rule.path.all().iter().find_map(|path| object.find(path, takes))
}

/// The JSON of each field that the mapping gives.
fn read_fields<'a>(object: &mut Object<'a>, mapping: &Mapping) -> Result<Vec<(Field, Cow<'a, str>)>, DecodeError> {
    let tool_rule = mapping.fields.get(&Field::Tool).map(|FieldRule(rule)| rule);
    let tool = tool_rule.and_then(|rule| first(object, rule, false)).or_else(|| object.find(Field::Tool.name(), false));
    let has_tool = tool.is_some_and(|name| name != "\"\"") || tool_rule.is_some_and(|rule| rule.value.is_some());
    let mut fields = Vec::new();
    // A duration or an error is the tool's if there is one, and else the model's. If that is not mapped, it stays an unknown field.
    let call = if has_tool { Field::ToolCall } else { Field::ModelCall };
    for (field, FieldRule(rule)) in
        mapping.fields.iter().filter(|(field, _)| field.parent().is_none_or(|parent| parent == call))
    {
        let json = match first(object, rule, true) {
            Some(json) => convert(*field, rule, json, object)?,
            None if object.find(field.name(), false).is_some() => None,
            None => rule.value.as_ref().map(|value| value.to_string().into()),
        };
        fields.extend(json.map(|json| (*field, json)));
    }
    let mut get = |wanted: Field| {
        let mapped = fields.iter().find(|(field, _)| *field == wanted).map(|(_, json)| json.clone());
        mapped.or_else(|| object.find(wanted.name(), false).map(Cow::from))
    };
    let numbers_steps = mapping.fields.contains_key(&Field::StepId) || get(Field::StepId).is_some();
    let is_step = fields.iter().any(|(field, _)| field.parent().is_some())
        || has_tool
        || [Field::FinalOutput, Field::InputTokens].into_iter().any(|field| get(field).is_some());
    if !numbers_steps && (is_step || get(Field::EvalScore).is_none()) {
        let micros = get(Field::Timestamp).and_then(|json| nanos(&json, None)).unwrap_or(0) / 1000;
        fields.push((Field::StepId, micros.to_string().into()));
    }
    Ok(fields)
}

/// A number may be written as a string.
fn content(json: &str) -> Cow<'_, str> {
    if json.starts_with('"') { Scanner::unquote(json) } else { json.into() }
}

/// Of a time, since 1970.
fn nanos(json: &str, unit: Option<TimeUnit>) -> Option<i128> {
    let text = content(json);
    match unit.zip(Decimal::parse(text.trim())) {
        Some((unit, number)) => number.scaled(unit.exponent()),
        None => timestamp::parse(text.trim()),
    }
}

fn convert<'a>(
    field: Field,
    rule: &Rule,
    json: &'a str,
    object: &mut Object<'a>,
) -> Result<Option<Cow<'a, str>>, DecodeError> {
    let invalid = |expected| DecodeError::Invalid { field: field.name(), expected, found: format!("{json:.60}") };
    let is_among = |values: &[Value]| {
        let text = content(json);
        values
            .iter()
            .any(|value| value.as_str().map_or_else(|| value.to_string(), String::from).eq_ignore_ascii_case(&text))
    };
    let converted = match rule {
        Rule { since: Some(start), .. } => {
            let Some(start) = object.find(start, true) else { return Ok(None) };
            let lifetime =
                nanos(json, rule.unit).zip(nanos(start, rule.unit)).and_then(|(end, start)| end.checked_sub(start));
            format!("{}e-6", lifetime.ok_or_else(|| invalid("a time, as its start must be"))?)
        }
        Rule { unit: Some(unit), .. } if field.is_duration() => {
            let nanos = Decimal::parse(content(json).trim()).and_then(|number| number.scaled(unit.exponent()));
            format!("{}e-6", nanos.ok_or_else(|| invalid("a number"))?)
        }
        Rule { unit: Some(_), .. } => {
            let nanos = nanos(json, rule.unit).and_then(|nanos| i64::try_from(nanos).ok());
            let time =
                chrono::DateTime::from_timestamp_nanos(nanos.ok_or_else(|| invalid("a time in the mapping's unit"))?);
            format!("\"{}\"", time.to_rfc3339())
        }
        Rule { range: Some(range), .. } => {
            let share = content(json).trim().parse().ok().and_then(|value| range.share(value));
            share.ok_or_else(|| invalid("a number within the mapping's range"))?.to_string()
        }
        Rule { when: Some(values), .. } => is_among(values).to_string(),
        Rule { unless: Some(values), .. } => (!is_among(values)).to_string(),
        _ if field == Field::EvalScore && ["true", "false"].contains(&json) => u8::from(json == "true").to_string(),
        _ => return Ok(Some(json.into())),
    };
    Ok(Some(converted.into()))
}

/// What was not mapped stays. If it has the name of a field that was, that gets a `_` before it.
fn write(object: &Object<'_>, fields: &[(Field, Cow<'_, str>)], capacity: usize) -> String {
    let mut record = String::with_capacity(capacity + 256);
    let (of_call, of_record): (Vec<_>, Vec<_>) = fields.iter().partition(|(field, _)| field.parent().is_some());
    let call_of = |field: Field| field.parent().map_or("", Field::name);
    let begin_member = |record: &mut String| record.push(if record.is_empty() { '{' } else { ',' });
    for member in object.0.iter().filter(|member| member.has_rest()) {
        let is_taken = of_record.iter().any(|(field, _)| field.name() == member.name)
            || of_call.iter().any(|(field, _)| call_of(*field) == member.name) && !member.json.starts_with('{');
        begin_member(&mut record);
        record.extend([if is_taken { "\"_" } else { "\"" }, &member.quoted_name[1..], ":"]);
        member.write_rest(&mut record);
    }
    for (field, json) in of_record {
        begin_member(&mut record);
        record.extend(["\"", field.name(), "\":", json]);
    }
    // The decoder joins the members of every call of one name.
    for (field, json) in of_call {
        begin_member(&mut record);
        record.extend(["\"", call_of(*field), "\":{\"", field.key(), "\":", json, "}"]);
    }
    if record.is_empty() { "{}".into() } else { record + "}" }
}

#[cfg(test)]
mod tests;
