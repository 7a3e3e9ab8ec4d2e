//! The capacity planner's tables, and `rrsi cost`.

use serde_json::{Value, json};

use crate::site::{Site, assert_has, with};

/// Monday, 2026-06-01.
const JUNE: i64 = 1_780_272_000;
const DAY: i64 = 86_400;
const PRICES: &str = "
models:
  big: [{from: 2020-01-01, input: 10, output: 10}]
  tiny: [{from: 2020-01-01, input: 1, output: 1}]
aliases: {large-1: big}
providers:
  acme: {models: [big, 'gpt-*'], requests_per_minute: 100, tokens_per_minute: 1000}
  maps: {tools: [geocode], concurrency: 4}
scenarios:
  down: {switch: {big: tiny}}
";

fn answer(session: impl ToString, at: i64, model: &str, input_tokens: i64) -> Value {
    json!({"session_id": session.to_string(), "step_id": 1, "timestamp": JUNE + at, "model": model, "input_tokens": input_tokens})
}

#[test]
fn load_is_counted_by_minute_and_provider_and_untimed_steps_make_no_peaks() {
    let site = Site::new(&[("prices.yaml", PRICES)]);
    let geocode = |session, at, duration_ms: i64| {
        with(answer(session, at, "big", 0), json!({"tool_call": {"name": "geocode", "duration_ms": duration_ms}}))
    };
    let untimed = (0..500).map(|number| with(answer(number, 0, "big", 900), json!({"timestamp": null})));
    let timed = [
        with(answer("a", 0, "big", 100), json!({"output_tokens": 50})),
        answer("b", 59, "large-1", 100),
        answer("c", 60, "gpt-9", 1200),
        answer("d", 60, "own", 7),
        // From 0:15 to 2:15, and from 2:00 to 2:30.
        geocode("e", 135, 120_000),
        geocode("f", 150, 30_000),
    ];
    site.ingest(timed.clone());
    site.ingest(timed.into_iter().chain(untimed));
    let minutes = format!(
        "SELECT (to_unixtime(\"minute\") - {JUNE}) / 60, provider, requests, tokens, concurrency, round(headroom, 4)
         FROM load_by_minute WHERE untimed_requests = 0 ORDER BY 2, 1"
    );
    let expected = json!([
        [0, "acme", 2, 250, 0.0, 0.75],
        [1, "acme", 1, 1200, 0.0, -0.2],
        [0, "maps", 0, 0, 0.75, 0.8125],
        [1, "maps", 0, 0, 1.0, 0.75],
        [2, "maps", 2, 0, 0.75, 0.8125],
        [1, "own", 1, 7, 0.0, null],
    ]);
    assert_eq!(site.rows(&minutes), expected);
    let of_untimed =
        "SELECT sum(untimed_requests), max(requests), max(tokens) FROM load_by_minute WHERE untimed_requests > 0";
    assert_eq!(site.rows(of_untimed), json!([[500, 0, 0]]));
    for number in 0..10 {
        site.ingest([with(answer(number, 0, "tiny", 1), json!({"timestamp": null}))]);
    }
    site.json(&["compact", "--all"]);
    assert_eq!(site.one("SELECT count(*) < 10 FROM files WHERE kind = 'load_panes'"), true);
    assert_eq!(site.rows(&minutes), expected);
}

#[test]
fn spend_and_load_are_carried_forward() {
    let site = Site::new(&[("prices.yaml", PRICES)]);
    // A request costs a dollar.
    let requests =
        |day: i64| (50.0 * 1.02f64.powi(day as i32) * if day.rem_euclid(7) >= 5 { 0.5 } else { 1.0 }).round() as i64;
    let of_day = |day: i64| {
        (0..requests(day)).map(move |number| answer(format!("{day} {number}"), day * DAY + 60, "big", 100_000))
    };
    site.ingest((-14..10).flat_map(of_day).chain([answer("last", 10 * DAY, "unknown", 5)]));

    let (spent, truth) = ((0..10).map(requests).sum::<i64>() as f64, (0..30).map(requests).sum::<i64>() as f64);
    let row = &site.sql("SELECT * FROM cost_forecast WHERE agent IS NULL")[0];
    let figure = |name: &str| row[name].as_f64().unwrap();
    assert_eq!(
        (figure("spent_usd"), &row["month"], figure("unpriced_share")),
        (spent, &json!("2026-06-01"), 1.0 / (spent + 1.0))
    );
    assert!(
        figure("low_usd") < truth && truth < figure("high_usd") && figure("high_usd") < 1.05 * truth,
        "{row} against {truth}"
    );
    assert!(figure("straight_line_usd") < 0.85 * truth);

    // 1.02 to the 35th is 2, and that is a Monday.
    let limits = site.rows("SELECT peak, headroom, runs_out_on FROM capacity WHERE provider = 'acme' ORDER BY measure");
    assert_eq!((&limits[0][0], &limits[1][2]), (&json!(60.0), &json!("2026-06-11")));
    assert!(["2026-07-06", "2026-07-07"].contains(&limits[0][2].as_str().unwrap()), "{limits}");

    let asked = site.json(&["cost", "--switch", "big=tiny"]);
    assert_eq!(asked["forecast"]["month_end"]["middle"], row["forecast_usd"]);
    let declared = &site.sql("SELECT * FROM cost_what_if")[0];
    assert_eq!(asked["what_if"]["month_end"]["middle"], declared["forecast_usd"]);
    let at_a_tenth = spent + (figure("forecast_usd") - spent) / 10.0;
    assert!((declared["forecast_usd"].as_f64().unwrap() - at_a_tenth).abs() < 1e-6, "{declared}");
    assert_has(&site.text(&["cost", "--price", "big=0.5x"]), &["Forecast for June 2026", "What if", "2026-07-0"]);
    assert_has(&site.error(&["cost", "--switch", "big=nope"]), &["`nope` has no price"]);
    assert_has(&site.error(&["cost", "--by", "agent; DROP"]), &["is not agent, tenant"]);
}

#[test]
fn spend_has_its_unpriced_share_and_only_priced_sessions_make_the_cost_of_a_success() {
    let site = Site::new(&[("prices.yaml", PRICES)]);
    let step = |session, number, tenant, model, score: Option<f64>| {
        with(answer(session, number, model, 100_000), json!({"step_id": number, "tenant": tenant, "eval_score": score}))
    };
    let failed = json!({"tool_call": {"name": "geocode", "is_error": true}});
    site.ingest([
        step("good", 1, "it's", "big", None),
        step("good", 2, "it's", "big", Some(0.9)),
        step("low", 1, "it's", "big", Some(0.9)),
        json!({"session_id": "low", "eval_score": 0.1, "timestamp": JUNE + 9}),
        step("partly priced", 1, "it's", "big", None),
        step("partly priced", 2, "it's", "own", Some(1.0)),
        step("unscored", 1, "=b", "tiny", None),
        with(step("unscored, and failed", 1, "=b", "tiny", None), failed),
    ]);
    let asked = site.json(&["cost", "--by", "tenant"]);
    let columns = |rows: &Value, names: &[&str]| {
        Value::from_iter(
            rows.as_array().unwrap().iter().map(|row| Value::from_iter(names.iter().map(|name| row[name].clone()))),
        )
    };
    assert_eq!(
        columns(&asked["rows"], &["tenant", "cost_usd", "unpriced_share"]),
        json!([["it's", 4.0, 0.2], ["=b", 0.2, 0.0]])
    );
    assert_eq!(asked["total"], json!({"steps": 7, "cost_usd": 4.2, "unpriced_steps": 1, "unpriced_share": 1.0 / 7.0}));
    let per_success =
        columns(&asked["per_success"]["rows"], &["tenant", "sessions", "priced_sessions", "cost_per_success_usd"]);
    assert_eq!(per_success, json!([["it's", 3, 2, 3.0], ["=b", 2, 2, 0.2]]));
    assert_eq!(asked["per_success"]["total"]["cost_per_success_usd"], 1.6);
    assert_eq!(site.one("SELECT sum(cost_usd) / sum(successes) FROM cost_per_success"), 1.6);

    let narrowed = site.json(&["cost", "--by", "day,model,tool", "--tenant", "it's", "--top", "1"]);
    assert_eq!(columns(&narrowed["rows"], &["day", "model", "tool"]), json!([["2026-06-01", "big", null]]));
    assert_eq!((&narrowed["has_more"], &narrowed["total"]["cost_usd"]), (&json!(true), &json!(4.0)));
    assert_eq!(site.json(&["cost", "--until", "2026-05-31"])["total"]["cost_usd"], Value::Null);
    assert_has(&site.text(&["cost", "--by", "tenant", "--format", "csv"]), &["tenant,steps,", "\n'=b,2,"]);
}

#[test]
fn the_sample_has_whole_sessions_and_no_texts() {
    let site = Site::new(&[]);
    let step = |number: i64| with(answer(number / 2, number, "m", 1), json!({"step_id": number % 2, "task": "secret"}));
    site.ingest((0..6400).map(step));
    let sampled = site.rows("SELECT count(DISTINCT session_id), count(*), count(task) FROM sampled_records");
    let sessions = sampled[0][0].as_i64().unwrap();
    assert!((30..70).contains(&sessions) && sampled[0] == json!([sessions, 2 * sessions, 0]), "{sampled}");
}
