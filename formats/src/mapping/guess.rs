//! The fields of some rejected records, and the mapping that their names suggest. It is only ever shown.

use std::collections::BTreeMap;

use rrsi_model::intake::{Survey, Tally, ValueKind, ValueShape};
use rrsi_model::record::Field;
use serde_json::json;

use super::content;
use super::tree::Object;
use crate::decode::timestamp;

const MAX_DEPTH: usize = 4;

/// How a path may end, in lower case and without separators, the likeliest first.
#[rustfmt::skip]
const ENDINGS: [(Field, ValueKind, &str); 20] = [
    (Field::SessionId, ValueKind::Text, "sessionid conversationid threadid chatid runid episodeid traceid session conversation thread run episode requestid taskid"),
    (Field::StepId, ValueKind::Number, "stepid stepnumber stepindex stepno step sequence seq turn iteration index"),
    (Field::Timestamp, ValueKind::Time, "timestamp endtime endedat finishedat ts time createdat datetime date at starttime startedat"),
    (Field::Tool, ValueKind::Text, "toolcallname toolname functionname actionname tool function fn action"),
    (Field::DurationMs, ValueKind::Number, "durationms latencyms elapsedms tookms durations durationsec durationsecs durationseconds latencys latencysec latencyseconds elapseds elapsedsec elapsedsecs elapsedseconds durationus latencyus durationns duration latency elapsed took"),
    (Field::InputTokens, ValueKind::Number, "inputtokens prompttokens tokensin tokensinput tokensprompt usageinput"),
    (Field::OutputTokens, ValueKind::Number, "outputtokens completiontokens tokensout tokensoutput tokenscompletion usageoutput"),
    (Field::CacheReadTokens, ValueKind::Number, "cachereadtokens cachereadinputtokens cachedtokens"),
    (Field::CacheWriteTokens, ValueKind::Number, "cachewritetokens cachecreationinputtokens"),
    (Field::CostUsd, ValueKind::Number, "costusd totalcost cost usd"),
    (Field::EvalScore, ValueKind::Number, "evalscore score rating reward grade"),
    (Field::FinalOutput, ValueKind::Any, "finaloutput finalanswer answer"),
    (Field::Input, ValueKind::Any, "toolcallinput toolinput arguments args params parameters input"),
    (Field::Output, ValueKind::Any, "toolcalloutput tooloutput result observation output response"),
    (Field::IsError, ValueKind::Flag, "iserror failed error success ok"),
    (Field::Model, ValueKind::Text, "model modelname modelid llm"),
    (Field::Agent, ValueKind::Text, "agent agentname agentid bot assistant service servicename app"),
    (Field::Tenant, ValueKind::Text, "tenant tenantid customer customerid org orgid organization account accountid"),
    (Field::Task, ValueKind::Text, "task question goal prompt"),
    (Field::Capability, ValueKind::Text, "capability skill"),
];

fn words(path: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    for (letter, before) in path.chars().zip(" ".chars().chain(path.chars())) {
        if !letter.is_alphanumeric() || letter.is_uppercase() && before.is_lowercase() {
            words.push(String::new());
        }
        words
            .last_mut()
            .into_iter()
            .for_each(|word| word.extend(letter.to_lowercase().filter(|letter| letter.is_alphanumeric())));
    }
    words
}

fn ends_with(path: &str, ending: &str) -> bool {
    let words = words(path);
    (0..words.len()).any(|first| words[first..].concat() == ending)
}

fn in_yaml(path: &str) -> String {
    let is_plain = !["y", "n", "yes", "no", "on", "off"].contains(&&*path.to_lowercase())
        && path.starts_with(|first: char| first.is_ascii_alphabetic())
        && path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if is_plain { path.into() } else { json!(path).to_string() }
}

fn shape_of(json: &str) -> ValueShape {
    let text = content(json);
    let start_of_2001 = 978_307_200 * 1_000_000_000;
    let number = text.parse::<f64>().ok();
    let kind = match json.as_bytes()[0] {
        b'{' | b'[' => ValueKind::Any,
        b't' | b'f' => ValueKind::Flag,
        _ if timestamp::parse(&text) > Some(start_of_2001) => ValueKind::Time,
        _ if number.is_some() => ValueKind::Number,
        _ => ValueKind::Text,
    };
    ValueShape { kind, highest: number.unwrap_or_default().ceil() as i64 }
}

pub fn survey(fields: &mut Survey, record: &[u8]) {
    simdutf8::basic::from_utf8(record).into_iter().for_each(|json| look_into(fields, json, "", 1));
}

fn look_into(fields: &mut Survey, json: &str, prefix: &str, depth: usize) {
    for member in Object::parse(json).iter().flat_map(|object| &object.0).filter(|member| member.json != "null") {
        let path = format!("{prefix}{}", member.name);
        fields.note(&path, shape_of(member.json));
        if depth < MAX_DEPTH && fields.0.contains_key(&path) {
            look_into(fields, member.json, &(path + "."), depth + 1);
        }
    }
}

/// One line. `None` if no record was a JSON object with a field.
pub fn guess(fields: &Survey) -> Option<String> {
    let is_leaf = |path: &&String| {
        !fields.0.keys().any(|other| other.strip_prefix(*path).is_some_and(|rest| rest.starts_with('.')))
    };
    let seen = Vec::from_iter(fields.0.keys().filter(is_leaf).map(|path| in_yaml(path)));
    let mut rules = rules(fields);
    rules.entry(Field::SessionId).or_insert("PATH_OF_THE_SESSION".into());
    let rules = Vec::from_iter(rules.iter().map(|(field, rule)| format!("{field}: {rule}")));
    (!seen.is_empty()).then(|| {
        format!(
            "The records have the fields {}. Check this guess, units and ranges too, and put it in harness_config.yaml: \
             mappings: [{{fields: {{{}}}}}]",
            seen.join(", "),
            rules.join(", ")
        )
    })
}

fn rules(fields: &Survey) -> BTreeMap<Field, String> {
    let mut rules = BTreeMap::new();
    let mut free = fields.0.clone();
    for (field, kind, endings) in ENDINGS {
        let fits = |shape: ValueShape| if kind == ValueKind::Flag { shape.kind == kind } else { shape.kind >= kind };
        let found = endings.split(' ').find_map(|ending| {
            let fitting = free.iter().filter(|(path, shape)| fits(**shape) && ends_with(path, ending));
            fitting.min_by_key(|(path, _)| path.len()).map(|(path, shape)| (path.clone(), *shape))
        });
        let Some((path, shape)) = found else { continue };
        free.remove(&path);
        let last_word = words(&path).pop().unwrap_or_default();
        let path = in_yaml(&path);
        let setting = match (field, last_word.as_str()) {
            (Field::DurationMs, "s" | "sec" | "secs" | "seconds") => "unit: s".into(),
            (Field::DurationMs, unit @ ("us" | "ns")) => format!("unit: {unit}"),
            (Field::DurationMs, word) if word != "ms" => "unit: ms".into(),
            (Field::IsError, "ok" | "success") => "when: [false]".into(),
            (Field::EvalScore, _) if shape.highest > 5 => {
                format!("range: [0, {}]", if shape.highest > 10 { 100 } else { 10 })
            }
            (Field::EvalScore, _) if shape.highest > 1 => "range: [1, 5]".into(),
            _ => String::new(),
        };
        rules.insert(field, if setting.is_empty() { path } else { format!("{{path: {path}, {setting}}}") });
    }
    rules
}

/// If most records were rejected: the fields that they have, and a mapping for them.
pub fn advice(tally: &Tally) -> Option<String> {
    guess(&tally.rejected_fields).filter(|_| tally.rejected > tally.accepted + tally.duplicates)
}
