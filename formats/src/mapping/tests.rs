use rrsi_config::{Config, HARNESS_FILE};
use rrsi_model::intake::Survey;
use rrsi_model::record::Arrival;
use rrsi_model::time::Time;
use serde_json::json;

use super::*;
use crate::decode::{Context, Decoder};

fn mappings(text: &str) -> Result<Vec<Mapping>, String> {
    let config = Config::parse(&[(HARNESS_FILE.into(), text.into())].into()).map_err(|error| error.to_string())?;
    // As another process of a cluster gets it.
    Ok(serde_json::from_str::<Config>(&json!(config).to_string()).unwrap().harness.mappings)
}

#[track_caller]
fn assert_reads_as(harness: &str, foreign: &str, own: Value) {
    let context = Context { arrived: Time::from_seconds(1_800_000_000), kafka_time: None, arrival: Arrival(0) };
    let rewritten =
        rewrite(foreign.as_bytes(), &Vec::from_iter(&mappings(harness).unwrap())).unwrap().unwrap_or(foreign.into());
    let (own, [mut one, mut other]) = (own.to_string(), <[Decoder; 2]>::default());
    assert_eq!(one.decode(rewritten.as_bytes(), context).unwrap(), other.decode(own.as_bytes(), context).unwrap());
}

const EVERY_RULE: &str = "
mappings:
  - fields:
      session_id: run.id
      step_id: 'n'
      timestamp: {path: at, unit: ms}
      agent: {value: support}
      model: model.name
      input_tokens: usage.gen_ai.in
      cost_usd: price
      final_output: choices.-1.text
      eval_score: {path: stars, range: [1, 5]}
      tool_call.name: tool
      tool_call.output: [result, error.message]
      tool_call.duration_ms: {path: took, unit: s}
      tool_call.is_error: {path: status, unless: [ok, 200]}
";

#[test]
fn every_rule_gives_the_record_that_a_converter_would() {
    assert_reads_as(
        EVERY_RULE,
        r#"{"run":{"id":7,"host":"h"},"n":"2","at":1500,"model":{"name":"m","maker":"x"},"usage":{"gen_ai.in":9},"price":0.000000001,
            "choices":[{},{"text":"Yes"}],"stars":4,"tool":"t","result":null,"error":{"message":"no"},"took":1.0005,"status":"FAILED"}"#,
        json!({
            "run": {"host": "h"}, "_model": {"maker": "x"}, "choices": [{}, {"text": "Yes"}], "session_id": 7, "step_id": 2,
            "timestamp": 1.5, "agent": "support", "model": "m", "input_tokens": 9, "cost_usd": 1e-9, "final_output": "Yes",
            "eval_score": 0.75, "tool_call": {"name": "t", "output": "no", "duration_ms": 1000.5, "is_error": true},
        }),
    );
    assert_reads_as(
        EVERY_RULE,
        r#"{"run":{"id":"s"},"stars":1,"agent":"own","took":3}"#,
        json!({"took": 3, "session_id": "s", "eval_score": 0, "agent": "own"}),
    );
    let own = json!({"session_id": "s", "step_id": 1, "tool_call": {"name": "t", "duration_ms": 3}});
    assert_reads_as(EVERY_RULE, &own.to_string(), own.clone());
}

#[test]
fn a_log_with_no_step_numbers_is_ordered_by_time() {
    assert_reads_as(
        "mappings: [{fields: {timestamp: end, tool_call.duration_ms: {path: end, since: start}, tool_call.input: tool_call.args}}]",
        r#"{"session_id":"s","start":"2026-09-21 14:13:19.75","end":"2026-09-21T14:13:20Z","tool_call":{"name":"t","args":[1]}}"#,
        json!({
            "session_id": "s", "step_id": 1_790_000_000_000_000i64, "timestamp": 1_790_000_000,
            "tool_call": {"name": "t", "input": [1], "duration_ms": 250},
        }),
    );
}

#[test]
fn a_wrong_value_or_rule_is_named() {
    let error = rewrite(br#"{"run":{"id":1},"stars":7}"#, &Vec::from_iter(&mappings(EVERY_RULE).unwrap())).unwrap_err();
    assert_eq!(error.to_string(), "`eval_score` must be a number within the mapping's range, but is 7");
    for (fields, named) in [
        ("sesion_id: a", "sesion_id"),
        ("timestamp: {path: a, units: s}", "units"),
        ("agent: {path: a, unit: s}", "`unit` is not for agent"),
        ("agent: {}", "needs a `path`"),
        ("eval_score: {path: a, range: [1, 1]}", "must differ"),
    ] {
        let error = mappings(&format!("mappings: [{{fields: {{{fields}}}}}]")).unwrap_err();
        assert!(error.contains(named), "{error}");
    }
}

#[test]
fn the_advice_can_be_pasted_and_shows_no_value() {
    let foreign = r#"{"conversationId":"secret","@timestamp":"2026-09-21T14:13:20Z","seq":3,"tool":{"name":"t","args":{"q":1},
        "result":"fine"},"latency_s":0.5,"usage":{"prompt_tokens":8,"completion_tokens":2},"ok":true,"rating":4,"llm":{"model":"m"}}"#;
    let mut survey = Survey::default();
    super::survey(&mut survey, foreign.as_bytes());
    let advice = guess::guess(&survey).unwrap();
    assert!(advice.contains("tool.args.q, tool.name") && !advice.contains("secret"), "{advice}");
    assert_reads_as(
        &advice[advice.find("mappings:").unwrap()..],
        foreign,
        json!({
            "session_id": "secret", "step_id": 3, "timestamp": 1_790_000_000, "model": "m", "eval_score": 0.75, "input_tokens": 8,
            "output_tokens": 2, "tool_call": {"name": "t", "input": {"q": 1}, "output": "fine", "duration_ms": 500, "is_error": false},
        }),
    );
}
