//! The attributes of the GenAI and OpenInference conventions, sorted by what they mean.

use std::sync::LazyLock;

use foldhash::HashMap;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use rrsi_config::OtlpSettings;
use rrsi_model::Label;
use rrsi_model::record::{Field, Otlp};
use rrsi_model::trace::{FieldValues, Labels};
use serde_json::json;

use crate::classify::is_truncation;
use crate::decode::DecodeError;

/// What else these hold is prompts and settings. Any other short attribute is the program's own, and is kept.
const CONVENTIONS: [&str; 12] = [
    "gen_ai.",
    "llm.",
    "openinference.",
    "input.",
    "output.",
    "tool.",
    "embedding.",
    "retrieval.",
    "exception.",
    "logfire.",
    "pydantic_ai.",
    "model_request_parameters",
];
const MAX_KEPT_BYTES: usize = 256;

/// The field that each attribute gives, and its rank among those that give it.
static FIELDS: LazyLock<HashMap<&str, (Field, usize)>> = LazyLock::new(|| {
    let attributes_of = |field: &Field| match field.in_otlp() {
        Otlp::Span(keys) | Otlp::Trace(keys) => {
            keys.iter().enumerate().map(|(rank, key)| (*key, (*field, rank))).collect()
        }
        Otlp::None => Vec::new(),
    };
    Field::ALL.iter().flat_map(attributes_of).collect()
});

macro_rules! meanings {
    ($($meaning:ident = [$($rank:literal: $key:literal),+],)+) => {
        #[derive(Clone, Copy)]
        pub enum Meaning {
            $($meaning,)+
        }

        const MEANINGS: usize = [$(Meaning::$meaning),+].len();

        /// Of two keys with one meaning, the lower rank wins.
        #[inline]
        fn meaning_of(key: &str) -> Option<(Meaning, u8, &'static str)> {
            match key {
                $($($key => Some((Meaning::$meaning, $rank, $key)),)+)+
                _ => None,
            }
        }
    };
}

meanings! {
    Operation = [0: "gen_ai.operation.name"],
    SpanKind = [0: "openinference.span.kind"],
    Session = [0: "gen_ai.conversation.id", 1: "session.id"],
    Agent = [0: "gen_ai.agent.name", 1: "agent.name"],
    Service = [0: "service.name"],
    InvocationParameters = [0: "llm.invocation_parameters"],
    Model = [0: "gen_ai.response.model", 1: "gen_ai.request.model", 2: "llm.model_name", 3: "embedding.model_name"],
    Tool = [0: "gen_ai.tool.name", 1: "tool.name", 2: "gen_ai.data_source.id"],
    Input = [0: "gen_ai.tool.call.arguments", 1: "input.value"],
    Output = [0: "gen_ai.tool.call.result", 1: "output.value", 2: "final_result"],
    InputMessages = [0: "gen_ai.input.messages", 1: "pydantic_ai.all_messages"],
    OutputMessages = [0: "gen_ai.output.messages"],
    InputTokens = [0: "gen_ai.usage.input_tokens", 1: "gen_ai.usage.prompt_tokens", 2: "llm.token_count.prompt"],
    OutputTokens = [0: "gen_ai.usage.output_tokens", 1: "gen_ai.usage.completion_tokens", 2: "llm.token_count.completion"],
    CacheReadTokens = [
        0: "gen_ai.usage.cache_read.input_tokens",
        1: "llm.token_count.prompt_details.cache_read",
        2: "gen_ai.usage.cache_read_input_tokens"
    ],
    CacheWriteTokens = [
        0: "gen_ai.usage.cache_write.input_tokens",
        1: "gen_ai.usage.cache_creation.input_tokens",
        2: "llm.token_count.prompt_details.cache_write",
        3: "gen_ai.usage.cache_creation_input_tokens"
    ],
    Cost = [0: "llm.cost.total"],
    ErrorType = [0: "error.type"],
    ExceptionType = [0: "exception.type"],
    ExceptionMessage = [0: "exception.message"],
    ExceptionEscaped = [0: "exception.escaped"],
    Flag = [0: "feature_flag.key"],
    Variant = [0: "feature_flag.result.variant", 1: "feature_flag.variant"],
    EventName = [0: "event.name"],
    Evaluation = [0: "gen_ai.evaluation.name"],
    Score = [0: "gen_ai.evaluation.score.value"],
}

pub struct Attributes {
    known: [Option<(u8, &'static str, Value)>; MEANINGS],
    tenant: Option<Label>,
    capability: Option<Label>,
    requested_model: Option<Label>,
    /// Those that the table of fields names, each with the rank of its attribute.
    fields: Vec<(Field, usize, Label)>,
    /// What follows `evaluations.` in each key.
    pub evaluations: Vec<(String, Value)>,
    pub others: Vec<(String, Value)>,
}

impl Attributes {
    pub fn sort(pairs: impl IntoIterator<Item = KeyValue>, settings: &OtlpSettings) -> Self {
        let tenant = Default::default();
        let capability = Default::default();
        let requested_model = Default::default();
        let fields = Default::default();
        let evaluations = Default::default();
        let others = Default::default();
        let mut sorted =
            Self { known: [const { None }; _], tenant, capability, requested_model, fields, evaluations, others };
        for KeyValue { key, value, .. } in pairs {
            let Some(AnyValue { value: Some(value) }) = value else { continue };
            if settings.tenant_attribute.as_ref() == Some(&key) {
                sorted.tenant = label(&value);
            }
            if settings.capability_attribute.as_ref() == Some(&key) {
                sorted.capability = label(&value);
            }
            if let Some((meaning, rank, key)) = meaning_of(&key) {
                if key == "gen_ai.request.model" {
                    sorted.requested_model = label(&value);
                }
                let slot = &mut sorted.known[meaning as usize];
                let is_blank = |value: &Value| matches!(value, Value::StringValue(text) if text.is_empty());
                if slot.as_ref().is_none_or(|(best, _, known)| (is_blank(&value), rank) <= (is_blank(known), *best)) {
                    *slot = Some((rank, key, value));
                }
            } else if let Some((field, rank)) = FIELDS.get(key.as_str()) {
                sorted.fields.extend(field_value(&value).map(|value| (*field, *rank, value)));
            } else if let Some(rest) = key.strip_prefix("evaluations.") {
                sorted.evaluations.push((rest.into(), value));
            } else if is_short(&value) && !CONVENTIONS.iter().any(|prefix| key.starts_with(prefix)) {
                sorted.others.push((key, value));
            }
        }
        sorted
    }

    pub fn get(&self, meaning: Meaning) -> Option<&Value> {
        self.known[meaning as usize].as_ref().map(|(.., value)| value)
    }

    pub fn word(&self, meaning: Meaning) -> Option<&str> {
        if let Value::StringValue(text) = self.get(meaning)? { Some(text) } else { None }
    }

    pub fn label(&self, meaning: Meaning) -> Option<Label> {
        label(self.get(meaning)?)
    }

    pub fn take_text(&mut self, meaning: Meaning) -> Option<String> {
        self.known[meaning as usize].take().map(|(.., value)| text(value))
    }

    /// `read` says whether the number is one that the attribute may have.
    pub fn number<T>(
        &self,
        meaning: Meaning,
        expected: &'static str,
        read: impl FnOnce(f64) -> Option<T>,
    ) -> Result<Option<T>, DecodeError> {
        let Some((_, field, value)) = &self.known[meaning as usize] else { return Ok(None) };
        let invalid = || DecodeError::Invalid { field, expected, found: format!("{:.60}", to_json(value).to_string()) };
        number(value).and_then(read).map(Some).ok_or_else(invalid)
    }

    pub fn variant(&self) -> Option<(Option<Label>, Label)> {
        self.label(Meaning::Variant).map(|variant| (self.label(Meaning::Flag), variant))
    }

    pub fn requested_model(&self) -> Option<Label> {
        #[derive(serde::Deserialize)]
        struct Parameters {
            model: Label,
        }
        let of_parameters = || serde_json::from_str::<Parameters>(self.word(Meaning::InvocationParameters)?).ok();
        self.requested_model.clone().or_else(|| Some(of_parameters()?.model)).filter(|name| !name.is_empty())
    }

    /// The best value of each field that spans inherit, or of each that they do not.
    pub fn fields(&self, are_inherited: bool) -> FieldValues {
        let is_best = |(field, rank, _): &&(Field, usize, Label)| {
            matches!(field.in_otlp(), Otlp::Trace(_)) == are_inherited
                && !self.fields.iter().any(|(other, better, _)| other == field && better < rank)
        };
        FieldValues(self.fields.iter().filter(is_best).map(|(field, _, value)| (*field, value.clone())).collect())
    }

    pub fn labels(&self) -> Labels {
        Labels {
            session: self.label(Meaning::Session),
            agent: self.label(Meaning::Agent),
            tenant: self.tenant.clone(),
            capability: self.capability.clone(),
            variants: self.variant().into_iter().collect(),
            fields: self.fields(true),
        }
    }
}

/// The one list is of finish reasons, one for each choice. Any that was cut makes the call truncated.
fn field_value(value: &Value) -> Option<Label> {
    match value {
        Value::ArrayValue(list) => list
            .values
            .iter()
            .filter_map(|item| label(item.value.as_ref()?))
            .min_by_key(|reason| !is_truncation(reason)),
        Value::StringValue(list) if list.starts_with("[\"") => {
            serde_json::from_str::<Vec<Label>>(list).ok()?.into_iter().min_by_key(|reason| !is_truncation(reason))
        }
        single => label(single),
    }
}

fn is_short(value: &Value) -> bool {
    match value {
        Value::StringValue(text) => text.len() <= MAX_KEPT_BYTES,
        other => other.encoded_len() <= MAX_KEPT_BYTES,
    }
}

pub fn label(value: &Value) -> Option<Label> {
    match value {
        Value::StringValue(text) if !text.is_empty() => Some(text.into()),
        Value::IntValue(number) => Some(number.to_string().into()),
        Value::DoubleValue(number) => Some(number.to_string().into()),
        _ => None,
    }
}

pub fn number(value: &Value) -> Option<f64> {
    match value {
        Value::IntValue(number) => Some(*number as f64),
        Value::DoubleValue(number) => Some(*number),
        Value::StringValue(text) => text.trim().parse().ok(),
        _ => None,
    }
}

/// A string's text, or any other value as JSON text.
pub fn text(value: Value) -> String {
    if let Value::StringValue(text) = value { text } else { to_json(&value).to_string() }
}

pub fn to_json(value: &Value) -> serde_json::Value {
    let inner = |any: &AnyValue| any.value.as_ref().map(to_json).unwrap_or_default();
    match value {
        Value::StringValue(text) => json!(text),
        Value::BoolValue(flag) => json!(flag),
        Value::IntValue(number) => json!(number),
        Value::DoubleValue(number) => json!(number),
        Value::ArrayValue(list) => list.values.iter().map(inner).collect(),
        Value::KvlistValue(list) => list
            .values
            .iter()
            .map(|pair| (pair.key.clone(), pair.value.as_ref().map(inner).unwrap_or_default()))
            .collect(),
        Value::BytesValue(bytes) => json!(String::from_utf8_lossy(bytes)),
        Value::StringValueStrindex(_) => json!(null),
    }
}
