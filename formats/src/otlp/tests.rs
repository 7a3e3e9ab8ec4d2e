use std::sync::Arc;
use std::time::Duration;

use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;
use rrsi_config::{Config, HARNESS_FILE};
use rrsi_model::intake::{Chunk, Framing, Message as KafkaMessage, Tally};
use rrsi_model::record::{LabelField, TextField};
use rrsi_model::time::Time;
use rrsi_model::trace::Spans;
use serde_json::{Value, json};

use crate::batches::{self, Rules};
use crate::classify::Classifier;
use crate::traces::TraceTable;

const TRACE: &str = "000102030405060708090a0b0c0d0e0f";

fn pairs(attributes: Value) -> Value {
    let any = |value: &Value| match value {
        Value::String(_) => json!({"stringValue": value}),
        Value::Bool(_) => json!({"boolValue": value}),
        Value::Number(number) if number.is_f64() => json!({"doubleValue": value}),
        Value::Number(number) => json!({"intValue": number.to_string()}),
        spelled_out => spelled_out.clone(),
    };
    attributes.as_object().unwrap().iter().map(|(key, value)| json!({"key": key, "value": any(value)})).collect()
}

fn span(id: u64, attributes: Value, more: Value) -> Value {
    let mut span = json!({
        "traceId": TRACE, "spanId": format!("{id:016x}"), "name": "execute_tool named", "attributes": pairs(attributes),
        "startTimeUnixNano": "1790000000000000000", "endTimeUnixNano": 1_790_000_000_250_000_000u64,
    });
    span.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    span
}

fn traces(spans: &[Value]) -> Value {
    json!({"resourceSpans": [{"resource": {"attributes": pairs(json!({"service.name": "shop"}))}, "scopeSpans": [{"spans": spans}]}]})
}

fn event(name: &str, attributes: Value) -> Value {
    json!({"name": name, "attributes": pairs(attributes)})
}

/// Each as a Kafka message. Returns the records, and the tally of the messages.
fn read(harness: &str, messages: &[Vec<u8>]) -> (Vec<Value>, Tally) {
    let config = Arc::new(Config::parse(&[(HARNESS_FILE.into(), harness.into())].into()).unwrap());
    let rules =
        Rules { classifier: &Classifier::new(&config, &[]), settings: &config.harness, expired_before: Time::MIN };
    let ends =
        (1..=messages.len()).map(|count| KafkaMessage { end: messages[..count].concat().len(), offset: 0, time: None });
    let (own, spans) =
        batches::decode(&Chunk::new(0, "t".into(), messages.concat(), Framing::Messages(ends.collect()), None), rules);
    let mut table = TraceTable::restore(Arc::clone(&config), 1, Spans::default());
    table.add([spans], Duration::ZERO);
    table.release_all(Duration::ZERO);
    let (mut settled, mut records) = (table.take().0, Vec::new());
    settled.sort_by_key(|settled| settled.work.arrival);
    for batch in [own.clone()].into_iter().chain((!settled.is_empty()).then(|| batches::of_spans(&settled, rules))) {
        for row in batch.rows() {
            let (facts, tokens) = (row.facts, row.facts.tokens);
            let mut record = json!({
                "class": facts.failure_class, "ms": facts.duration_ms, "score": facts.eval_score, "nanos": facts.reported_nanos,
                "tokens": [tokens.input, tokens.cache_read, tokens.cache_write, tokens.output], "hash": facts.fingerprint.0.to_string(),
            });
            LabelField::ALL.iter().for_each(|field| record[field.name()] = json!(batch.label(row, *field)));
            TextField::ALL.iter().for_each(|field| record[field.name()] = json!(batch.text(row, *field)));
            records.push(record);
        }
    }
    (records, own.tally.clone())
}

/// As JSON and as protobuf, which must agree.
fn read_spans(harness: &str, spans: &[Value]) -> (Vec<Value>, Tally) {
    let request = traces(spans).to_string();
    let protobuf = serde_json::from_str::<ExportTraceServiceRequest>(&request).unwrap().encode_to_vec();
    let of_json = read(harness, &[request.into()]);
    assert_eq!(of_json, read(harness, &[protobuf]));
    of_json
}

fn columns(records: &[Value], names: &str) -> Value {
    records.iter().map(|record| Value::from_iter(names.split(' ').map(|name| record[name].clone()))).collect()
}

#[test]
fn both_conventions_give_the_same_steps() {
    let gen_ai = [
        json!({
            "gen_ai.operation.name": "chat", "gen_ai.conversation.id": 7, "gen_ai.agent.name": "a", "gen_ai.request.model": "m",
            "gen_ai.response.model": "m-1", "gen_ai.usage.prompt_tokens": "10", "gen_ai.usage.output_tokens": 2.0,
            "gen_ai.usage.cache_read.input_tokens": 30, "gen_ai.usage.cache_creation.input_tokens": 5,
        }),
        json!({
            "gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.result": "",
            "gen_ai.tool.call.arguments": {"kvlistValue": {"values": pairs(json!({"q": 1}))}},
        }),
    ];
    let open_inference = [
        json!({
            "openinference.span.kind": "LLM", "session.id": "7", "agent.name": "a", "llm.model_name": "m-1",
            "llm.token_count.prompt": 45, "llm.token_count.completion": 2, "llm.token_count.prompt_details.cache_read": 30,
            "llm.token_count.prompt_details.cache_write": 5, "input.value": "a prompt",
        }),
        json!({
            "openinference.span.kind": "tool", "tool.name": "named", "input.value": "{\"q\":1}",
            "output.value": r#"{"type": "tool", "data": {"content": "", "status": "success"}}"#,
        }),
    ];
    for [call, tool] in [gen_ai, open_inference] {
        let request = span(3, json!({"http.route": "/"}), json!({}));
        let (records, tally) = read_spans("", &[span(1, call, json!({})), span(2, tool, json!({})), request]);
        assert_eq!(
            columns(&records, "session_id agent model tokens tool input class ms"),
            json!([
                ["7", "a", "m-1", [45, 30, 5, 2], null, null, "OK", 250.0],
                ["7", "shop", null, [null, null, null, null], "named", "{\"q\":1}", "EMPTY_OUTPUT", 250.0],
            ])
        );
        assert_eq!((tally.spans, tally.skipped, tally.rejected), (2, 1, 0));
    }
}

#[test]
fn a_failure_has_its_reason_and_control_flow_is_none() {
    let thrown = |kind: &str| json!([event("exception", json!({"exception.type": kind, "exception.message": "no"}))]);
    let (tool, traced) = (json!({"gen_ai.operation.name": "execute_tool"}), json!({"openinference.span.kind": "TOOL"}));
    let cases = [
        (
            &tool,
            json!({"status": {"code": 2}, "events": thrown("a.b.KeyError")}),
            json!(["TOOL_ERROR", "KeyError: no"]),
        ),
        (&tool, json!({"status": {"code": 2, "message": "timed out"}}), json!(["TIMEOUT", "timed out"])),
        (
            &json!({"gen_ai.tool.name": "t", "error.type": "TimeoutError"}),
            json!({}),
            json!(["TIMEOUT", "TimeoutError"]),
        ),
        (
            &json!({"gen_ai.tool.name": "t", "gen_ai.tool.call.result": "Error: no"}),
            json!({}),
            json!(["TOOL_ERROR", "Error: no"]),
        ),
        (&tool, json!({"events": thrown("Handled")}), json!(["OK", null])),
        (&traced, json!({"events": thrown("KeyError")}), json!(["TOOL_ERROR", "KeyError: no"])),
        (&traced, json!({"status": {"code": 1}, "events": thrown("Handled")}), json!(["OK", null])),
        (
            &traced,
            json!({"status": {"code": 2}, "events": thrown("langgraph.errors.GraphInterrupt")}),
            json!(["OK", null]),
        ),
        (&traced, json!({"status": {"code": 2, "message": "ParentCommand(goto='b')"}}), json!(["OK", null])),
        (&traced, json!({"status": {"code": 2}, "events": thrown("app.Handoff")}), json!(["OK", null])),
    ];
    for (attributes, more, expected) in cases {
        let (records, _) = read_spans("otlp: {control_flow: [Handoff]}", &[span(1, attributes.clone(), more.clone())]);
        assert_eq!(columns(&records, "class error_line")[0], expected, "{more}");
    }
}

#[test]
fn an_agent_gives_its_task_answer_version_and_own_attributes() {
    let said =
        |role: &str, text: &str| json!([{"role": role, "parts": [{"type": "text", "content": text}]}]).to_string();
    let attributes = json!({
        "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "a", "gen_ai.request.model": "m", "org": "t", "user.id": 4,
        "gen_ai.input.messages": said("user", "Why?"), "gen_ai.output.messages": said("assistant", "So."), "gen_ai.system": "x",
    });
    let flag = |key: &str| {
        event(
            "feature_flag.evaluation",
            json!({"feature_flag.key": key, "feature_flag.result.variant": format!("v-{key}")}),
        )
    };
    let tool = span(2, json!({"gen_ai.tool.name": "t"}), json!({"parentSpanId": format!("{:016x}", 1)}));
    let spans = [span(1, attributes, json!({"events": [flag("dark-mode"), flag("a")]})), tool];
    let (records, _) = read_spans("otlp: {tenant_attribute: org}", &spans);
    assert_eq!(
        columns(&records, "session_id tenant config_version task final_output model"),
        json!([[TRACE, "t", "v-a", "Why?", "So.", null], [TRACE, "t", "v-a", null, null, null]])
    );
    let extra: Value = serde_json::from_str(records[0]["extra"].as_str().unwrap()).unwrap();
    assert_eq!(extra, json!({"trace_id": TRACE, "span_id": "0000000000000001", "org": "t"}));
    assert_eq!(columns(&records, "user"), json!([["4"], ["4"]]));
}

#[test]
fn scores_come_from_events_attributes_and_logs_in_their_declared_ranges() {
    let evaluation =
        |name: &str, value: f64| json!({"gen_ai.evaluation.name": name, "gen_ai.evaluation.score.value": value});
    let events = [("stars", 4.0), ("toxicity", 0.25), ("length", 700.0), ("stars", 6.0)];
    let events = events.map(|(name, value)| event("gen_ai.evaluation.result", evaluation(name, value)));
    let listed =
        json!({"session.id": "s", "evaluations.0.evaluation.name": "stars", "evaluations.0.evaluation.score": 1});
    let harness = "otlp: {scores: {stars: [1, 5], toxicity: [1, 0]}}";
    let (records, tally) = read_spans(harness, &[span(1, listed.clone(), json!({"events": events}))]);
    assert_eq!(columns(&records, "session_id score"), json!([["s", 0.0], ["s", 0.75], ["s", 0.75]]));
    assert!(tally.rejections["bad gen_ai.evaluation.score.value"].reason.contains("6.0 for `stars`"));

    let log = |more: Value| {
        let mut log = json!({"timeUnixNano": "1790000001000000000", "eventName": "gen_ai.evaluation.result", "attributes": pairs(evaluation("stars", 3.0))});
        log.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        log
    };
    let own = json!({"body": {"stringValue": r#"{"session_id": "own", "eval_score": 1}"#}});
    let logs = [log(json!({"traceId": TRACE})), log(json!({})), log(json!({"eventName": "other"})), own];
    let request = json!({"resourceLogs": [{"scopeLogs": [{"logRecords": logs}]}]}).to_string();
    let protobuf = serde_json::from_str::<ExportLogsServiceRequest>(&request).unwrap().encode_to_vec();
    for logs in [request.into(), protobuf] {
        let (records, tally) = read(harness, &[logs, traces(&[span(1, listed.clone(), json!({}))]).to_string().into()]);
        assert_eq!(columns(&records, "session_id score"), json!([["own", 1.0], ["s", 0.5], ["s", 0.0]]));
        assert_eq!(
            (tally.skipped, Vec::from_iter(tally.rejections.into_keys())),
            (1, vec!["no gen_ai.conversation.id".into()])
        );
    }
}

#[test]
fn all_that_protobufs_json_allows_is_read() {
    let attributes = json!({"gen_ai.tool.name": "t", "none": {"arrayValue": {}}, "odd": {"doubleValue": "NaN"}, "gen_ai.tool.call.result": "HALF"});
    let more = json!({"kind": "SPAN_KIND_INTERNAL", "status": {"code": "STATUS_CODE_ERROR"}, "parentSpanId": null, "traceId": TRACE.to_uppercase()});
    let request =
        serde_json::to_string_pretty(&traces(&[span(1, attributes, more)])).unwrap().replace("HALF", r"\ud83d");
    let (records, _) = read("", &[format!("\n{request}\r\n").into()]);
    assert_eq!(columns(&records, "session_id class output"), json!([[TRACE, "TOOL_ERROR", "\u{fffd}"]]));
}

#[test]
fn a_bad_span_costs_only_itself() {
    let tool = |id, more| span(id, json!({"gen_ai.tool.name": "BAD"}), more);
    let spans = [
        tool(1, json!({})),
        tool(2, json!({"endTimeUnixNano": 5})),
        tool(3, json!({"traceId": ""})),
        span(4, json!({"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": -1}), json!({})),
        span(5, json!({"gen_ai.tool.name": "good"}), json!({})),
    ];
    let mut protobuf = serde_json::from_value::<ExportTraceServiceRequest>(traces(&spans)).unwrap().encode_to_vec();
    let first = memchr::memmem::find(&protobuf, b"BAD").unwrap();
    protobuf[first] = 0xff;
    let metrics = br#"{"resourceMetrics": [{"scopeMetrics": [{"metrics": [{"name": "m"}]}]}]}"#;
    let native = b"\n{\"session_id\": \"s\", \"step_id\": 1}";
    let (records, tally) = read("", &[protobuf[..protobuf.len() - 9].into(), protobuf, metrics.into(), native.into()]);
    assert_eq!(columns(&records, "session_id tool"), json!([["s", null], [TRACE, "good"]]));
    assert_eq!(
        Vec::from_iter(tally.rejections.keys()),
        ["bad endTimeUnixNano", "bad gen_ai.usage.input_tokens", "no traceId", "not OTLP", "unreadable span"]
    );
    assert_eq!((tally.rejected, tally.skipped), (5, 1));
}

#[test]
fn a_protobuf_message_over_the_limit_of_a_record_is_rejected() {
    let large = span(1, json!({"gen_ai.tool.name": "t", "gen_ai.tool.call.result": "x".repeat(17 << 20)}), json!({}));
    let protobuf = serde_json::from_value::<ExportTraceServiceRequest>(traces(&[large])).unwrap().encode_to_vec();
    let (records, tally) = read("", &[protobuf]);
    assert_eq!((records.len(), tally.rejected), (0, 1));
}
