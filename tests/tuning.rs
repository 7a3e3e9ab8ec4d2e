//! rrsi tunes its own settings. Past outcomes are put in the store, since they take days to come about.

use std::time::Duration;

use rrsi_config::{ConfigVersion, OWN_AGENT};
use rrsi_decisions::tuning::declaration;
use rrsi_judge::rollout::{Phase, Rollout};
use rrsi_model::time::{DAY, Time};
use rrsi_store::catalog::Catalog;
use rrsi_store::catalog::journal::Promotion;
use rrsi_store::folder::Folder;
use serde_json::json;

use crate::server::{QUICK_REFLECTION, call, fresh, unix_now};
use crate::site::{Site, TASKS, assert_has, healthy, step, with};

const TUNINGS: &str = "SELECT suggestion_id, setting, old_value, new_value, status FROM tunings";

#[test]
fn a_multiplier_that_always_needs_a_second_round_is_raised_through_the_anchors() {
    let site = Site::new(&[
        ("task_config.yaml", &TASKS.replace("max: 9000", "max: 90000")),
        QUICK_REFLECTION,
        ("regularization.yaml", "review: {approval: manual}\nrollout: {settle_seconds: 0}"),
    ]);
    site.ingest(healthy(0..20).chain((20..30).map(|number| step(number, "query", "Error: timed out", 4000))));
    site.json(&["reject", "s1"]);
    let catalog = Catalog::open(&Folder::new(site.path("data"))).unwrap();
    let mut decision = catalog.journal().last_decision("s1").unwrap().unwrap();
    for (number, (limit, phase)) in (2..).zip([(6000, Phase::Undecided), (8800, Phase::Kept)].repeat(3)) {
        let (candidate, at) = (&mut decision.candidate, Time::now() - (40 - number / 2 * 10) * DAY);
        (candidate.id, candidate.suggestion.agent, candidate.suggestion.parameters["timeout_ms"]) =
            (format!("s{number}"), "earlier".into(), limit.into());
        let waiting = candidate.rollout(&ConfigVersion::declared("earlier", &Default::default()), at);
        catalog.journal().record_decision(&decision, None, None).unwrap();
        catalog.journal().record_rollout(&Rollout { phase, ended_at: Some(at), ..waiting }).unwrap();
    }

    let server = site.serve(&[]);
    server.await_rows(
        "SELECT id, decision, parameters FROM suggestions WHERE kind = 'tuning'",
        json!([["t1", "hold", r#"{"timeout_multiplier":2.2}"#]]),
    );
    assert_eq!(server.rows(TUNINGS), json!([]));
    site.json(&["approve", "t1"]);
    assert_eq!(server.rows(TUNINGS), json!([["t1", "timeout_multiplier", 1.5, 2.2, "trial"]]));
    assert_has(&site.text(&["explain", "t1"]), &["2.0 rollouts a repair in 3 cases", "Its status is trial"]);
    server.send((0..10).map(|number| fresh(number, call("Error: timed out", 4000))));
    server.await_rows("SELECT parameters FROM suggestions WHERE id = 's8'", json!([[r#"{"timeout_ms":8800}"#]]));

    site.json(&["approve", "s8"]);
    server.await_rows("SELECT status FROM rollouts WHERE suggestion_id = 's8'", json!([["running"]]));
    site.json(&["promote", "s8"]);
    server.send(
        (10..40)
            .map(|number| with(fresh(number, call("Error: timed out", 8800)), json!({"timestamp": unix_now() + 5}))),
    );
    // The rest of a repair goes by the configured multiplier.
    server.await_rows("SELECT parameters FROM suggestions WHERE id = 's9'", json!([[r#"{"timeout_ms":13000}"#]]));

    let forged = json!({"agent": "@rrsi", "target_module": "reflector", "parameters": {"timeout_multiplier": 3}, "subject": "tuning"});
    assert_eq!(server.post("/v1/suggestions", forged)["decision"], "reject");
    assert_eq!(site.json(&["rollback", "@rrsi"])["values"]["reflector"]["timeout_multiplier"], 1.5);
    server.await_rows(TUNINGS, json!([["t1", "timeout_multiplier", 1.5, 2.2, "reverted"]]));
}

#[test]
fn a_tuned_step_that_is_rolled_back_waits_as_long_as_the_steps_that_it_stood_for() {
    let cases = [
        (2.2, Phase::RolledBack, 17, false),
        (2.2, Phase::RolledBack, 19, true),
        (2.2, Phase::Undecided, 7, true),
        (1.5, Phase::RolledBack, 7, true),
    ];
    for (multiplier, phase, hours_ago, goes_on) in cases {
        let site = Site::new(&[("task_config.yaml", &TASKS.replace("max: 9000", "max: 90000"))]);
        let timeouts = |from: i64| (from..from + 10).map(|number| step(number, "query", "Error: timed out", 4000));
        site.ingest(healthy(0..20));
        let catalog = Catalog::open(&Folder::new(site.path("data"))).unwrap();
        let config = ConfigVersion::declared(OWN_AGENT, &declaration(&Default::default())).with_changes(
            "reflector",
            json!({"timeout_multiplier": multiplier}).as_object().unwrap(),
            &Default::default(),
        );
        let at = Time::now() - Duration::from_hours(hours_ago);
        let tuned = Promotion { config, at, suggestion_id: None, previous: None, by: None, reason: "tuned".into() };
        catalog.journal().record_declaration(OWN_AGENT, &declaration(&Default::default())).unwrap();
        catalog.journal().record_promotion(&tuned).unwrap();

        let first = site.ingest(timeouts(20))["suggestions"][0]["parameters"].take();
        assert_eq!(first, json!({"timeout_ms": (4000.0_f64 * multiplier).round() as i64}));
        let waiting = catalog.journal().rollout("s1").unwrap().unwrap().value;
        catalog.journal().record_rollout(&Rollout { phase, ended_at: Some(at), ..waiting }).unwrap();
        let next = site.ingest(timeouts(30))["suggestions"].take();
        assert_eq!(next != json!([]), goes_on, "{multiplier} {phase:?} {hours_ago}: {next}");
    }
}

#[test]
fn a_setting_is_kept_if_results_improve_and_returns_if_they_worsen() {
    for (is_useful_after, status, in_force) in [(true, "kept", 0.65), (false, "reverted", 0.55)] {
        let site = Site::new(&[QUICK_REFLECTION]);
        site.ingest(healthy(0..1));
        let judged = |batch: &str, similarity: f64, was_useful: bool| {
            let insert = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 60)
                          INSERT INTO servings SELECT ?1 || i, 'm', 0, 0, ?2, 1, 0, ?3, NULL, ?4 FROM n";
            site.catalog().execute(insert, rusqlite::params![batch, similarity, Time::now().0, was_useful]).unwrap();
        };
        judged("far", 0.62, false);
        judged("near", 0.9, true);
        let server = site.serve(&[]);
        server.await_rows(TUNINGS, json!([["t1", "min_similarity", 0.55, 0.65, "trial"]]));
        judged("after", 0.9, is_useful_after);
        server.send(healthy(1..2));
        server.await_rows(TUNINGS, json!([["t1", "min_similarity", 0.55, 0.65, status]]));
        let promoted =
            Catalog::open(&Folder::new(site.path("data"))).unwrap().journal().promoted("@rrsi").unwrap().unwrap();
        assert_eq!(promoted.value.config.value("recall", "min_similarity"), Some(&json!(in_force)));
        assert_has(
            &site.text(&["digest"]),
            &["Settings of rrsi itself: 2", &format!("min_similarity 0.55 → 0.65: {status}")],
        );
    }
}

#[test]
fn the_digest_of_last_week_is_sent_once() {
    let site = Site::new(&[QUICK_REFLECTION]);
    Catalog::open(&Folder::new(site.path("data"))).unwrap();
    for (days, agent) in [(14, "before"), (7, "during"), (0, "after")] {
        let entry = "INSERT INTO journal VALUES (NULL, ?, 'baseline_reset', ?, NULL, NULL, ?)";
        let body = json!({"agent": agent, "capability": "default", "at": Time::now()}).to_string();
        site.catalog().execute(entry, rusqlite::params![(Time::now() - days * DAY).0, agent, body]).unwrap();
    }
    for run in 0..2 {
        let server = site.serve(&[]);
        server.post("/v1/lessons", crate::lessons::lesson("Always", "Smile"));
        server.await_rows("SELECT count(*) FROM alerts WHERE kind = 'held'", json!([[1]]));
        let digests = "SELECT body LIKE '%of during was reset%', body LIKE '%before%' OR body LIKE '%after%' FROM alerts WHERE kind = 'digest'";
        server.send(healthy(run..run + 1));
        server.await_rows(digests, json!([[true, false]]));
    }
}
