//! How long a step takes from Kafka to the live view at half of full load, and how long agents' requests take meanwhile.
//!
//! The sender and the broker share rrsi's cores, so full load has two meanings: what `serve` keeps
//! up with while they work, and what `ingest` reads from a topic that is already full. Both are run.

mod sender;
mod timing;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use rand::SeedableRng;
use rand::rngs::StdRng;
use serde_json::json;
use tempfile::TempDir;

use self::sender::Sender;
use self::timing::{BATCH_EVERY, Schedule};
use crate::broker::Broker;
use crate::config_of;
use crate::measure::{ingest, percentile, tree_cpu_seconds};
use crate::server::Server;
use crate::serving::{TASKS, write_rules};
use crate::workload::{BROKER_JAVA, PARTS, Workload};

/// The broker keeps its log in memory, or its writing would hold up the disk that rrsi syncs to.
const BROKER_SCRATCH: &str = "/dev/shm";
const BACKLOG_STEPS: u64 = 2_000_000;
/// The sender runs flat out for twice this long, and the second half counts.
const FLOOD: Duration = Duration::from_secs(15);
const FLOOD_BATCH_STEPS: usize = 1000;
const FLOOD_LEAD_STEPS: usize = 400_000;
/// With the columns that the probes have in `tool_health`.
const PROBES: &str =
    "SELECT agent, tool, '24h' AS period, count(*) AS steps FROM steps WHERE agent = 'probe' GROUP BY agent, tool";
const RULES: usize = 20;
const MAX_VIEW_MS: f64 = 250.0;
const MAX_REQUEST_MS: f64 = 10.0;

#[derive(Args)]
pub struct Arguments {
    /// At each load; enough for two rounds of reflection
    #[arg(long, default_value_t = 60)]
    seconds: u32,
    /// Only at this many steps a second, with the ten views of `views`, until a step shows in an eleventh
    #[arg(long, value_name = "RATE")]
    views_at: Option<f64>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let broker = Broker::start_with(BROKER_JAVA, BROKER_SCRATCH.as_ref());
    if let Some(rate) = arguments.views_at {
        ensure!(time_at(rate, &broker, "views", arguments.seconds, true)?, "a target was missed");
        return Ok(());
    }
    let of_ingest = load_of_ingest(&broker)?;
    let of_serve = load_of_serve(&broker)?;
    let mut meets_targets = true;
    for (name, full_load) in [("serve", of_serve), ("ingest", of_ingest)] {
        println!("\nhalf of the {full_load:.0} steps a second of {name}");
        meets_targets &= time_at(full_load / 2.0, &broker, name, arguments.seconds, false)?;
    }
    ensure!(meets_targets, "a target was missed");
    Ok(())
}

/// With its config, and an answer to check.
fn site() -> Result<(TempDir, String)> {
    let site = tempfile::tempdir()?;
    let random = &mut StdRng::seed_from_u64(1);
    let config = config_of(site.path())?;
    std::fs::write(config.join("task_config.yaml"), TASKS)?;
    let ([language, _], _) = write_rules(RULES, &config, random)?;
    Ok((site, language.answer(random)))
}

fn load_of_ingest(broker: &Broker) -> Result<f64> {
    let backlog = Workload::of(BACKLOG_STEPS).fill_topic(broker, "backlog")?;
    let seconds = |_| Ok(ingest(site()?.0.path(), &backlog, &[], BACKLOG_STEPS)?.seconds);
    let seconds = percentile(&mut (0..3).map(seconds).collect::<Result<Vec<_>>>()?, 0.5);
    broker.delete_topic("backlog");
    Ok(BACKLOG_STEPS as f64 / seconds)
}

fn load_of_serve(broker: &Broker) -> Result<f64> {
    let (site, _) = site()?;
    let server = Server::start(site.path(), &broker.create_topic("flood", PARTS as i32))?;
    let mut sender = Sender::new(broker, "flood", FLOOD_BATCH_STEPS)?;
    // Each time that the view moved on, with its steps.
    let began = Instant::now();
    let mut shown = vec![(Instant::now(), 0)];
    while began.elapsed() < 2 * FLOOD {
        let known = shown[shown.len() - 1].1;
        while sender.steps_sent() < known + FLOOD_LEAD_STEPS {
            sender.send_batch()?;
        }
        std::thread::sleep(Duration::from_millis(200));
        let rows = server.get("/v1/live/tool_health")?;
        let of_day = rows.as_array().into_iter().flatten().filter(|row| row["period"] == "24h");
        let steps = of_day.filter_map(|row| row["steps"].as_u64()).sum::<u64>() as usize;
        shown.extend((steps > known).then(|| (Instant::now(), steps)));
    }
    sender.finish()?;
    drop(server);
    broker.delete_topic("flood");
    shown.retain(|(time, _)| *time >= began + FLOOD);
    let [(from, before), .., (to, after)] = shown[..] else { bail!("the view stood still") };
    Ok((after - before) as f64 / (to - from).as_secs_f64())
}

fn time_at(rate: f64, broker: &Broker, topic: &str, seconds: u32, has_views: bool) -> Result<bool> {
    let (site, answer) = site()?;
    if has_views {
        crate::views::write_views(&config_of(site.path())?)?;
        std::fs::write(config_of(site.path())?.join("views/probes.sql"), PROBES)?;
    }
    let server = Server::start(site.path(), &broker.create_topic(topic, PARTS as i32))?;
    let check = json!({"agent": "support", "text": answer}).to_string();
    let flag = json!({"context": {"targetingKey": "session"}}).to_string();
    let mut sender = Sender::new(broker, topic, (rate * BATCH_EVERY.as_secs_f64()) as usize)?;
    let schedule = Schedule::counting(seconds);
    let cpu_seconds = || tree_cpu_seconds(&server.process.id().to_string());
    let cpu_before = cpu_seconds();
    let (sent, times) = std::thread::scope(|scope| {
        let timers = [
            scope.spawn(|| schedule.time_probes(&server, if has_views { "probes" } else { "tool_health" })),
            scope.spawn(|| schedule.time_requests(&server, "/v1/check", &check)),
            scope.spawn(|| schedule.time_requests(&server, "/ofrep/v1/evaluate/flags/support", &flag)),
        ];
        let sent = schedule.keep(BATCH_EVERY).try_for_each(|_| sender.send_batch()).and_then(|()| sender.finish());
        (sent, timers.map(|timer| timer.join().expect("it does not panic")))
    });
    sent?;

    println!("serve took {:.2} cores", (cpu_seconds() - cpu_before) / schedule.length.as_secs_f64());
    println!("{:16}{:>10}{:>10}{:>10}{:>10}{:>10}", "ms", "count", "P50", "P99", "most", "target");
    let targets = [("live view", MAX_VIEW_MS), ("check", MAX_REQUEST_MS), ("config", MAX_REQUEST_MS)];
    let mut meets_targets = true;
    for ((name, target), times) in targets.into_iter().zip(times) {
        let mut times = times.context(name)?;
        let [median, p99, most] = [0.5, 0.99, 1.0].map(|share| percentile(&mut times, share));
        println!("{name:16}{:>10}{median:>10.1}{p99:>10.1}{most:>10.1}{target:>10}", times.len());
        meets_targets &= p99 <= target;
    }
    Ok(meets_targets)
}
