//! Seeded live views over the whole of their subset of SQL, and records for them to read.

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use serde_json::{Value, json};

use crate::site::START;

pub const CUSTOMERS: &str = "tenant,tier,weight\n1001,gold,3\n1002,basic,\\N\nacme,gold,1\nacme,legacy,2\n";
/// Every time is a multiple of the slice of the rolling period, so that rounding its start changes nothing.
const SLICE_SECONDS: i64 = 30;

struct Source {
    table: &'static str,
    filters: &'static [&'static str],
    keys: &'static [&'static str],
    aggregates: &'static [&'static str],
}

const STEPS: Source = Source {
    table: "steps",
    filters: &[
        "tool = 'refund'",
        "failure_class <> 'OK' OR duration_ms > 300",
        "ts >= now() - INTERVAL '30 minutes'",
        "ts >= now() - INTERVAL '30 minutes' AND kind = 'tool'",
        "input->>'currency' = 'EUR'",
        "json_get_bool(input, 'urgent')",
        "tenant IN (SELECT tenant FROM customers WHERE tier = 'gold')",
    ],
    keys: &[
        "agent",
        "tool",
        "failure_class",
        "date_trunc('hour', ts)",
        "date_bin(INTERVAL '10 minutes', ts)",
        "input->'order'->>'kind'",
        "step_id % 2",
    ],
    aggregates: &[
        "count(*) FILTER (WHERE errored)",
        "count(model)",
        "count(DISTINCT session_id)",
        "approx_distinct(session_id)",
        "sum(json_get_int(input, 'order', 'cents'))",
        "sum(cost_usd)",
        "sum(cost_nanos)",
        "avg(duration_ms)",
        "avg(input_tokens) FILTER (WHERE tool IS NULL)",
        "min(duration_ms)",
        "max(ts)",
        "max(output)",
        "bool_or(errored)",
        "percentile(duration_ms, 0.95)",
    ],
};

const SESSIONS: Source = Source {
    table: "sessions",
    filters: &["score IS NOT NULL", "steps > 2", "NOT failure_free", "ended_at >= now() - INTERVAL '30 minutes'"],
    keys: &["agent", "model", "succeeded", "steps", "mixed_versions", "date_trunc('hour', started_at)"],
    aggregates: &[
        "avg(score)",
        "min(score)",
        "max(steps)",
        "max(ended_at)",
        "sum(failures)",
        "sum(input_tokens + cache_read_tokens + output_tokens)",
        "sum(recovered_calls)",
        "count(DISTINCT config_version)",
        "approx_distinct(session_id)",
        "percentile(duration_ms, 0.5)",
        "bool_and(succeeded)",
    ],
};

/// A view, with the same as a query that reads no view.
pub struct Generated {
    pub name: String,
    pub sql: String,
    pub as_query: String,
}

/// Each that has a key is followed by a view on it.
pub fn views(count: usize, prefix: &str, random: &mut StdRng) -> Vec<Generated> {
    let mut all = Vec::new();
    for number in 0..count {
        let source = if random.random_ratio(2, 3) { &STEPS } else { &SESSIONS };
        let joins = ["", "", " JOIN customers USING (tenant)", " LEFT JOIN customers USING (tenant)"];
        let filter = source.filters.choose(random).filter(|_| random.random_ratio(2, 3));
        let join =
            if filter.is_some_and(|filter| filter.contains("customers")) { "" } else { joins.choose(random).unwrap() };
        let key_count = random.random_range(0..3);
        let mut keys = Vec::from_iter(source.keys.choose_multiple(random, key_count).copied());
        let mut aggregates = Vec::from_iter(source.aggregates.choose_multiple(random, 4).copied());
        if !join.is_empty() {
            keys.push("tier");
            aggregates.push("sum(weight)");
        }
        let named = |expressions: &[&str], letter| {
            String::from_iter(expressions.iter().zip(0..).map(|(one, at)| format!("{one} AS {letter}{at}, ")))
        };
        let mut sql =
            format!("SELECT {}{}count(*) AS n FROM {}{join}", named(&keys, 'k'), named(&aggregates, 'a'), source.table);
        sql.extend(filter.map(|filter| format!(" WHERE {filter}")));
        sql.extend((!keys.is_empty()).then(|| format!(" GROUP BY {}", keys.join(", "))));
        sql.extend(random.random_ratio(1, 4).then_some(" HAVING count(*) % 3 <> 0"));
        let name = format!("{prefix}{number}");
        if !keys.is_empty() {
            let outer = [
                "SELECT k0, sum(n) AS n, min(n) AS least FROM # GROUP BY k0",
                "SELECT count(*) AS n, max(a0) AS most FROM #",
                "SELECT k0, n * 2 AS twice FROM # WHERE n > 3",
            ];
            let outer = outer.choose(random).unwrap();
            all.push(Generated {
                name: format!("{name}_on"),
                sql: outer.replace('#', &name),
                as_query: outer.replace('#', &format!("({sql})")),
            });
        }
        all.push(Generated { name, as_query: sql.clone(), sql });
    }
    all
}

/// Steps and revised scores, in disorder, and a fifth of them twice.
pub fn records(sessions: usize, random: &mut StdRng) -> Vec<String> {
    let mut all = Vec::new();
    for session in 0..sessions {
        let began = START - START % SLICE_SECONDS + SLICE_SECONDS * random.random_range(0..200);
        let labels = json!({
            "session_id": format!("s{session}"), "agent": (["shop", "desk"].choose(random)),
            "tenant": ([Some("1001"), Some("1002"), Some("acme"), Some("other"), None].choose(random)),
        });
        let mut add = |fields: Value| all.push(crate::site::with(labels.clone(), fields).to_string());
        for step_id in 1..random.random_range(2..7) {
            let order = json!({"cents": random.random_range(-500..9000), "kind": ([Some("book"), Some("toy"), None].choose(random))});
            let input =
                json!({"order": order, "currency": (["EUR", "USD"].choose(random)), "urgent": random.random_bool(0.5)});
            let output = ["done", "[1, 2]", "Error: 503 Service Unavailable", "Error: timed out", ""].choose(random);
            let tool_call = json!({"name": (["refund", "search"].choose(random)), "input": input, "output": output, "duration_ms": f64::from(random.random_range(1..9000)) / 8.0});
            let mut step = json!({"step_id": step_id, "timestamp": began + SLICE_SECONDS * step_id, "config_version": (["a", "a", "b"].choose(random))});
            match random.random_ratio(3, 4) {
                true => step["tool_call"] = tool_call,
                false => {
                    step = crate::site::with(
                        step,
                        json!({"model": (["small", "large"].choose(random)), "input_tokens": random.random_range(1..9000), "output_tokens": 20}),
                    )
                }
            }
            add(step);
        }
        for revision in 0..random.random_range(0..3) {
            add(
                json!({"eval_score": f64::from(random.random_range(0..=10)) / 10.0, "timestamp": began + 900 + revision}),
            );
        }
    }
    let resent = Vec::from_iter(all.choose_multiple(random, all.len() / 5).cloned());
    all.extend(resent);
    all.shuffle(random);
    all
}
