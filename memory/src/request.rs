//! Reads the body of a request as a record is read: `null` and an empty label are absent, and a label may be a whole number.

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

pub(crate) fn read<T: DeserializeOwned>(mut object: Map<String, Value>) -> Result<T, String> {
    object.retain(|_, value| !value.is_null());
    T::deserialize(Value::Object(object)).map_err(|error| format!("{:.300}", error.to_string()))
}

pub(crate) fn label<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text).filter(|text| !text.is_empty())),
        Value::Number(number) if !number.is_f64() => Ok(Some(number.to_string())),
        other => Err(Error::custom(format!("a label or an id is text or a whole number, not {other}"))),
    }
}
