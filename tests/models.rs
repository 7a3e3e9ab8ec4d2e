//! Model calls, from records and from spans to classes, health, findings and suggestions.

use serde_json::{Value, json};

use crate::server::{eventually, fresh};
use crate::site::{START, Site, assert_has, counts, with};

const TASKS: &str = "agents: {shop: {parameters: {
    max_tokens: {type: integer, default: 256, max: 4096},
    max_retries: {type: integer, default: 0, max: 3},
    retry_delay_ms: {type: integer, default: 100}}}}";

pub fn model_step(session: impl ToString, step_id: i64, call: Value) -> Value {
    fresh(session, json!({"step_id": step_id, "model": "mid", "model_call": with(json!({"duration_ms": 800}), call)}))
}

#[test]
fn a_model_call_has_its_class_its_kind_of_error_and_its_labels() {
    let site = Site::new(&[]);
    let labels = json!({"environment": "production", "release": "4.2.0", "user": "u1", "provider": "acme-ai"});
    let calls = [
        json!({"first_token_ms": 90, "finish_reason": "stop", "response_id": "r1"}),
        json!({"is_error": true, "error": "429 rate limit reached"}),
        json!({"error": {"message": "This model's maximum context length is 8192 tokens"}}),
        json!({"error": "APITimeoutError"}),
        json!({"finish_reason": "MAX_TOKENS"}),
        json!({"finish_reason": "content_filter"}),
    ];
    site.ingest((1..).zip(calls).map(|(step_id, call)| with(model_step("s", step_id, call), labels.clone())));
    assert_eq!(
        site.rows("SELECT kind, failure_class, error_kind, errored, duration_ms FROM steps ORDER BY step_id"),
        json!([
            ["model", "OK", null, false, 800.0],
            ["model", "MODEL_ERROR", "rate_limit", true, 800.0],
            ["model", "MODEL_ERROR", "context_length", true, 800.0],
            ["model", "TIMEOUT", null, true, 800.0],
            ["model", "TRUNCATED", null, false, 800.0],
            ["model", "MODEL_ERROR", "content_filter", true, 800.0],
        ])
    );
    assert_eq!(
        site.rows("SELECT environment, release, user, provider, first_token_ms, response_id, extra FROM steps WHERE step_id = 1"),
        json!([["production", "4.2.0", "u1", "acme-ai", 90.0, "r1", null]])
    );
    assert_eq!(
        site.rows("SELECT environment, release, user, succeeded FROM sessions"),
        json!([["production", "4.2.0", "u1", false]])
    );
    assert_eq!(
        site.rows("SELECT calls, errors, timeouts, truncated FROM model_health WHERE period = '1h'"),
        json!([[6, 4, 1, 1]])
    );
}

#[test]
fn a_record_with_both_calls_counts_for_both_and_once() {
    let site = Site::new(&[]);
    let call = json!({"tool_call": {"name": "query", "output": "Error: no", "duration_ms": 5}, "input_tokens": 9, "cost_usd": 2, "timestamp": START});
    let both = with(model_step("s", 1, json!({})), call);
    assert_eq!(counts(&site.ingest([both.clone(), both.clone()])), [1, 1, 0]);
    assert_eq!(counts(&site.ingest([both.clone(), with(both, json!({"step_id": 2}))])), [1, 1, 0]);
    assert_eq!(
        site.rows("SELECT kind, count(*), max(duration_ms), max(failure_class), sum(input_tokens), sum(cost_usd) FROM steps GROUP BY 1 ORDER BY 1"),
        json!([["model", 2, 800.0, "OK", 18, 4.0], ["tool", 2, 5.0, "TOOL_ERROR", null, 0.0]])
    );
    assert_eq!(site.json(&["verify"])["problems"], json!([]));
}

#[test]
fn rate_limits_and_cut_answers_become_suggestions_but_only_in_production() {
    let failures = [json!({"error": "Error code: 429"}), json!({"finish_reason": "length"}), json!({})];
    let log = |environment| {
        (0..60)
            .zip(failures.iter().cycle())
            .map(move |(number, call)| with(model_step(number, 1, call.clone()), json!({"environment": environment})))
    };
    let site = Site::new(&[("task_config.yaml", TASKS)]);
    assert_eq!(site.ingest(log("staging"))["suggestions"], json!([]));
    assert_eq!(
        site.rows("SELECT DISTINCT environment, non_production, sessions FROM findings"),
        json!([["staging", true, 20]])
    );

    let site = Site::new(&[("task_config.yaml", TASKS)]);
    let report = site.text(&["ingest", site.write("steps.jsonl", crate::site::lines(log("production")))]);
    assert_has(&report, &["67% of model calls failed", "20 sessions: MODEL_ERROR in shop/mid", "Model calls"]);
    assert_eq!(
        site.rows("SELECT action, target_module, parameters, decision FROM suggestions ORDER BY 1"),
        json!([
            ["back_off_model", "agent", r#"{"max_retries":1,"retry_delay_ms":500}"#, "canary"],
            ["raise_max_tokens", "agent", r#"{"max_tokens":512}"#, "canary"],
        ])
    );
}

#[test]
fn model_health_is_live_and_in_the_metrics() {
    let site = Site::new(&[]);
    let server = site.serve(&[]);
    server.send(
        (0..10).map(|number| {
            model_step(number, 1, if number < 3 { json!({"error": "529 overloaded"}) } else { json!({}) })
        }),
    );
    let live = eventually("it is live", || {
        let rows = server.get("/v1/live/model_health");
        rows.as_array()?.iter().find(|row| row["period"] == "1h" && row["calls"] == 10).cloned()
    });
    let stored = server
        .post("/v1/sql", json!({"query": "SELECT * EXCEPT (since, until) FROM model_health WHERE period = '1h'"}));
    assert_eq!((json!([live]), server.get("/v1/live/tool_health")), (stored, json!([])));
    assert_has(
        server.get("/metrics").as_str().unwrap(),
        &[r#"rrsi_model_calls_total{agent="shop",model="mid",failure_class="MODEL_ERROR"} 3"#],
    );
}

#[test]
fn spans_give_model_calls_retries_and_labels_and_an_error_counts_once() {
    let attributes = |pairs: Value| {
        Value::from_iter(pairs.as_object().unwrap().iter().map(|(key, value)| json!({"key": key, "value": value})))
    };
    let text = |text: &str| json!({"stringValue": text});
    let span = |trace: i64, id: i64, error: &str, finish: &str| {
        let (operation, parent, [start, end]) = if id == 9 {
            ("invoke_agent", String::new(), [0, 99])
        } else {
            ("chat", format!("{:016x}", 9), [id, id + 1])
        };
        let pairs = json!({
            "gen_ai.operation.name": text(operation), "gen_ai.request.model": text("mid"), "gen_ai.provider.name": text("acme-ai"),
            "gen_ai.response.finish_reasons": {"arrayValue": {"values": [text("stop"), text(finish)]}},
        });
        let nanos = |ms: i64| (START * 1_000_000_000 + ms * 1_000_000).to_string();
        json!({
            "traceId": format!("{trace:032x}"), "spanId": format!("{id:016x}"), "parentSpanId": parent, "name": operation,
            "startTimeUnixNano": nanos(start), "endTimeUnixNano": nanos(end), "attributes": attributes(pairs),
            "status": if error.is_empty() { json!({}) } else { json!({"code": 2, "message": error}) },
        })
    };
    let spans = [
        [span(1, 1, "429", ""), span(1, 2, "", "stop"), span(1, 9, "", "")],
        [span(2, 1, "", "stop"), span(2, 2, "Error code: 429", ""), span(2, 9, "AgentRunError: the model failed", "")],
        [span(3, 1, "", "stop"), span(3, 2, "", "length"), span(3, 9, "", "")],
        [span(4, 1, "", "stop"), span(4, 2, "", "stop"), span(4, 9, "MaxTurnsExceeded", "")],
    ];
    let resource = attributes(
        json!({"deployment.environment.name": text("production"), "service.version": text("4.2.0"), "user.id": text("u1")}),
    );
    let site = Site::new(&[]);
    site.ingest([
        json!({"resourceSpans": [{"resource": {"attributes": resource}, "scopeSpans": [{"spans": spans.concat()}]}]}),
    ]);
    assert_eq!(
        site.rows("SELECT succeeded, failure_free, recovered_calls, failures FROM sessions ORDER BY session_id"),
        json!([[true, true, 1, 1], [false, false, 0, 1], [false, false, 0, 1], [false, false, 0, 1]])
    );
    assert_eq!(
        site.rows("SELECT DISTINCT environment, release, user, provider FROM steps WHERE kind = 'model'"),
        json!([["production", "4.2.0", "u1", "acme-ai"]])
    );
}
