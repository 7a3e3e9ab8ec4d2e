//! JSON Schemas of the config files, made from the types that read them.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use crate::UpTo;

/// Draft 7 is the one that editors know best.
pub fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().into()
}

impl<const MAX: u32> JsonSchema for UpTo<MAX> {
    fn schema_name() -> Cow<'static, str> {
        format!("UpTo{MAX}").into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "number", "minimum": 0, "maximum": MAX})
    }
}

/// For a section and each of its keys.
pub(crate) fn allow_null(section: &mut Schema) {
    let keys =
        section.get_mut("properties").and_then(Value::as_object_mut).into_iter().flat_map(|keys| keys.values_mut());
    for key in keys.filter_map(Value::as_object_mut) {
        if let Some(only @ Value::String(_)) = key.get_mut("type") {
            *only = json!([only.take(), "null"]);
            key.get_mut("enum").and_then(Value::as_array_mut).into_iter().for_each(|names| names.push(Value::Null));
        }
    }
    section.insert("type".into(), json!(["object", "null"]));
}
