//! Steps at a steady rate, with resends, late steps and junk among them, and what they add up to.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext};
use rrsi_model::time::Time;
use serde_json::json;

pub const TOPIC: &str = "soak";
const TIMEOUT: Duration = Duration::from_mins(2);

#[derive(Default)]
pub struct Sent {
    pub steps: u64,
    pub resends: u64,
    pub junk: u64,
    pub nanos: BTreeMap<String, u64>,
}

#[derive(Default)]
struct Deliveries(AtomicU64);

impl ClientContext for Deliveries {}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = ();

    fn delivery(&self, outcome: &DeliveryResult<'_>, (): ()) {
        self.0.fetch_add(outcome.is_ok().into(), Ordering::Relaxed);
    }
}

/// The client must be idempotent, so that the broker has each message once however often it dies.
pub fn produce(client: &ClientConfig, rate: u64, length: Duration, seed: u64) -> Result<Sent> {
    let mut client = client.clone();
    let producer: ThreadedProducer<_> =
        client.set("queue.buffering.max.messages", "0").create_with_context(Deliveries::default())?;
    let began = Instant::now();
    let random = &mut StdRng::seed_from_u64(seed);
    let mut sent = Sent::default();
    let mut earlier = Vec::new();
    for number in 0..rate * length.as_secs() {
        if number % 100 == 0 {
            std::thread::sleep(Duration::from_secs_f64(number as f64 / rate as f64).saturating_sub(began.elapsed()));
        }
        let draw = random.random_range(0..10_000);
        let message = if draw < 50 {
            sent.junk += 1;
            format!("{{\"junk\": {number}}}")
        } else if draw < 250 && !earlier.is_empty() {
            sent.resends += 1;
            // One in two hundred is of any age, and has left rrsi's memory.
            let among: &[String] = if draw == 50 { &earlier } else { &earlier[earlier.len().saturating_sub(200)..] };
            among.choose(random).cloned().unwrap_or_default()
        } else {
            step(number, &mut sent, random)
        };
        producer.send(BaseRecord::<(), _>::to(TOPIC).payload(&message)).map_err(|(error, _)| error)?;
        earlier.extend((draw >= 9900).then_some(message));
    }
    producer.flush(TIMEOUT)?;
    let delivered = producer.context().0.load(Ordering::Relaxed);
    ensure!(delivered == sent.steps + sent.resends + sent.junk, "the broker took only {delivered} messages");
    Ok(sent)
}

fn step(number: u64, sent: &mut Sent, random: &mut StdRng) -> String {
    let tenant = format!("tenant-{}", random.random_range(0..20));
    let nanos = random.random_range(0..5_000_000);
    let lateness = Duration::from_secs(if random.random_bool(0.01) { random.random_range(0..60) } else { 0 });
    let (output, duration_ms) =
        if random.random_bool(0.03) { ("Error: timed out", 5000) } else { ("[1]", random.random_range(1..3000)) };
    let step = json!({
        "session_id": format!("s{}", number / 10), "step_id": number % 10, "timestamp": (Time::now() - lateness).0,
        "agent": format!("a{}", number / 10 % 3), "tenant": tenant, "cost_usd": format!("{nanos}e-9"),
        "eval_score": (number % 10 == 9).then(|| random.random_range(0.7..1.0)),
        "tool_call": {"name": format!("t{}", number % 5), "input": format!("{:x}", random.random::<u128>()), "output": output, "duration_ms": duration_ms},
    });
    sent.steps += 1;
    *sent.nanos.entry(tenant).or_default() += nanos;
    step.to_string()
}
