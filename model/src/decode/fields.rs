//! Splits a record into the raw JSON text of each field.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::DecodeError;
use super::string::{repair_surrogates, unescape};
use super::value::Field;

/// Fields that rrsi does not know, as the raw JSON of name and value. None is null.
pub type Unknown<'a> = Vec<(&'a str, &'a str)>;

macro_rules! known_fields {
    ($struct:ident, $prefix:literal, [$($field:ident),+] $(, $nested:ident: $nested_type:ident)?) => {
        pub struct $struct<'a> {
            $(pub $field: Field<'a>,)+
            $(pub $nested: $nested_type<'a>,)?
            pub unknown: Unknown<'a>,
        }

        impl<'a> $struct<'a> {
            fn absent() -> Self {
                Self {
                    $($field: Field { name: concat!($prefix, stringify!($field)), json: None },)+
                    $($nested: $nested_type::absent(),)?
                    unknown: Vec::new(),
                }
            }

            #[inline]
            fn set(&mut self, name: &str, quoted_name: &'a str, json: &'a str) {
                let json = (json != "null").then_some(json);
                match name {
                    $(stringify!($field) => self.$field.json = json,)+
                    _ => self.unknown.extend(json.map(|json| (quoted_name, json))),
                }
            }
        }
    };
}

known_fields!(
    Fields,
    "",
    [
        session_id, step_id, timestamp, agent, capability, tenant, model, config_version, task, final_output,
        eval_score, input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, cost_usd
    ],
    tool_call: CallFields
);
known_fields!(CallFields, "tool_call.", [name, input, output, duration_ms, is_error]);

impl<'a> Fields<'a> {
    pub fn split(json: &'a str) -> Result<Self, DecodeError> {
        if !json.starts_with('{') {
            return Err(DecodeError::NotAnObject);
        }
        let (mut fields, mut reading) = (Self::absent(), None);
        let mut parser = serde_json::Deserializer::from_str(json);
        let visitor = RecordVisitor { fields: &mut fields, reading: &mut reading };
        match parser.deserialize_map(visitor).and_then(|()| parser.end()) {
            Ok(()) => Ok(fields),
            Err(error) => Err(DecodeError::Syntax {
                place: reading.map(|name| format!(" in `{name:.60}`")).unwrap_or_default(),
                detail: format!("{:.200}", error.to_string().replace(" at line 1 column", " at column")),
            }),
        }
    }

    /// The unknown fields as one JSON object. Those of the call are under `tool_call`.
    pub fn extra(&self) -> Option<String> {
        if self.unknown.is_empty() && self.tool_call.unknown.is_empty() {
            return None;
        }
        let of_call = object(self.tool_call.unknown.iter().copied());
        let nested = (!self.tool_call.unknown.is_empty()).then_some(("\"tool_call\"", of_call.as_str()));
        Some(repair_surrogates(&object(self.unknown.iter().copied().chain(nested))).into_owned())
    }
}

impl CallFields<'_> {
    pub fn is_empty(&self) -> bool {
        let known = [self.name, self.input, self.output, self.duration_ms, self.is_error];
        known.iter().all(|field| field.json.is_none()) && self.unknown.is_empty()
    }
}

fn object<'a>(members: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let mut text = String::from("{");
    for (quoted_name, json) in members {
        text.extend([if text.len() > 1 { "," } else { "" }, quoted_name, ":", json]);
    }
    text + "}"
}

/// The name of the field being read, for the error if its value is broken.
type Reading<'a> = Option<Cow<'a, str>>;

struct RecordVisitor<'v, 'a> {
    fields: &'v mut Fields<'a>,
    reading: &'v mut Reading<'a>,
}

impl<'a> Visitor<'a> for RecordVisitor<'_, 'a> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut members: M) -> Result<(), M::Error> {
        while let Some(key) = members.next_key::<&RawValue>()? {
            let name = self.reading.insert(unescape(key.get()));
            if name == "tool_call" {
                members.next_value_seed(CallVisitor { fields: &mut self.fields.tool_call, reading: self.reading })?;
            } else {
                self.fields.set(name, key.get(), members.next_value::<&RawValue>()?.get());
            }
            *self.reading = None;
        }
        Ok(())
    }
}

struct CallVisitor<'v, 'a> {
    fields: &'v mut CallFields<'a>,
    reading: &'v mut Reading<'a>,
}

impl<'a> DeserializeSeed<'a> for CallVisitor<'_, 'a> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<(), D::Error> {
        *self.fields = CallFields::absent();
        deserializer.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for CallVisitor<'_, 'a> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object with the tool's `name`")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_map<M: MapAccess<'a>>(self, mut members: M) -> Result<(), M::Error> {
        while let Some(key) = members.next_key::<&RawValue>()? {
            let name = self.reading.insert(unescape(key.get()));
            self.fields.set(name, key.get(), members.next_value::<&RawValue>()?.get());
        }
        Ok(())
    }
}
