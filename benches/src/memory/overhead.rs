//! Steps are posted as fast as `serve` takes them. From a file or a topic that it is behind on, no model would run at all.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rrsi_model::time::Time;
use serde_json::json;

use crate::config_of;
use crate::measure::{ingest, percentile};
use crate::server::Server;
use crate::workload::{Fleet, Tenants, Workload};

const TURNS: usize = 3;
const TIME: Duration = Duration::from_secs(40);
const SENDERS: usize = 4;
const STEPS_PER_BODY: u64 = 20_000;
const FITTED_STEPS: u64 = 6000;
const MAX_SLOWDOWN: f64 = 0.1;

pub fn run() -> Result<()> {
    let mut fleet = Fleet::new(9, Tenants::Few);
    let body = String::from_iter((0..STEPS_PER_BODY).map(|_| fleet.step(Time::now().0) + "\n"));
    let unscored =
        body.replace(r#""eval_score":"#, r#""task":"Look up the order and say when it will arrive","mark":"#);
    let mut before = load(&unscored, false)?;
    let mut ratios = Vec::new();
    for _ in 0..TURNS {
        let with = load(&unscored, true)?;
        let after = load(&unscored, false)?;
        ratios.push(with / before.midpoint(after));
        before = after;
    }
    let median = percentile(&mut ratios, 0.5);
    println!("with the evaluator, against the runs before and after: {median:.2} ({ratios:.2?}; target 0.9)");
    ensure!(median > 1.0 - MAX_SLOWDOWN, "a target was missed");
    Ok(())
}

/// Steps a second.
fn load(body: &str, is_on: bool) -> Result<f64> {
    let scratch = tempfile::tempdir()?;
    let site = scratch.path();
    std::fs::write(config_of(site)?.join("regularization.yaml"), "rollout: {settle_seconds: 1}")?;
    Workload::of(FITTED_STEPS).write_file(&site.join("scored.jsonl"))?;
    ingest(site, "scored.jsonl", &[], FITTED_STEPS)?;
    ensure!(
        !is_on || crate::rrsi_in(site)?.args(["evaluator", "fit"]).output()?.status.success(),
        "no evaluator was fitted"
    );

    let server = Server::start(site, "scored.jsonl")?;
    let bodies = AtomicU64::new(0);
    let began = Instant::now();
    let send = || {
        while began.elapsed() < TIME {
            let own_sessions = body.replace("run-", &format!("{:04x}", bodies.fetch_add(1, Ordering::Relaxed)));
            ensure!(
                server.post("/v1/steps", &own_sessions)?.0["accepted"] == STEPS_PER_BODY,
                "not every step was accepted"
            );
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        [(); SENDERS]
            .map(|()| scope.spawn(send))
            .into_iter()
            .try_for_each(|sender| sender.join().expect("it does not panic"))
    })?;
    let speed = (bodies.into_inner() * STEPS_PER_BODY) as f64 / began.elapsed().as_secs_f64();
    let counted =
        server.post("/v1/sql", &json!({"query": "SELECT count(*) AS scores FROM model_scores"}).to_string())?.0;
    let scores = counted[0]["scores"].as_u64().context("it gave no count")?;
    println!("{speed:9.0} steps a second, and {scores} sessions scored");
    ensure!((scores > 0) == is_on, "the evaluator did not run as it was meant to");
    Ok(speed)
}
