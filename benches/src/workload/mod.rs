//! The steps that the benchmarks read, as files or as a topic.

mod fleet;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rrsi_model::time::Time;

use crate::broker::Broker;

pub use self::fleet::{Fleet, Tenants};

/// Flink cannot split one JSON file among its readers, so a log is as many files as a topic has partitions.
pub const PARTS: u64 = 4;
/// 2026-08-01.
const START_MICROS: i64 = 1_785_542_400_000_000;
const HOUR_MICROS: f64 = 3.6e9;
/// Halfway through a backfill, its partitions have reached days 21, 18, 12 and 7.
const BACKFILL_PACES: [f64; PARTS as usize] = [0.5, 0.75, 1.33, 2.0];

#[derive(Clone, Copy)]
pub struct Workload {
    pub steps: u64,
    pub tenants: Tenants,
    /// Thirty days, in place of one hour.
    pub is_backfill: bool,
    /// By default, it starts on a fixed day.
    pub ends_at: Option<Time>,
}

/// Runs `work` for each part at once.
fn each_part(work: impl Fn(u64) -> Result<()> + Sync) -> Result<()> {
    std::thread::scope(|scope| {
        let work = &work;
        let parts = 0..PARTS;
        let threads = Vec::from_iter(parts.map(|part| scope.spawn(move || work(part))));
        threads.into_iter().try_for_each(|thread| thread.join().expect("it does not panic"))
    })
}

/// Or the write-back would compete with the first run.
fn sync() -> Result<()> {
    ensure!(Command::new("sync").status()?.success(), "sync failed");
    Ok(())
}

impl Workload {
    pub fn of(steps: u64) -> Self {
        Self { steps, tenants: Tenants::Few, is_backfill: false, ends_at: None }
    }

    /// `time` turns the share of the part that has been written into the share of the whole time that has passed.
    fn part(self, part: u64, time: impl Fn(f64) -> f64) -> impl Iterator<Item = String> {
        let mut fleet = Fleet::new(part, self.tenants);
        let count = (self.steps + part) / PARTS;
        let span = HOUR_MICROS * if self.is_backfill { 30.0 * 24.0 } else { 1.0 };
        let start = self.ends_at.map_or(START_MICROS, |end| end.0 - span as i64);
        (0..count).map(move |number| fleet.step(start + (span * time(number as f64 / count as f64)) as i64))
    }

    fn write_parts(self, parts: std::ops::Range<u64>, path: &Path) -> Result<()> {
        let mut log = BufWriter::with_capacity(1 << 20, File::create(path)?);
        for line in parts.flat_map(|part| self.part(part, move |share| (part as f64 + share) / PARTS as f64)) {
            writeln!(log, "{line}")?;
        }
        Ok(log.into_inner()?.sync_all()?)
    }

    pub fn write_file(self, path: &Path) -> Result<()> {
        self.write_parts(0..PARTS, path)
    }

    /// The files follow one another in time. Returns the folder as a source.
    pub fn write_folder(self, folder: &Path) -> Result<String> {
        std::fs::create_dir(folder)?;
        each_part(|part| self.write_parts(part..part + 1, &folder.join(format!("{part}.jsonl"))))?;
        Ok(folder.display().to_string())
    }

    /// Uncompressed. Every partition spans the whole time. Returns the topic as a source.
    pub fn fill_topic(self, broker: &Broker, topic: &str) -> Result<String> {
        let pace = |part: u64| if self.is_backfill { BACKFILL_PACES[part as usize] } else { 1.0 };
        fill(broker, topic, |part| {
            self.part(part, move |share| share.powf(pace(part))).map(move |line| (part as i32, line))
        })
    }

    /// As a producer with no key deals them: the steps of each session go to all partitions.
    pub fn scatter(self, broker: &Broker, topic: &str) -> Result<String> {
        fill(broker, topic, |part| (0..PARTS as i32).cycle().zip(self.part(part, |share| share)))
    }
}

/// Set for speed, where the tests set it to start quickly.
pub const BROKER_JAVA: &str = "-Xms1g -Xmx1g -XX:+UseParallelGC";

pub fn start_broker() -> Broker {
    Broker::start_with(BROKER_JAVA, &std::env::temp_dir())
}

/// It reports no delivery but a failed one, which the count of accepted steps then shows.
pub fn producer(broker: &Broker, batch_messages: usize) -> Result<BaseProducer> {
    let settings =
        [("linger.ms", "50"), ("delivery.report.only.error", "true"), ("queue.buffering.max.messages", "500000")];
    Ok(broker
        .client(&settings)
        .set("enable.idempotence", "true")
        .set("batch.num.messages", batch_messages.to_string())
        .create()?)
}

fn fill<M: Iterator<Item = (i32, String)>>(
    broker: &Broker,
    topic: &str,
    messages: impl Fn(u64) -> M + Sync,
) -> Result<String> {
    let source = broker.create_topic(topic, PARTS as i32);
    each_part(|part| {
        let producer = producer(broker, 1000)?;
        for (number, (partition, line)) in messages(part).enumerate() {
            producer
                .send(BaseRecord::<(), _>::to(topic).partition(partition).payload(&line))
                .map_err(|(error, _)| error)?;
            while number % 1000 == 0 && producer.in_flight_count() > 20_000 {
                std::thread::sleep(Duration::from_millis(2));
                producer.poll(Duration::ZERO);
            }
        }
        Ok(producer.flush(Duration::from_mins(2))?)
    })?;
    sync().map(|()| source)
}
