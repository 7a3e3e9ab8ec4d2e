//! How long a step takes from Kafka to the live view, at half of full load, and how long agents' requests take meanwhile.
//!
//! Everything is sent on a fixed schedule and timed from when it was due, so a stall counts for all that it delays.

use std::io::{BufRead, BufReader};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Args;
use rand::SeedableRng;
use rand::rngs::StdRng;
use rdkafka::producer::{BaseRecord, Producer};
use rrsi_model::time::Time;
use serde_json::{Value, json};

use crate::broker::Broker;
use crate::config_of;
use crate::measure::{ingest, percentile, tree_cpu_seconds};
use crate::server::Server;
use crate::serving::write_rules;
use crate::workload::{Fleet, PARTS, Tenants, Workload, producer, start_broker};

const FULL_LOAD_STEPS: u64 = 2_000_000;
/// Steps are made beforehand, and get a new session and time as they are sent, so the sender takes little of the cores.
const TEMPLATES: usize = 200_000;
const PROBE_EVERY: Duration = Duration::from_millis(10);
const REQUEST_EVERY: Duration = Duration::from_millis(10);
/// Not counted: the broker compiles its code meanwhile.
const WARM_UP: Duration = Duration::from_secs(20);
const MAX_VIEW_MS: f64 = 250.0;
const MAX_REQUEST_MS: f64 = 10.0;
const TASKS: &str = "agents: {support: {tools: {query: {parameters: {timeout_ms: {type: integer, default: 5000}}}}}}";

#[derive(Args)]
pub struct Arguments {
    /// Long enough for two rounds of reflection
    #[arg(long, default_value_t = 70)]
    seconds: u32,
    /// Of what `ingest` reads from the same broker
    #[arg(long, default_value_t = 0.5)]
    load: f64,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (broker, site, mut random) = (start_broker(), tempfile::tempdir()?, StdRng::seed_from_u64(1));
    let backlog = Workload::of(FULL_LOAD_STEPS).fill_topic(&broker, "backlog")?;
    let ([language, _], _) = write_rules(&config_of(site.path())?, &mut random)?;
    let time_backlog = |_| {
        Ok(ingest(site.path(), &backlog, &["--data", &tempfile::tempdir()?.path().to_string_lossy()], FULL_LOAD_STEPS)?
            .seconds)
    };
    let full_load =
        FULL_LOAD_STEPS as f64 / percentile(&mut (0..3).map(time_backlog).collect::<Result<Vec<_>>>()?, 0.5);

    std::fs::write(config_of(site.path())?.join("task_config.yaml"), TASKS)?;
    let server = Server::start(site.path(), &broker.create_topic("live", PARTS as i32))?;
    let check = json!({"agent": "support", "text": language.answer(&mut random)}).to_string();
    let flag = json!({"context": {"targetingKey": "session"}}).to_string();
    let (templates, length) = (templates()?, WARM_UP + Duration::from_secs(arguments.seconds.into()));
    let schedule = Schedule { start: Instant::now() + Duration::from_secs(1), length };
    let (rate, cpu_before) = (arguments.load * full_load, tree_cpu_seconds(&server.process.id().to_string()));

    let (sent, times) = std::thread::scope(|scope| {
        let timers = [
            scope.spawn(|| watch(&server, schedule)),
            scope.spawn(|| request(&server, "/v1/check", &check, schedule)),
            scope.spawn(|| request(&server, "/ofrep/v1/evaluate/flags/support", &flag, schedule)),
        ];
        (send(&broker, &templates, rate, schedule), timers.map(|timer| timer.join().expect("it does not panic")))
    });
    let cores = (tree_cpu_seconds(&server.process.id().to_string()) - cpu_before) / length.as_secs_f64();
    println!("full load {full_load:.0} steps a second; {} steps sent at {rate:.0}; serve took {cores:.2} cores", sent?);
    println!("{:16}{:>10}{:>10}{:>10}{:>10}{:>10}", "ms", "count", "P50", "P99", "most", "target");
    let mut meets_targets = true;
    for ((name, target), times) in
        [("live view", MAX_VIEW_MS), ("check", MAX_REQUEST_MS), ("config", MAX_REQUEST_MS)].into_iter().zip(times)
    {
        let counted = times.context(name)?.into_iter().filter(|(due, _)| *due >= schedule.start + WARM_UP);
        let mut times = Vec::from_iter(counted.map(|(_, milliseconds)| milliseconds));
        let [median, p99, most] = [0.5, 0.99, 1.0].map(|share| percentile(&mut times, share));
        println!("{name:16}{:>10}{median:>10.1}{p99:>10.1}{most:>10.1}{target:>10}", times.len());
        meets_targets &= p99 <= target;
    }
    ensure!(meets_targets, "a target was missed");
    Ok(())
}

#[derive(Clone, Copy)]
struct Schedule {
    start: Instant,
    length: Duration,
}

impl Schedule {
    fn times(self, every: Duration) -> impl Iterator<Item = Instant> {
        (0..)
            .map(move |number| every * number)
            .take_while(move |after| *after < self.length)
            .map(move |after| self.start + after)
    }
}

fn wait_until(due: Instant) {
    std::thread::sleep(due.saturating_duration_since(Instant::now()));
}

/// When something was due, and the milliseconds since.
type Timed = (Instant, f64);

fn timed(due: Instant) -> Timed {
    (due, due.elapsed().as_secs_f64() * 1000.0)
}

/// Each step without its timestamp, from the middle of its session id on.
fn templates() -> Result<Vec<String>> {
    let mut fleet = Fleet::new(0, Tenants::Few);
    let template = |_| {
        let step = fleet.step(0).replace(r#""timestamp":"1970-01-01T00:00:00.000Z","#, "");
        Ok(step.strip_prefix(r#"{"session_id":"run"#).context("a step starts otherwise")?.to_owned())
    };
    (0..TEMPLATES).map(template).collect()
}

/// A probe is a step of a tool named after its partition, so the view's count says which have come.
fn send(broker: &Broker, templates: &[String], rate: f64, schedule: Schedule) -> Result<usize> {
    let (producer, mut sent, mut line) = (producer(broker, "5")?, 0, String::new());
    let send = |partition: usize, line: &str| {
        let record = BaseRecord::<(), _>::to("live").partition((partition % PARTS as usize) as i32).payload(line);
        producer.send(record).map_err(|(error, _)| error)
    };
    for (number, due) in schedule.times(PROBE_EVERY).enumerate() {
        wait_until(due);
        let opening = format!(r#"{{"timestamp":"{}","session_id":"run{}"#, Time::now(), sent / TEMPLATES);
        while (sent as f64) < rate * (due - schedule.start).as_secs_f64() {
            line.clear();
            line.extend([&*opening, &templates[sent % TEMPLATES]]);
            send(number, &line)?;
            sent += 1;
        }
        let probe = json!({"session_id": number, "step_id": 1, "agent": "probe", "timestamp": Time::now(), "tool_call": {"name": number % PARTS as usize}});
        send(number, &probe.to_string())?;
        producer.poll(Duration::ZERO);
    }
    producer.flush(Duration::from_mins(1))?;
    Ok(sent)
}

fn watch(server: &Server, schedule: Schedule) -> Result<Vec<Timed>> {
    let events = server.agent.get(format!("{}/v1/events?streams=tool_health", server.url));
    let events = events.config().timeout_global(Some(3 * schedule.length)).build().call()?;
    let (dues, mut seen, mut times) = (Vec::from_iter(schedule.times(PROBE_EVERY)), [0; PARTS as usize], Vec::new());
    for line in BufReader::new(events.into_body().into_reader()).lines() {
        let line = line?;
        let Some(row) = line.strip_prefix("data: ").filter(|row| row.contains("probe") && row.contains("24h")) else {
            continue;
        };
        let row: Value = serde_json::from_str(row)?;
        let partition: usize = row["tool"].as_str().context("no tool")?.parse()?;
        let count = row["steps"].as_u64().context("no count")? as usize;
        let new = std::mem::replace(&mut seen[partition], count)..count;
        times.extend(new.map(|nth| timed(dues[nth * PARTS as usize + partition])));
        if times.len() == dues.len() {
            break;
        }
    }
    ensure!(times.len() == dues.len(), "some probes never showed");
    Ok(times)
}

fn request(server: &Server, path: &str, body: &str, schedule: Schedule) -> Result<Vec<Timed>> {
    let post = |due| {
        wait_until(due);
        server.post(path, body).map(|_| timed(due))
    };
    schedule.times(REQUEST_EVERY).map(post).collect()
}
