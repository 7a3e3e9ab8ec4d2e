//! Two processes of `serve` under steady load, while each kind of process and the broker are killed at random.

mod levels;
mod producer;
mod victims;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Args;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use self::levels::Levels;
use self::victims::{Cluster, Victim};
use crate::broker::Broker;
use crate::{config_of, rrsi_in};

/// A killed process has given its memory back, so the last part of the run kills only the helpers.
const ROUGH_SHARE: f64 = 0.6;
const CATCH_UP: Duration = Duration::from_mins(3);
const TASKS: &str =
    "agents: {a0: {tools: {t0: {parameters: {timeout_ms: {type: integer, default: 5000, max: 9000}}}}}}";

#[derive(Args)]
pub struct Arguments {
    #[arg(long, default_value_t = 20)]
    minutes: u64,
    /// Messages a second
    #[arg(long, default_value_t = 3000)]
    rate: u64,
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

pub fn run(&Arguments { minutes, rate, seed }: &Arguments) -> Result<()> {
    let site = tempfile::tempdir()?;
    let length = Duration::from_mins(minutes);
    let random = &mut StdRng::seed_from_u64(seed);
    let [shared, warm] = ["shared", "warm"].map(|place| site.path().join(place));
    [&shared, &warm].into_iter().try_for_each(std::fs::create_dir)?;
    // Every period and cache is scaled down, so that each turns over several times in one run.
    let harness = json!({
        "storage": {"shared": shared, "warm": warm, "hot_seconds": 120}, "sql": {"seconds": 20},
        "memory": {"fingerprints": 200_000, "sessions": 20_000, "session_index": 200_000},
    });
    let config = config_of(site.path())?;
    std::fs::write(config.join("harness_config.yaml"), harness.to_string())?;
    std::fs::write(config.join("task_config.yaml"), TASKS)?;

    let broker = Broker::start();
    let topic = broker.create_topic(producer::TOPIC, 4);
    let client = broker.client(&[("enable.idempotence", "true")]);
    let mut cluster = Cluster::start(site.path(), &topic, broker)?;
    let mut levels = Levels::default();
    let began = Instant::now();
    let mut kills = BTreeMap::<Victim, u32>::new();
    let producing = std::thread::spawn(move || producer::produce(&client, rate, length, seed));
    let mut next_kill = began;
    let mut deck = Vec::new();
    while began.elapsed() < length {
        std::thread::sleep(Duration::from_secs(1));
        cluster.expect_alive()?;
        levels.sample(began.elapsed().div_duration_f64(length), &cluster, site.path());
        if Instant::now() > next_kill {
            if deck.is_empty() {
                deck = Victim::ALL.to_vec();
                deck.shuffle(random);
            }
            let is_rough = began.elapsed() < length.mul_f64(ROUGH_SHARE);
            if let Some(victim) = deck.pop().filter(|victim| is_rough || victim.is_helper()) {
                *kills.entry(victim).or_default() += u32::from(cluster.kill(victim, random)?);
                next_kill = Instant::now() + Duration::from_millis(random.random_range(2000..20_000));
            }
        }
    }
    let sent = producing.join().expect("the producer does not panic")?;
    let deadline = Instant::now() + CATCH_UP;
    let ask = |arguments: &[&str]| -> Result<Value> {
        let output = rrsi_in(site.path())?.args(arguments).args(["--format", "json"]).output()?;
        ensure!(
            output.status.success(),
            "{}{}",
            String::from_utf8_lossy(&output.stdout),
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(serde_json::from_slice(&output.stdout)?)
    };
    let counts =
        "SELECT sum(accepted) AS accepted, sum(duplicates) AS duplicates, sum(rejected) AS rejected FROM commits";
    let due = json!([{"accepted": sent.steps, "duplicates": sent.resends, "rejected": sent.junk}]);
    while ask(&["sql", counts])? != due && Instant::now() < deadline {
        std::thread::sleep(Duration::from_secs(1));
    }
    // Whatever is counted twice would have to show by now.
    std::thread::sleep(Duration::from_secs(10));
    let ledger = ask(&["sql", "SELECT tenant, sum(cost_nanos) AS nanos FROM cost_ledger GROUP BY 1 ORDER BY 1"])?;
    let bills = Value::from_iter(sent.nanos.iter().map(|(tenant, nanos)| json!({"tenant": tenant, "nanos": nanos})));
    let counted = ask(&["sql", counts])?;
    let live_steps = cluster.live_steps()?;
    let verified = ask(&["verify"])?;

    println!("killed   {kills:?}\nsent     {}\ncounted  {}", due[0], counted[0]);
    println!(
        "ledger   {} nano-dollars of {} tenants, equal: {}",
        sent.nanos.values().sum::<u64>(),
        sent.nanos.len(),
        ledger == bills
    );
    println!("live     {live_steps} steps in 24 hours\nverified {verified}\n");
    let has_levelled = levels.report();
    ensure!(counted == due && ledger == bills && live_steps == sent.steps, "the counts are wrong");
    ensure!(Victim::ALL.iter().all(|victim| kills.get(victim) > Some(&0)), "some kind of process was never killed");
    ensure!(has_levelled, "memory or files did not level off");
    Ok(())
}
