//! What findings say of harm, of where it lies, and of the models that did the same work.

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use crate::dataflow::CRAMPED;
use crate::server::{call, fresh};
use crate::site::{START, Site, assert_has, lines, step, with};

#[test]
fn a_rare_fatal_error_ranks_above_a_common_harmless_one_and_says_where_it_is() {
    let session = |number: i64| {
        let (is_fatal, tenant) =
            (number % 20 == 0, if number % 10 == 0 { "acme".into() } else { format!("t{}", number % 7) });
        let output = if is_fatal {
            "Error: no such table"
        } else if number % 2 == 1 {
            "Error: cache miss"
        } else {
            "[1]"
        };
        let labels = json!({"tenant": tenant, "release": format!("4.{}", number % 3), "cost_usd": 0.1, "eval_score": u8::from(!is_fatal)});
        with(step(number, "query", output, 10), labels)
    };
    let site = Site::new(&[]);
    site.ingest((0..400).map(session));
    assert_eq!(
        site.rows("SELECT signature, sessions, failed_sessions, wasted_usd, concentrated_in, harm > 0 FROM findings WHERE tool IS NOT NULL"),
        json!([["Error: no such table", 20, 20.0, 2.0, "tenant=acme", true], ["Error: cache miss", 200, 0.0, 0.0, null, false]])
    );
    assert_eq!(
        site.one("SELECT signature FROM findings"),
        "Error: no such table",
        "the low scores that it explains rank below it"
    );
}

#[test]
fn a_dearer_model_wastes_nothing_by_its_price_alone() {
    let session = |number: i64| {
        let (is_dear, place) = (number % 2 == 0, number / 2);
        let output = if is_dear && place % 3 == 0 { "Error: cache miss" } else { "[1]" };
        let (model, cost_usd, fails_one_in) = if is_dear { ("dear", 1.0, 5) } else { ("cheap", 0.1, 2) };
        let labels = json!({"model": model, "cost_usd": cost_usd, "eval_score": u8::from(place % fails_one_in != 0)});
        with(step(number, "query", output, 10), labels)
    };
    let site = Site::new(&[]);
    site.ingest((0..600).map(session));
    assert_eq!(
        site.rows("SELECT model, wasted_usd, harm > 0 FROM findings ORDER BY model"),
        json!([["cheap", 9.0, true], ["dear", 0.0, false], [null, 0.0, false]])
    );
}

#[test]
fn a_flood_of_different_errors_is_one_finding() {
    let word = |number: i64| String::from_iter(number.to_string().bytes().map(|digit| char::from(digit + 55)));
    let site = Site::new(&[]);
    site.ingest((0..500).map(|number| step(number, "query", &format!("KeyError: '{}'", word(number)), 10)));
    assert_eq!(site.rows("SELECT signature, steps, share FROM findings"), json!([["many different errors", 500, 1.0]]));
}

#[test]
fn loops_and_the_gap_between_models_are_in_the_report() {
    let session = |number: i64| {
        let (model, capability) = (["weak", "strong"][number as usize % 2], ["easy", "hard"][number as usize / 2 % 2]);
        let is_stuck = number % 8 == 0;
        let labels = json!({"model": model, "capability": capability, "eval_score": u8::from(!is_stuck)});
        let call = json!({"name": "query", "input": "q", "output": "[1]"});
        (0..if is_stuck { 10 } else { 2 }).map(move |step_id| {
            with(step(number, "", "", 0), with(json!({"step_id": step_id, "tool_call": call}), labels.clone()))
        })
    };
    let site = Site::new(&[]);
    let report = site.text(&["ingest", site.write("steps.jsonl", lines((0..200).flat_map(session)))]);
    assert_has(
        &report,
        &[
            "1. 25 sessions: LOOP in shop/query",
            "score 0.00 against 1.00",
            "concentrated in model=weak",
            "worst: weak: score 0.75",
        ],
    );
    assert_eq!(
        site.rows("SELECT name, success_rate, success_vs_others FROM comparisons"),
        json!([["strong", 1.0, 0.25], ["weak", 0.75, -0.25]])
    );
    assert_eq!(site.one("SELECT count(*) FROM sessions WHERE looped AND NOT failure_free"), 25);
}

#[test]
fn a_tool_that_is_always_silent_is_routine_until_that_does_harm() {
    let (blanks, failed) = (
        "SELECT count(*) FROM findings WHERE failure_class = 'EMPTY_OUTPUT'",
        "SELECT count(*) FROM sessions WHERE NOT failure_free",
    );
    let site = Site::new(&[]);
    let report = site.ingest((0..40).map(|number| step(number, "notify", "", 10)));
    assert_eq!([report["findings"].clone(), site.one(blanks), site.one(failed)], [json!([]), json!(0), json!(0)]);
    assert_eq!(site.one("SELECT count(*) FROM sessions WHERE succeeded"), 40);

    let scored = |number: i64| {
        with(step(number, "notify", if number % 2 == 0 { "" } else { "sent" }, 10), json!({"eval_score": number % 2}))
    };
    site.ingest((40..140).map(scored));
    assert_eq!([site.one(blanks), site.one(failed)], [1, 90]);
}

#[test]
fn a_tool_that_falls_silent_is_not_routine() {
    let on_day = |days_ago: i64, number: i64, output| {
        with(step(number, "query", output, 10), json!({"timestamp": START - days_ago * 86_400}))
    };
    let site = Site::new(&[]);
    site.ingest((0..400).map(|number| on_day(5, number, "[1]")));
    let findings: Value = site.ingest((400..450).map(|number| on_day(0, number, "")))["findings"].take();
    assert_eq!((&findings[0]["failure_class"], &findings[0]["share"]), (&json!("EMPTY_OUTPUT"), &json!(1.0)));
}

#[test]
fn a_model_is_upgraded_only_below_its_usual_score_and_only_to_a_priced_one() {
    for (baseline, priced, suggestions) in [(0.9, "big", 1), (0.5, "big", 0), (0.9, "mid", 0)] {
        let tasks = json!({"agents": {"shop": {
            "capabilities": {"default": {"baseline": baseline}},
            "parameters": {"model": {"type": "choice", "default": "mid", "choices": ["mid", "big"]}},
        }}});
        let prices = json!({"models": {priced: [{"from": "2026-01-01", "input": 1, "output": 1}]}});
        let site = Site::new(&[("task_config.yaml", &tasks.to_string()), ("prices.yaml", &prices.to_string())]);
        site.ingest(
            (0..200).map(|number| {
                with(step(number, "query", "[1]", 10), json!({"model": "mid", "eval_score": number % 2}))
            }),
        );
        assert_eq!(site.one("SELECT count(*) FROM suggestions"), suggestions, "{baseline} {priced}");
    }
}

/// Sessions of several steps that cross hours, with streaks, loops, rare errors and scores that are later revised.
fn eventful_log(random: &mut StdRng) -> Vec<Value> {
    let mut records = Vec::new();
    for number in 0..120 {
        let labels =
            json!({"tenant": format!("t{}", number % 3), "model": format!("m{}", number % 2), "cost_usd": 0.01});
        let mut output = String::new();
        for step_id in 0..random.random_range(1..9) {
            if step_id == 0 || random.random_bool(0.3) {
                let rare = format!("KeyError: '{}'", String::from_iter((0..4).map(|_| random.random_range('g'..='z'))));
                output =
                    (*["[1]", "[1]", "", "Error: HTTP 503", "Error: no such table", &rare].choose(random).unwrap())
                        .into();
            }
            let call = json!({"name": "query", "input": "q", "output": output});
            let own = json!({"step_id": step_id, "timestamp": START + 60 * number + 900 * step_id, "tool_call": call});
            records.push(with(step(number, "", "", 0), with(own, labels.clone())));
        }
        for revision in 0..random.random_range(0..3) {
            let score = f64::from(random.random_range(0..=20)) / 20.0;
            records
                .push(json!({"session_id": format!("s{number}"), "eval_score": score, "timestamp": START + revision}));
        }
    }
    records
}

#[test]
fn findings_do_not_depend_on_the_order_the_commits_or_the_compaction_of_a_log() {
    // A session that has left a pane may have been its last, and its worst.
    let findings = "SELECT * EXCEPT (last_seen, example, example_session) FROM findings";
    let counted = "SELECT error_signature, count(*), count(DISTINCT session_id) FROM steps
                   WHERE error_signature LIKE 'Error%' GROUP BY 1 ORDER BY 1";
    for seed in 0..2 {
        let random = &mut StdRng::seed_from_u64(seed);
        let mut records = eventful_log(random);
        let whole = Site::new(&[]);
        whole.ingest(records.clone());
        let in_parts = Site::new(&[("harness_config.yaml", CRAMPED)]);
        records.shuffle(random);
        records.chunks(records.len().div_ceil(4)).for_each(|part| _ = in_parts.ingest(part.to_vec()));
        in_parts.json(&["compact", "--all"]);

        assert_eq!(whole.one("SELECT count(DISTINCT failure_class) FROM findings"), 4, "seed {seed}");
        for query in [findings, "SELECT * FROM comparisons"] {
            assert_eq!(in_parts.sql(query), whole.sql(query), "seed {seed}");
        }
        let found = "SELECT signature, steps, sessions FROM findings WHERE signature LIKE 'Error%' ORDER BY 1";
        assert_eq!(in_parts.rows(found), whole.rows(counted), "seed {seed}");
    }
}

#[test]
fn a_session_whose_score_was_revised_is_neither_counted_nor_the_example() {
    let site = Site::new(&[]);
    site.ingest(
        (0..10).map(|number| with(step(number, "query", "[1]", 10), json!({"eval_score": number as f64 / 20.0}))),
    );
    site.ingest([json!({"session_id": "s0", "eval_score": 1})]);
    assert_eq!(
        site.rows("SELECT example_session, example FROM findings"),
        json!([["s1", "9 of 10 sessions scored under 0.6; the lowest 0.05"]])
    );
    site.configure(json!({"classes": {"low_score": 0.35}}));
    assert_eq!(site.one("SELECT sessions FROM findings"), 6);
}

#[test]
fn a_session_with_many_rare_errors_counts_once() {
    let failing = |number: i64, step_id: i64| {
        let output = format!("KeyError: 'key_{}'", char::from(b'g' + (5 * number + step_id) as u8));
        with(step(number, "query", &output, 10), json!({"step_id": step_id}))
    };
    let site = Site::new(&[]);
    site.ingest((0..3).flat_map(|number| (0..4).map(move |step_id| failing(number, step_id))));
    assert_eq!(site.rows("SELECT signature, steps, sessions FROM findings"), json!([["many different errors", 12, 3]]));
}

#[test]
fn a_surge_is_a_finding_long_before_it_has_its_share_of_the_day() {
    let at = |second: i64, number: i64, output| {
        with(step(number, "query", output, 10), json!({"timestamp": START + second}))
    };
    let site = Site::new(&[]);
    let usual = (0..12_000).map(|number| at(0, number, "[1]"));
    site.ingest(usual.chain((12_000..12_100).map(|number| at(7200, number, "Error: HTTP 503"))));
    assert_eq!(
        site.rows("SELECT steps, share < 0.01, recent, transient FROM findings"),
        json!([[100, true, true, true]])
    );
    site.ingest([at(7800, 12_100, "[1]")]);
    assert_eq!(site.one("SELECT count(*) FROM findings"), 0, "it has passed");
}

#[test]
fn sums_that_a_server_keeps_between_queries_equal_those_made_anew() {
    let site = Site::new(&[("harness_config.yaml", "commit_seconds: 1")]);
    let server = site.serve(&[]);
    let queries = [
        "SELECT * FROM findings",
        "SELECT * FROM drift",
        "SELECT * FROM day_calls ORDER BY steps",
        "SELECT * FROM call_counts",
    ];
    for round in 1..=3 {
        let scored = |number| {
            with(
                call("Error: HTTP 503", 10 * round),
                json!({"eval_score": 0.25 * round as f64, "step_id": round, "tenant": number}),
            )
        };
        server.send((0..10 * round).map(|number| fresh(number, scored(number % 2))));
        server.await_rows("SELECT steps FROM findings WHERE tool IS NOT NULL", json!([[5 * round * (round + 1)]]));
        for query in queries {
            assert_eq!(server.rows(query), site.rows(query), "round {round}");
        }
    }
}
