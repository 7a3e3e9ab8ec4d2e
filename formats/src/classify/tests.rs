use rrsi_config::TASKS_FILE;
use rrsi_model::record::Arrival;
use rrsi_model::time::Time;
use serde_json::{Value, json};

use super::*;
use crate::decode::{Context, Decoder};

const TASKS: &str = "agents: {default: {tools: {
    query: {parameters: {timeout_ms: {type: integer, default: 5000}}},
    quiet: {empty_ok: true, error_patterns: ['(?m)^DENIED'], ok_patterns: ['^Error: expected']}}}}";

fn classify(mut record: Value) -> (FailureClass, Option<String>) {
    static CLASSIFIER: std::sync::LazyLock<Classifier> = std::sync::LazyLock::new(|| {
        let config = Config::parse(&[(TASKS_FILE.to_owned(), TASKS.to_owned())].into()).unwrap();
        let mut longer = ConfigVersion::declared("default", &config.tasks.agents["default"]).with_changes(
            "query",
            json!({"timeout_ms": 8000}).as_object().unwrap(),
            &Default::default(),
        );
        longer.version = "longer".into();
        Classifier::new(&config, &[longer])
    });
    record["session_id"] = "s".into();
    record["step_id"] = 1.into();
    let json = record.to_string();
    let context = Context { arrived: Time(0), kafka_time: None, arrival: Arrival(0) };
    let mut decoder = Decoder::default();
    let mut record = decoder.decode(json.as_bytes(), context).unwrap();
    CLASSIFIER.classify(&mut record);
    (record.facts.failure_class, record.text.error_signature)
}

#[test]
fn the_first_matching_class_wins() {
    use FailureClass::*;
    for (call, others, class) in [
        (json!({"name": "query", "output": "Error: denied", "duration_ms": 5000}), json!({}), Timeout),
        (json!({"name": "query", "output": "Error: denied", "duration_ms": 4999}), json!({}), ToolError),
        (json!({"name": "query", "output": "", "duration_ms": 5001}), json!({}), Timeout),
        (json!({"name": "query", "output": "1", "duration_ms": 5000}), json!({}), Ok),
        (json!({"name": "query", "duration_ms": 7000}), json!({"config_version": "longer"}), Slow),
        (json!({"name": "query", "duration_ms": 8001}), json!({"config_version": "longer"}), Timeout),
        (json!({"name": "query", "duration_ms": 7000}), json!({"config_version": "unheard of"}), Timeout),
        (json!({"name": "other", "duration_ms": 900_000}), json!({}), Slow),
        (json!({"name": "other", "output": " \n"}), json!({"eval_score": 0.1}), EmptyOutput),
        (json!({"name": "other", "output": "", "is_error": false}), json!({}), Ok),
        (json!({"name": "other", "output": "Error: x", "is_error": false}), json!({}), Ok),
        (json!({"name": "other", "is_error": true}), json!({}), ToolError),
        (json!({"name": "other", "output": "the upstream call timed out", "is_error": true}), json!({}), Timeout),
        (json!({"name": "other", "duration_ms": 6000}), json!({"eval_score": 0.59}), ScoreLow),
        (json!(null), json!({"eval_score": 0.6}), Ok),
        (json!({"name": "quiet", "output": ""}), json!({}), Ok),
        (json!({"name": "quiet", "output": "hello\nDENIED by rule 7"}), json!({}), ToolError),
        (json!({"name": "quiet", "output": "Error: expected, go on"}), json!({}), Ok),
    ] {
        let mut record = others;
        record["tool_call"] = call;
        assert_eq!(classify(record.clone()).0, class, "{record}");
    }
}

/// Each case of `outputs.txt` is a heading, `@ CLASS tool ¦ input ¦ signature`, then the output.
#[test]
fn outputs_are_recognized() {
    let mut wrong = Vec::new();
    let cases: Vec<_> = include_str!("outputs.txt").split("\n@ ").skip(1).collect();
    for case in &cases {
        let (heading, output) = case.split_once('\n').unwrap();
        let (class, rest) = heading.split_once(' ').unwrap();
        let mut parts = rest.splitn(3, " ¦").map(str::trim);
        let (tool, input, signature) = (parts.next(), parts.next(), parts.next());
        let output = output.replace("␛", "\x1b");
        let got = classify(json!({"tool_call": {"name": tool, "input": input, "output": output}}));
        if got.0.name() != class || signature.is_some_and(|signature| got.1.as_deref() != Some(signature)) {
            wrong.push(format!("{case}\n=> {got:?}"));
        }
    }
    assert!(cases.len() > 100 && wrong.is_empty(), "{} of {}:\n{}", wrong.len(), cases.len(), wrong.join("\n\n"));
}

#[test]
fn repeats_of_an_error_share_a_signature() {
    for [first, second] in [
        ["Error: connection refused by db-7", "Error: connection refused by db-81"],
        ["Error: order #W2378156 not found", "Error: order #W0000001 not found"],
        [
            "Error: job 3f2a9c1e-77b0-4c1d-9e55-0a1b2c3d4e5f lost",
            "Error: job aaaabbbb-1111-4ccc-8ddd-eeeeffff0000 lost",
        ],
        ["FAILED tests/a.py::test_x - assert 1 == 2", "tests/b.py::test_y FAILED  [ 50%]"],
        ["Error: trace deadbeefcafe", "Error: trace 123456789012"],
        ["cat: /srv/a/b.txt: No such file or directory", "cat: notes.md: No such file or directory"],
        [r"Error: cannot open C:\Users\a\x.txt", r"Error: cannot open D:\y"],
        ["Error: GET https://a.example/x?q=1 refused", "Error: GET http://b.example/ refused"],
        ["Error: no user ann@example.com", "Error: no user bo.c@mail.example.org"],
        ["Error: nothing matches 'red shoes'", "Error: nothing matches 'a blue hat'"],
        ["Error: at 2026-01-02T03:04:05Z after 1.5s", "Error: at 2026-11-12T13:14:15Z after 20s"],
    ] {
        assert_eq!(signature::mask(first), signature::mask(second));
    }
    assert_ne!(signature::mask("KeyError: 'region'"), signature::mask("KeyError: 'name'"));
}
