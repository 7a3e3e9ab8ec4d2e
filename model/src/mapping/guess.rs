//! The fields of some rejected records, and the mapping that their names suggest. It is only ever shown.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::content;
use super::tree::Object;
use crate::decode::timestamp;
use crate::record::Field;

const MAX_PATHS: usize = 60;
const MAX_PATH_BYTES: usize = 80;
const MAX_DEPTH: usize = 4;

/// How a path may end, in lower case and without separators, the likeliest first.
#[rustfmt::skip]
const ENDINGS: [(Field, Kind, &str); 20] = [
    (Field::SessionId, Kind::Text, "sessionid conversationid threadid chatid runid episodeid traceid session conversation thread run episode requestid taskid"),
    (Field::StepId, Kind::Number, "stepid stepnumber stepindex stepno step sequence seq turn iteration index"),
    (Field::Timestamp, Kind::Time, "timestamp endtime endedat finishedat ts time createdat datetime date at starttime startedat"),
    (Field::Tool, Kind::Text, "toolcallname toolname functionname actionname tool function fn action"),
    (Field::DurationMs, Kind::Number, "durationms latencyms elapsedms tookms durations durationsec durationsecs durationseconds latencys latencysec latencyseconds elapseds elapsedsec elapsedsecs elapsedseconds durationus latencyus durationns duration latency elapsed took"),
    (Field::InputTokens, Kind::Number, "inputtokens prompttokens tokensin tokensinput tokensprompt usageinput"),
    (Field::OutputTokens, Kind::Number, "outputtokens completiontokens tokensout tokensoutput tokenscompletion usageoutput"),
    (Field::CacheReadTokens, Kind::Number, "cachereadtokens cachereadinputtokens cachedtokens"),
    (Field::CacheWriteTokens, Kind::Number, "cachewritetokens cachecreationinputtokens"),
    (Field::CostUsd, Kind::Number, "costusd totalcost cost usd"),
    (Field::EvalScore, Kind::Number, "evalscore score rating reward grade"),
    (Field::FinalOutput, Kind::Any, "finaloutput finalanswer answer"),
    (Field::Input, Kind::Any, "toolcallinput toolinput arguments args params parameters input"),
    (Field::Output, Kind::Any, "toolcalloutput tooloutput result observation output response"),
    (Field::IsError, Kind::Flag, "iserror failed error success ok"),
    (Field::Model, Kind::Text, "model modelname modelid llm"),
    (Field::Agent, Kind::Text, "agent agentname agentid bot assistant service servicename app"),
    (Field::Tenant, Kind::Text, "tenant tenantid customer customerid org orgid organization account accountid"),
    (Field::Task, Kind::Text, "task question goal prompt"),
    (Field::Capability, Kind::Text, "capability skill"),
];

/// Each also passes for those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Kind {
    Any,
    Flag,
    Text,
    Number,
    Time,
}

/// No value is kept, but for how large the numbers get.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Shape {
    kind: Kind,
    highest: i64,
}

impl Shape {
    fn of(json: &str) -> Self {
        let (text, start_of_2001) = (content(json), 978_307_200 * 1_000_000_000);
        let number = text.parse::<f64>().ok();
        let kind = match json.as_bytes()[0] {
            b'{' | b'[' => Kind::Any,
            b't' | b'f' => Kind::Flag,
            _ if timestamp::parse(&text) > Some(start_of_2001) => Kind::Time,
            _ if number.is_some() => Kind::Number,
            _ => Kind::Text,
        };
        Self { kind, highest: number.unwrap_or_default().ceil() as i64 }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Survey(BTreeMap<String, Shape>);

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

impl Survey {
    pub fn look_at(&mut self, record: &[u8]) {
        simdutf8::basic::from_utf8(record).into_iter().for_each(|json| self.look_into(json, "", 1));
    }

    fn look_into(&mut self, json: &str, prefix: &str, depth: usize) {
        for member in Object::parse(json).iter().flat_map(|object| &object.0).filter(|member| member.json != "null") {
            let path = format!("{prefix}{}", member.name);
            self.note(&path, Shape::of(member.json));
            if depth < MAX_DEPTH && self.0.contains_key(&path) {
                self.look_into(member.json, &(path + "."), depth + 1);
            }
        }
    }

    fn note(&mut self, path: &str, shape: Shape) {
        if let Some(known) = self.0.get_mut(path) {
            *known = Shape { kind: known.kind.min(shape.kind), highest: known.highest.max(shape.highest) };
        } else if self.0.len() < MAX_PATHS && path.len() <= MAX_PATH_BYTES {
            self.0.insert(path.into(), shape);
        }
    }

    pub fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(path, shape)| self.note(path, *shape));
    }

    /// One line. `None` if no record was a JSON object with a field.
    pub fn advice(&self) -> Option<String> {
        let is_leaf = |path: &&String| {
            !self.0.keys().any(|other| other.strip_prefix(*path).is_some_and(|rest| rest.starts_with('.')))
        };
        let seen = Vec::from_iter(self.0.keys().filter(is_leaf).map(|path| in_yaml(path)));
        let mut rules = self.rules();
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

    fn rules(&self) -> BTreeMap<Field, String> {
        let (mut rules, mut free) = (BTreeMap::new(), self.0.clone());
        for (field, kind, endings) in ENDINGS {
            let fits = |shape: Shape| if kind == Kind::Flag { shape.kind == kind } else { shape.kind >= kind };
            let found = endings.split(' ').find_map(|ending| {
                let fitting = free.iter().filter(|(path, shape)| fits(**shape) && ends_with(path, ending));
                fitting.min_by_key(|(path, _)| path.len()).map(|(path, shape)| (path.clone(), *shape))
            });
            let Some((path, shape)) = found else { continue };
            free.remove(&path);
            let (last_word, path) = (words(&path).pop().unwrap_or_default(), in_yaml(&path));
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
}
