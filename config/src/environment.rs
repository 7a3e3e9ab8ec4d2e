//! Environment variables over `harness_config.yaml`: `RRSI_TOKENS__AGENT` is `tokens.agent`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{Harness, schema_of, without_values, yaml};

const PREFIX: &str = "RRSI_";
const LEVEL: &str = "__";

/// Other programs set `RRSI_` variables too: Kubernetes does for a service of that name.
pub fn is_setting(variable: &str) -> bool {
    let is_key = |key: &str| Harness::default().with_credentials().get(key.to_ascii_lowercase()).is_some();
    variable.strip_prefix(PREFIX).is_some_and(|key| key.contains(LEVEL) || is_key(key))
}

/// `variables` is a JSON object. No error shows a value.
pub(crate) fn apply(harness: &Harness, variables: &str) -> Result<Harness, String> {
    let variables: BTreeMap<String, String> = serde_json::from_str(variables).map_err(|error| error.to_string())?;
    let mut settings = harness.with_credentials();
    let schema = schema_of::<Harness>();
    for (name, text) in &variables {
        let path = name.strip_prefix(PREFIX).unwrap_or(name).to_ascii_lowercase();
        set(&mut settings, &schema, &path, text).map_err(|problem| format!("{name} {problem}"))?;
    }
    let names = Vec::from_iter(variables.into_keys()).join(", ");
    let harness = serde_json::from_value::<Harness>(settings).map_err(|error| without_values(&error.to_string()));
    harness.and_then(|harness| harness.check().map(|()| harness)).map_err(|problem| format!("{problem} (set: {names})"))
}

fn set(mut setting: &mut Value, mut schema: &Value, path: &str, text: &str) -> Result<(), &'static str> {
    for key in path.split(LEVEL) {
        let key = match path.split_once(LEVEL) {
            Some(("kafka", _)) => key.replace('_', "."),
            // The name of a header.
            _ if path.ends_with(&format!("headers{LEVEL}{key}")) => key.replace('_', "-"),
            _ => key.into(),
        };
        let of_any_key = Some(&schema["additionalProperties"]).filter(|schema| schema.is_object());
        schema = schema["properties"].get(&key).or(of_any_key).ok_or("names no key of harness_config.yaml")?;
        if !setting.is_object() {
            *setting = json!({});
        }
        setting = &mut setting[key];
    }
    let is = |kind: &str| {
        schema["type"] == kind || schema["type"].as_array().is_some_and(|kinds| kinds.contains(&json!(kind)))
    };
    *setting = match text {
        _ if is("string") => json!(text),
        _ if is("array") && !text.trim_start().starts_with(['[', '-']) => json!([text]),
        _ => yaml(text).map_err(|_| "is not valid YAML")?,
    };
    let is_number = is("integer") || is("number");
    if is_number && !setting.is_number() || is("boolean") && !setting.is_boolean() {
        return Err(if is_number { "must be a number" } else { "must be true or false" });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Config;
    use crate::ENVIRONMENT;
    use crate::HARNESS_FILE;

    fn load(file: &str, variables: Value) -> Result<Harness, String> {
        let files = [(HARNESS_FILE.into(), file.into()), (ENVIRONMENT.into(), variables.to_string())];
        Config::parse(&files.into()).map(|config| config.harness).map_err(|error| error.to_string())
    }

    #[test]
    fn variables_go_over_the_file_and_text_stays_text() {
        let file =
            "{commit_seconds: 9, kafka: {sasl.username: 007}, notify: {email: {host: h, from: a@b.c, to: [a@b.c]}}}";
        let variables = json!({
            "RRSI_TOKENS__AGENT": "0123456789012345", "RRSI_KAFKA__SASL_PASSWORD": "no: #1", "RRSI_SOURCES": "kafka://a:1,b:2/t",
            "RRSI_STORAGE__RETENTION_DAYS": "400", "RRSI_NOTIFY__EMAIL__PASSWORD": "1e3", "RRSI_OTLP__SCORES": "{stars: [1, 5]}",
            "RRSI_TLS__KEY": "k", "RRSI_TLS__CERTIFICATE": "c",
        });
        let settings = load(file, variables).unwrap().with_credentials();
        let paths = "/commit_seconds /kafka /tokens/agent /sources /storage/retention_days /notify/email/password /otlp/scores /tls/key";
        assert_eq!(
            Value::from_iter(paths.split(' ').map(|path| settings.pointer(path).cloned())),
            json!([
                9, {"sasl.username": "007", "sasl.password": "no: #1"}, "0123456789012345", ["kafka://a:1,b:2/t"], 400, "1e3",
                {"stars": [1.0, 5.0]}, "k",
            ])
        );
    }

    #[test]
    fn an_error_names_the_variable_and_not_its_value() {
        for name in ["RRSI_TOKENS__AGNET", "RRSI_TOKENS__AGENT", "RRSI_COMMIT_SECONDS", "RRSI_LISTEN", "RRSI_TOKENS"] {
            let error = load("", json!({name: "hunter2"})).unwrap_err();
            assert!(is_setting(name) && error.contains(name) && !error.contains("hunter2"), "{error}");
        }
        assert!(!["RRSI_PORT", "RRSI_TOKEN", "RRSI_DATA", "LISTEN"].into_iter().any(is_setting));
    }

    #[test]
    fn no_key_of_the_file_is_dropped() {
        let keys = |object: &Value| std::collections::BTreeSet::from_iter(object.as_object().unwrap().keys().cloned());
        assert_eq!(keys(&Harness::default().with_credentials()), keys(&schema_of::<Harness>()["properties"]));
    }
}
