use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

const ARRIVED: Time = Time::from_seconds(1_790_000_000);

fn decode(json: &str) -> Result<Record<'_>, DecodeError> {
    Box::leak(Box::<Decoder>::default())
        .decode(json.as_bytes(), Context { arrived: ARRIVED, kafka_time: None, arrival: Arrival(0) })
}

fn with(members: &str) -> String {
    format!(r#"{{"session_id": "s", "step_id": 1, {members}}}"#)
}

fn fingerprint(members: &str) -> rrsi_model::record::Fingerprint {
    decode(&with(members)).unwrap().facts.fingerprint
}

#[test]
fn every_spelling_of_a_time_is_the_same_time() {
    for spelling in [
        r#""2026-09-21T14:13:19.25Z""#,
        r#""2026-09-21T14:13:19.250000000+00:00""#,
        r#""2026-09-21T14:13:19.2500000001Z""#,
        r#""2026-09-21t14:13:19.250z""#,
        r#""2026-09-21 14:13:19.25""#,
        r#""2026-09-21T14:13:19.25""#,
        r#""2026-09-21 14:13:19,250""#,
        r#""2026-09-21 14:13:19.25 UTC""#,
        r#""2026-09-21T22:13:19.25+08:00""#,
        r#""2026-09-21T22:13:19.25+0800""#,
        r#""2026-09-21 09:13:19.25-05""#,
        "1789999999.25",
        "1.78999999925e9",
        r#""1789999999250""#,
        "1789999999250000",
        "1789999999250000000",
    ] {
        let facts = decode(&with(&format!(r#""timestamp": {spelling}"#))).map(|record| record.facts);
        let time = facts.map(|facts| (facts.ts, facts.ts_source));
        assert_eq!(time, Ok((Time(1_789_999_999_250_000), TimeSource::Record)), "{spelling}");
    }
}

#[test]
fn a_name_in_another_letter_case_is_read_unless_the_exact_one_is_there_too() {
    let clean = r#""cost_usd": 2, "input_tokens": 3, "tool_call": {"name": "t", "is_error": true}"#;
    let other = r#""Cost_USD": 2, "inputTokens": 3, "Tool Call": {"NAME": "t", "is-error": true}"#;
    assert_eq!(decode(&with(other)), decode(&with(clean)));
    for members in [r#""Model": 1, "model": "m""#, r#""model": "m", "Model": 1"#] {
        let json = with(members);
        let text = decode(&json).unwrap().text;
        assert_eq!((text.model, text.extra.as_deref()), (Some("m"), Some(r#"{"Model":1}"#)));
    }
}

#[test]
fn records_with_no_line_feed_between_them_are_told_so() {
    let one = with(r#""agent": "a""#);
    assert_eq!(decode(&format!("{one}\r{one}")), Err(DecodeError::Several(one.len() + 2)));
}

#[test]
fn time_falls_back_to_kafka_then_arrival() {
    let time = |members: &str, kafka_time| {
        let context = Context { arrived: ARRIVED, kafka_time, arrival: Arrival(0) };
        let facts = Decoder::default().decode(with(members).as_bytes(), context).unwrap().facts;
        (facts.ts, facts.ts_source, facts.future_ts())
    };
    let later = |seconds| ARRIVED + Duration::from_secs(seconds);
    assert_eq!(time(r#""timestamp": null"#, Some(Time(5))), (Time(5), TimeSource::Kafka, None));
    assert_eq!(time(r#""timestamp": null"#, None), (ARRIVED, TimeSource::Arrival, None));
    assert_eq!(time(r#""timestamp": 1790000300"#, None), (later(300), TimeSource::Record, None));
    assert_eq!(time(r#""timestamp": 1790000301"#, Some(Time(5))), (ARRIVED, TimeSource::Arrival, Some(later(301))));
}

#[test]
fn a_rejection_names_the_field() {
    for (members, field) in [
        (r#""session_id": true"#, "session_id"),
        (r#""session_id": """#, "session_id"),
        (r#""step_id": 1.5"#, "step_id"),
        (r#""step_id": null"#, "step_id"),
        (r#""eval_score": 7"#, "eval_score"),
        (r#""eval_score": NaN"#, "eval_score"),
        (r#""eval_score": "NaN""#, "eval_score"),
        (r#""timestamp": "03/04/2026""#, "timestamp"),
        (r#""timestamp": "2026-09-21 14:13:20 PST""#, "timestamp"),
        (r#""timestamp": "0001-01-01T00:00:00Z""#, "timestamp"),
        (r#""timestamp": "2026-02-30T00:00:00Z""#, "timestamp"),
        (r#""timestamp": 1e30"#, "timestamp"),
        (r#""cost_usd": "1,5""#, "cost_usd"),
        (r#""cost_usd": -0.01"#, "cost_usd"),
        (r#""input_tokens": -1"#, "input_tokens"),
        (r#""agent": {"name": "a"}"#, "agent"),
        (r#""tool_call": "ls""#, "tool_call"),
        (r#""tool_call": {"output": "x"}"#, "tool_call.name"),
        (r#""tool_call": {"name": "t", "duration_ms": -1}"#, "duration_ms"),
        (r#""tool_call": {"name": "t", "is_error": "maybe"}"#, "is_error"),
    ] {
        let reason = decode(&with(members)).expect_err(members).to_string();
        assert!(reason.contains(field), "{members}: {reason}");
    }
}

#[test]
fn a_broken_escape_or_a_raw_line_end_is_refused_wherever_it_falls() {
    for (before, broken) in (0..140).flat_map(|before| ["\\x", "\\u12", "\nn"].map(|broken| (before, broken))) {
        let json = with(&format!(r#""task": "\n{}{broken}{}""#, "a".repeat(before), "z".repeat(200)));
        assert!(matches!(decode(&json), Err(DecodeError::Syntax { .. })), "{json}");
    }
}

#[test]
fn nesting_is_limited_to_128_levels_in_any_field() {
    let nested = |levels: usize| "[".repeat(levels) + &"]".repeat(levels);
    for (members, room) in
        [(r#""x": @"#, 127), (r#""task": @"#, 127), (r#""tool_call": {"name": "t", "output": @}"#, 126)]
    {
        assert!(decode(&with(&members.replace('@', &nested(room)))).is_ok());
        for levels in [room + 1, 200_000] {
            assert!(matches!(decode(&with(&members.replace('@', &nested(levels)))), Err(DecodeError::TooDeep { .. })));
        }
    }
}

#[test]
fn half_a_surrogate_pair_becomes_one_replacement_character() {
    let json = with(r#""task": "a\ud83d b\ude00 \ud83d\ude00 \\ud83d\ud83d", "final_output": ["\ud83d"], "\udc00": 1"#);
    let text = decode(&json).unwrap().text;
    assert_eq!(text.task.unwrap(), "a\u{fffd} b\u{fffd} 😀 \\ud83d\u{fffd}");
    assert_eq!(text.final_output.unwrap(), r#"["\ufffd"]"#);
    assert_eq!(text.extra.unwrap(), r#"{"\ufffd":1}"#);
}

#[test]
fn unknown_fields_are_kept_digit_for_digit() {
    let json = with(r#""trace": 123456789012345678901234567890, "gone": null, "tool_call": {"name": "t", "id": "c1"}"#);
    let extra = decode(&json).unwrap().text.extra.unwrap();
    assert_eq!(extra, r#"{"trace":123456789012345678901234567890,"tool_call":{"id":"c1"}}"#);
}

#[test]
fn a_resend_may_be_spelled_differently() {
    for (first, second) in [
        (r#""a": 1, "b": {"x": [1.0, "é"], "y": 2}"#, r#""b":{"y":2e0,"x":[1,"\u00e9"]},"a":1"#),
        (r#""tool_call": {"name": "t", "duration_ms": 420}"#, r#""tool_call": {"duration_ms": "420.0", "name": "t"}"#),
        (r#""task": {"a": 1, "b": 2}"#, r#""task": {"b":2,"a":1}"#),
        (r#""tenant": null, "x": null"#, r#""agent": "default""#),
        (r#""timestamp": 1790000000"#, r#""timestamp": "2026-09-21T14:13:20Z""#),
    ] {
        assert_eq!(fingerprint(first), fingerprint(second), "{first}");
    }
}

#[test]
fn any_other_content_is_another_step() {
    let variants = [
        r#""task": """#,
        r#""task": null"#,
        r#""final_output": """#,
        r#""x": [1, 2]"#,
        r#""x": [2, 1]"#,
        r#""x": [[1], 2]"#,
        r#""y": [1, 2]"#,
        r#""x": "1""#,
        r#""x": 1"#,
        r#""x": {"a": 1, "b": 2}"#,
        r#""x": {"a": 2, "b": 1}"#,
        r#""x": 1234567890123456789012345678901234567890"#,
        r#""x": 1234567890123456789012345678901234567891"#,
        r#""timestamp": 1790000000000000001"#,
        r#""timestamp": 1790000000000000002"#,
        r#""input_tokens": 5"#,
        r#""output_tokens": 5"#,
        r#""tenant": "t""#,
        r#""model": "t""#,
    ];
    let distinct: std::collections::BTreeSet<_> = variants.iter().map(|members| fingerprint(members)).collect();
    assert_eq!(distinct.len(), variants.len());
}

/// Stored fingerprints must keep matching, or every resend of an old step counts twice.
#[test]
fn the_fingerprint_is_part_of_the_data_format() {
    let members = r#""timestamp": 1790000000, "cost_usd": 0.1, "x": {"a": [1, "b", true]},
        "tool_call": {"name": "t", "input": {"q": 1}, "output": "ok", "duration_ms": 1.5, "is_error": false}"#;
    assert_eq!(fingerprint(members).0, 268428291001960330075121460822113533789);
}

#[test]
fn the_order_of_one_record_does_not_mislead_the_next() {
    let context = Context { arrived: ARRIVED, kafka_time: None, arrival: Arrival(0) };
    let mut decoder = Decoder::default();
    for members in [
        r#""agent": "a", "model": "m", "tool_call": {"name": "t", "input": "i"}"#,
        r#""agent_id": "a", "agent" : "b", "tool_call": {"model": "m", "name": "t"}, "input": "i""#,
        r#""model": "m", "agent": "a", "name": "n""#,
    ] {
        let json = with(members);
        assert_eq!(decoder.decode(json.as_bytes(), context), decode(&json));
    }
}

#[test]
fn a_key_may_be_escaped_but_belongs_to_its_own_level() {
    let json = with(r#""\u0061gent": "a", "name": "n", "tool_call": {"name": "t", "model": "m"}"#);
    let text = decode(&json).unwrap().text;
    assert_eq!((text.agent, text.tool, text.model), ("a", Some("t"), None));
    assert_eq!(text.extra.unwrap(), r#"{"name":"n","tool_call":{"model":"m"}}"#);
}

#[test]
fn cache_tokens_counted_apart_are_added_to_the_input() {
    let input = |members| decode(&with(members)).unwrap().facts.tokens.input;
    assert_eq!(input(r#""input_tokens": 5, "cache_read_tokens": 100, "cache_write_tokens": 10"#), Some(115));
    assert_eq!(input(r#""input_tokens": 115, "cache_read_tokens": 100"#), Some(115));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_number_reads_the_same_with_an_exponent(number in "(0|[1-9][0-9]{0,5})(\\.[0-9]{1,12})?") {
        let read = |number: &str| {
            let json = with(&format!(r#""cost_usd": {number}, "tool_call": {{"name": "t", "duration_ms": {number}}}"#));
            decode(&json).unwrap().facts
        };
        prop_assert_eq!(read(&number), read(&format!("{number}e0")));
    }

    #[test]
    fn escapes_are_read_wherever_they_fall(text in r#"([a-zé]{0,70}["\\\n\t\x01\x08/]{1,4}){0,12}"#, after in 0..140usize) {
        let json = with(&format!(r#""task": {}, "x": "{}""#, json!(text), " ".repeat(after)));
        prop_assert_eq!(decode(&json).unwrap().text.task.unwrap(), text);
    }

    #[test]
    fn any_text_survives(text in any::<String>(), escaped in any::<bool>()) {
        let quoted = if escaped {
            format!("\"{}\"", text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect::<String>())
        } else {
            json!(text).to_string()
        };
        let json = with(&format!(r#""task": {quoted}, "x": [{quoted}]"#));
        prop_assert_eq!(decode(&json).unwrap().text.task.unwrap(), text);
    }
}

/// The numbers are what format 7, which knew none of these fields, gave.
#[test]
fn a_field_that_was_unknown_leaves_a_record_its_fingerprint() {
    for (members, stored) in [
        (
            r#""environment": "production", "Release": 4.20, "provider": null, "own": 1"#,
            0x1f6c6eed05d2fd8d93fb7ee866d5aa23,
        ),
        (
            r#""user": {"id": 7}, "model_call": {"duration_ms": 9e2, "error": "429", "own": [1]}"#,
            0xd3fd1655ed1454eb7ed697ba364d8292,
        ),
        (r#""tool_call": {"name": "t", "own": 1}, "modelCall": {}, "user": "u""#, 0xa9f21116232a6300a365fdb451fbe939),
    ] {
        assert_eq!(fingerprint(members).0, stored, "{members}");
    }
}

#[test]
fn a_later_field_of_another_shape_stays_unknown() {
    let json = with(r#""user": {"id": 7}, "release": 4.2, "model_call": true"#);
    let text = decode(&json).unwrap().text;
    assert_eq!((text.user, text.release), (None, Some("4.2")));
    assert_eq!(text.extra.as_deref(), Some(r#"{"user":{"id": 7},"model_call":true}"#));
    let error = decode(&with(r#""model_call": {"duration_ms": -1}"#)).unwrap_err();
    assert!(error.to_string().starts_with("`model_call.duration_ms` must be"), "{error}");
}
