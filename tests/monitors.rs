//! The user's monitors, and the commands that check, test and backtest views and monitors.

use serde_json::json;

use crate::server::{call, fresh};
use crate::site::{START, Site, assert_has, step};

const ERRORS: &str = "SELECT agent, count(*) FILTER (WHERE errored) AS errors, count(*) AS calls FROM steps
                      WHERE ts >= now() - INTERVAL '1 hour' GROUP BY agent";
const FAILING: &str = "SELECT concat(agent, ' is failing') AS subject, agent, 'critical' AS severity, errors FROM errors WHERE 2 * errors > calls";
const ALERTS: &str =
    "SELECT subject, agent, severity, resolved_at IS NOT NULL FROM alerts WHERE kind = 'monitor' ORDER BY id";

fn site() -> Site {
    Site::new(&[
        ("harness_config.yaml", "views: {monitor_seconds: 1}"),
        ("views/errors.sql", ERRORS),
        ("monitors/failing.sql", FAILING),
    ])
}

#[test]
fn a_row_raises_one_alert_which_resolves_when_it_goes() {
    let site = site();
    site.write("config/monitors/broken.sql", "SELECT 1 / (count(*) - count(*)) AS subject FROM steps");
    let server = site.serve(&[]);
    let mut alerts =
        server.events("?streams=alerts").map(|(_, alert)| alert).filter(|alert| alert["kind"] == "monitor");
    server.send([fresh(0, call("Error: no", 1))]);
    let raised = alerts.next().unwrap();
    assert_has(raised["body"].as_str().unwrap(), &["monitors/failing.sql", "errors: 1"]);
    server.await_problem("reflector", "monitors/broken.sql");
    server.send((1..3).map(|session| fresh(session, call("[1]", 1))));
    let resolved = alerts.next().unwrap();
    assert_eq!((&resolved["subject"], &resolved["resolves"]), (&json!("resolved: shop is failing"), &raised["entry"]));

    server.send((3..6).map(|session| fresh(session, call("Error: no", 1))));
    let both = json!([["shop is failing", "shop", "critical", true], ["shop is failing", "shop", "critical", false]]);
    server.await_rows(ALERTS, both);
    drop(alerts);
    drop(server);
    site.write("config/monitors/flood.sql", "SELECT concat('flood ', value) AS subject FROM generate_series(1, 500)");
    let counts = "SELECT count(*), count(*) FILTER (WHERE agent = 'shop') FROM alerts WHERE kind = 'monitor'";
    site.serve(&[]).await_rows(counts, json!([[53, 2]]));
}

#[test]
fn views_and_monitors_are_checked_and_tested_on_case_files() {
    let site = site();
    let cases = |errors: i64| {
        format!(
            "defaults: {{now: 2026-03-01T12:00:00Z}}
cases:
  - name: only the last hour
    tables:
      steps:
        - {{agent: shop, errored: true, ts: 2026-03-01T11:30:00Z}}
        - {{agent: shop, errored: true, ts: 2026-03-01T10:30:00Z}}
    rows: [{{agent: shop, errors: {errors}}}]
  - {{name: no steps, rows: []}}"
        )
    };
    site.write("config/views/errors.test.yaml", cases(1));
    assert_eq!(site.json(&["views", "test"])["passed"], 2);
    site.write("config/views/errors.test.yaml", cases(2));
    let output = site.run(&["views", "test"]);
    assert!(!output.status.success());
    assert_has(
        &String::from_utf8_lossy(&output.stdout),
        &["- row: agent: shop, errors: 2", "+ row: agent: shop, errors: 1"],
    );
    site.write(
        "config/monitors/failing.test.yaml",
        "cases: [{tables: {errors: [{agent: a, errors: 3, calls: 5}]}, rows: [{subject: a is failing}]}]",
    );
    assert_eq!(site.json(&["monitors", "test"])["passed"], 1);

    assert_eq!(site.json(&["monitors", "check"]), json!({"monitors": 1, "faults": []}));
    site.write("draft.sql", "-- a draft\nSELECT agent FROM errors");
    assert_has(
        &String::from_utf8_lossy(&site.run(&["monitors", "check", "draft.sql"]).stdout),
        &["monitors/draft.sql:2:1", "no `subject` column"],
    );
}

#[test]
fn a_backtest_shows_when_a_monitor_would_have_alerted() {
    let site = site();
    let hour = |hour: i64| 3600 * hour - START % 3600 + 1800;
    site.ingest((0..5).map(|at| step(hour(at), "query", if at == 2 { "Error: no" } else { "[1]" }, 10)));
    let alerts = site.json(&["monitors", "backtest"]);
    let expected = json!({"subject": "shop is failing", "agent": "shop", "severity": "critical", "raised_at": "2026-09-21T17:00:00Z", "resolved_at": "2026-09-21T18:00:00Z"});
    assert_eq!(alerts, json!({"failing": [expected]}));
    let times = site.json(&["views", "backtest", "--every", "720"]);
    assert_eq!(Vec::from_iter(times["errors"].as_array().unwrap().iter().map(|time| &time["row_count"])), [0, 0, 1]);
}
