use std::collections::BTreeMap;
use std::time::Duration;

use rrsi_config::{Prices, Scenario};
use serde_json::json;

use super::*;

/// Monday, 2026-06-01.
const JUNE: Time = Time::from_seconds(1_780_272_000);

fn day(number: i64) -> Time {
    Time(JUNE.0 + number * DAY.as_micros() as i64)
}

fn used(number: i64, model: &str, usd: Option<f64>, input_tokens: i64) -> Used {
    Used {
        start: day(number),
        model: Some(model.into()),
        tool: None,
        billing: Billing::REPORTED,
        steps: 10,
        input_tokens,
        cache_read_tokens: 0,
        cache_write_tokens: 0,
        output_tokens: 0,
        cost_nanos: usd.map(|usd| (usd * 1e9).round() as u64),
        unpriced_steps: if usd.is_none() { 10 } else { 0 },
        priced_steps: if usd.is_none() { 0 } else { 10 },
    }
}

fn forecast(from: i64, spend: impl Fn(i64) -> f64) -> (Forecast, f64) {
    let history = Vec::from_iter((from..10).map(|number| used(number, "m", Some(spend(number)), 0)));
    (Forecast::of(&history, day(10)), (0..30).map(spend).sum())
}

#[test]
fn growth_and_weekends_are_carried_forward() {
    for weekend in [0.4, 0.0] {
        let spend =
            |number: i64| 100.0 * 1.015f64.powi(number as i32) * if number.rem_euclid(7) >= 5 { weekend } else { 1.0 };
        let (forecast, truth) = forecast(-20, spend);
        let end = forecast.month_end.unwrap();
        assert!((end.middle / truth - 1.0).abs() < 0.025, "{end:?} against {truth}");
        assert!(forecast.straight_line_usd.unwrap() < 0.95 * truth);
        assert!(forecast.spent_usd < end.low && end.low < end.middle && end.middle < end.high);
    }
}

#[test]
fn a_step_up_is_followed_and_a_wild_history_has_a_wide_range() {
    let (stepped, truth) = forecast(-40, |number| if number < 2 { 100.0 } else { 200.0 });
    assert!((stepped.month_end.unwrap().middle / truth - 1.0).abs() < 0.15, "{:?}", stepped.month_end);
    let wild =
        forecast(-20, |number| [5.0, 300.0, 40.0, 0.0, 90.0][number.rem_euclid(5) as usize]).0.month_end.unwrap();
    assert!(wild.high > 1.3 * wild.low && (1500.0..4500.0).contains(&wild.middle), "{wild:?}");
}

#[test]
fn there_is_no_forecast_from_under_three_whole_days() {
    assert_eq!([7, 6].map(|from| forecast(from, |_| 1.0).0.month_end.is_some()), [false, true]);
    let nothing = Forecast::of(&[used(3, "m", None, 5)], day(10));
    assert_eq!((nothing.month_end, nothing.unpriced_share), (None, Some(1.0)));
}

#[test]
fn the_rest_of_today_counts_by_the_hours_that_are_left() {
    let mut history = Vec::from_iter((0..29).map(|number| used(number, "m", Some(100.0), 0)));
    history.push(used(29, "m", Some(75.0), 0));
    let end = Forecast::of(&history, day(29) + Duration::from_hours(18)).month_end.unwrap();
    assert!((end.middle - 3000.0).abs() < 0.5, "{end:?}");
}

#[test]
fn headroom_runs_out_only_with_growth() {
    let of = |growth: f64, limit| {
        let peaks = BTreeMap::from_iter((-28..0).map(|number| (day(number), 500.0 * growth.powi(number as i32))));
        Headroom::of(&peaks, limit, day(0))
    };
    // 1.02 to the 35th is just under 2.
    assert!([day(35), day(36)].contains(&of(1.02, Some(1000.0)).runs_out_on.unwrap()));
    assert_eq!((of(1.0, Some(1000.0)).runs_out_on, of(1.0, Some(1000.0)).share_left()), (None, Some(0.5)));
    assert_eq!((of(1.0, Some(400.0)).runs_out_on, of(1.02, None).runs_out_on), (Some(day(0)), None));
}

#[test]
fn a_scenario_reprices_what_it_can_and_counts_the_rest() {
    let price = |input| json!([{"from": "2026-01-01", "input": input}]);
    let prices: Prices =
        serde_json::from_value(json!({"models": {"big": price(10), "small": price(1)}, "aliases": {"big-1": "big"}}))
            .unwrap();
    let rows = [
        used(9, "big", Some(10.0), 1_000_000),
        used(9, "big-1", Some(5.0), 1_000_000),
        used(9, "big", Some(2.0), 0),
        used(9, "own", Some(3.0), 1_000_000),
        used(9, "own", None, 1_000_000),
        used(1, "big", Some(99.0), 1_000_000),
    ];
    let weigh = |switch: &[&str], changes: &[&str]| {
        let scenario = Scenario::parse(switch.iter().copied(), changes.iter().copied())?;
        let what_if = WhatIf::of(&scenario, &rows, &Forecast::of(&rows, day(10)), &prices, day(10))?;
        assert_eq!(what_if.actual_usd, 20.0);
        Ok::<_, String>((what_if.what_if_usd, what_if.repriced_steps, what_if.steps_left_as_is))
    };
    assert_eq!(weigh(&["big=small"], &[]), Ok((7.0, 20, 10)));
    assert_eq!(weigh(&[], &["big=0.5x"]), Ok((11.5, 30, 0)));
    assert_eq!(weigh(&[], &["big:input=20"]), Ok((35.0, 20, 10)));
    assert_eq!(weigh(&[], &["own=2x"]), Ok((23.0, 10, 10)));
    assert_eq!(weigh(&["own=new"], &["new:input=7"]), Ok((24.0, 10, 10)));
    for (switch, change, problem) in [
        ("big=own", "big=1x", "`own` has no price"),
        ("bgi=small", "big=1x", "`bgi`"),
        ("big=small", "big=20%", "0.8x"),
    ] {
        assert!(weigh(&[switch], &[change]).unwrap_err().contains(problem), "{problem}");
    }
}
