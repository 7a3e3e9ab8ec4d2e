//! The incremental views equal a naive recomputation, however the same records arrive.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rrsi_operators::live::Live;
use serde_json::{Value, json};

use crate::dataflow::{CRAMPED, Running, SHAPES};
use crate::oracle::{DAY_MS, END_MS, Fleet, PRICES};
use crate::server::{eventually, unix_now};
use crate::site::{Site, healthy, lines, with};

/// The fleet's records, some repeated, in one of three kinds of disorder.
fn arrival_order(fleet: &Fleet, random: &mut StdRng) -> Vec<String> {
    let mut lines = fleet.lines.clone();
    match random.random_range(0..3) {
        0 => lines.shuffle(random),
        1 => lines.reverse(),
        _ => (0..lines.len() / 10).for_each(|_| {
            let late = lines.remove(random.random_range(0..lines.len()));
            lines.insert(random.random_range(0..=lines.len()), late);
        }),
    }
    for _ in 0..lines.len() / 5 {
        lines.insert(random.random_range(0..=lines.len()), fleet.lines.choose(random).unwrap().clone());
    }
    lines
}

fn check_live(fleet: &Fleet, live: &Live) {
    let health = live.health();
    fleet.check_health(
        &health
            .iter()
            .filter(|((key, _), _)| key.tool.is_some())
            .map(|((key, period), row)| with(with(json!(key), json!(row)), json!({"period": period})))
            .collect(),
    );
    fleet.check_drift(&live.drift.read().iter().map(|(key, row)| with(json!(key), json!(row))).collect());

    let mut want = fleet.ledger();
    want.retain(|(day, ..), _| *day >= END_MS / DAY_MS);
    let ledger = live.cost_ledger.read();
    let got = ledger.iter().map(|((day, key), spend)| {
        let labels =
            (key.agent.to_string(), key.model.as_deref().unwrap().to_owned(), key.tool.as_deref().map(String::from));
        let figures = (spend.usage.steps, spend.cost.map(|cost| cost.0 as i64), spend.unpriced_steps);
        ((day.0 / 1000 / DAY_MS, labels.0, labels.1, labels.2), figures)
    });
    assert_eq!(BTreeMap::from_iter(got), want);
}

pub fn check_sql(fleet: &Fleet, site: &Site) {
    fleet.check_health(&site.sql("SELECT * FROM tool_health"));
    fleet.check_drift(&site.sql("SELECT * FROM drift"));
    let ledger =
        fleet.ledger().into_iter().map(|(key, spend)| json!([key.0, key.1, key.2, key.3, spend.0, spend.1, spend.2]));
    assert_eq!(
        site.rows(
            r#"SELECT CAST("day" AS INT), agent, model, tool, steps, cost_nanos, unpriced_steps FROM cost_ledger
               ORDER BY 1, 2, 3, 4 NULLS FIRST"#
        ),
        Value::from_iter(ledger)
    );
    let sessions = fleet.sessions().into_iter().map(|(id, (agent, _, score))| json!([id, agent, score]));
    assert_eq!(site.rows("SELECT session_id, agent, score FROM sessions ORDER BY 1"), Value::from_iter(sessions));
    let (nanos, unpriced) =
        fleet.ledger().values().fold((0, 0), |sum, row| (sum.0 + row.1.unwrap_or(0), sum.1 + row.2));
    let totals = site.rows("SELECT sum(steps), sum(cost_nanos), sum(unpriced_steps) FROM sessions");
    assert_eq!(totals, json!([[fleet.steps.len(), nanos, unpriced]]));
}

/// Each seed picks a disorder, restarts, and for each run its processes, workers, memory and size of tick.
#[test]
fn views_do_not_depend_on_order_resends_restarts_workers_or_processes() {
    for seed in 0..16 {
        println!("seed {seed}");
        let (mut random, fleet) = (StdRng::seed_from_u64(seed), Fleet::new(seed, if seed % 2 == 0 { 400 } else { 60 }));
        let (site, lines) = (Site::new(&[("prices.yaml", PRICES)]), arrival_order(&fleet, &mut random));
        let (mut accepted, mut last) = (0, None);
        for part in lines.chunks(lines.len().div_ceil(random.random_range(1..4))) {
            let harness = [CRAMPED, ""].choose(&mut random).unwrap();
            let running = Running::start(
                &site,
                harness,
                *SHAPES.choose(&mut random).unwrap(),
                *[1, 20_000].choose(&mut random).unwrap(),
            );
            part.chunks(random.random_range(5..40)).for_each(|chunk| running.send(chunk.join("\n")));
            accepted += last.insert(running.finish()).committed.lock().total().accepted;
        }
        assert_eq!(accepted, fleet.lines.len() as u64);
        check_live(&fleet, &last.unwrap());
        if seed % 4 == 0 {
            check_sql(&fleet, &site);
        }
    }
}

#[test]
fn views_and_commits_keep_up_with_a_stream_that_stays_open() {
    let site = Site::new(&[]);
    let running = Running::start(&site, CRAMPED, [2, 1], 1 << 20);
    let calls = |live: &Live, period| {
        live.health().iter().filter(|(key, _)| key.1.name() == period).map(|(_, row)| row.steps).sum::<i64>()
    };
    running.send(lines(healthy(0..10)));
    running.wait_until(|live| calls(live, "1m") == 10 && live.committed.lock().total().accepted == 10);
    assert_eq!(site.one("SELECT count(*) FROM steps"), 10);

    running.send(lines(healthy(0..10).chain(healthy(600..603))));
    running.wait_until(|live| (calls(live, "1m"), calls(live, "1h")) == (3, 13));
    assert_eq!(running.finish().committed.lock().total().duplicates, 10);
}

#[test]
fn of_scores_with_no_time_the_last_to_arrive_wins_and_a_resend_is_not_an_arrival() {
    let site = Site::new(&[]);
    let score = |value: f64| json!({"session_id": "s0", "eval_score": value});
    for (records, expected) in [(vec![score(0.1), score(0.9), score(0.1)], 0.9), (vec![score(0.3), score(0.9)], 0.3)] {
        let running = Running::start(&site, "", [1, 3], 1 << 20);
        records.into_iter().chain(healthy(0..1)).for_each(|record| running.send(record.to_string()));
        let live = running.finish();
        assert_eq!(
            live.drift.read().values().map(|row| (row.sessions, row.recent)).collect::<Vec<_>>(),
            [(1, Some(expected))]
        );
        assert_eq!(site.one("SELECT score FROM sessions"), expected);
    }
}

#[test]
fn under_the_wall_clock_the_views_equal_the_oracle_as_steps_leave_their_windows() {
    let site = Site::new(&[("prices.yaml", PRICES)]);
    let server = site.serve(&[]);
    let mut fleet = Fleet::ending_at(1000 * (unix_now() - 40), 7, 600);
    // Scores may be dated days ahead, which `serve` would count at their arrival.
    let steps = fleet.lines.iter().filter(|line| line.contains("step_id"));
    server.post("/v1/steps", String::from_iter(steps.map(|line| format!("{line}\n"))));
    let in_the_last_minute = |fleet: &Fleet| -> i64 {
        fleet.health().iter().filter(|([.., period], _)| period == "1m").map(|(_, health)| health.0).sum()
    };
    let total =
        |rows: &Value| -> i64 { rows.as_array().unwrap().iter().map(|row| row["steps"].as_i64().unwrap()).sum() };
    let mut first_seen = None;
    eventually("the views are right both before and after steps have expired", || {
        let second = unix_now();
        let live = server.get("/v1/live/tool_health");
        let queried = server.post("/v1/sql", json!({"query": "SELECT * FROM tool_health"}));
        fleet.wall_clock_ms = Some(1000 * second);
        // Windows move every ten seconds, and the dataflow reads the clock a little after we do.
        let expected: i64 = fleet.health().values().map(|health| health.0).sum();
        if unix_now() / 10 != second / 10 || total(&live) != expected {
            return None;
        }
        fleet.check_health(&live);
        fleet.check_health(&queried);
        let recent = in_the_last_minute(&fleet);
        (recent < *first_seen.get_or_insert(recent) || recent == 0).then_some(())
    });
}
