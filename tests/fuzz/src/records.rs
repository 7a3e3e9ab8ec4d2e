//! Records, alone and as they come from Kafka and over HTTP.

use std::io::Read;
use std::sync::LazyLock;

use rrsi_config::{Config, REGULARIZATION_FILE, TASKS_FILE};
use rrsi_formats::batches::{self, Rules};
use rrsi_formats::classify::Classifier;
use rrsi_formats::decode::{Context, DecodeError, Decoder};
use rrsi_model::batch::Batch;
use rrsi_model::intake::{Chunk, Framing, Offset};
use rrsi_model::record::Arrival;
use rrsi_model::session::summarize;
use rrsi_model::time::Time;
use rrsi_operators::fold::Fold;
use rrsi_support::encoding::decoded;
use serde::de::IgnoredAny;

use crate::partition::{Partition, Watermarks};
use crate::posted;

const NOW: Time = Time::from_seconds(1_790_000_100);
const MAX_BODY_BYTES: usize = 64 << 10;

pub static CLASSIFIER: LazyLock<Classifier> = LazyLock::new(|| Classifier::new(&CONFIG, &[]));
static CONFIG: LazyLock<Config> = LazyLock::new(|| {
    let files = [
        (TASKS_FILE, "agents: {a: {tools: {t: {parameters: {timeout_ms: {type: integer, default: 50}}}}}}"),
        (REGULARIZATION_FILE, "boundary: {rules: [{name: r, match: [buy now], unless: [not], reply: no way}]}"),
    ];
    Config::parse(&files.map(|(name, text)| (name.into(), text.into())).into()).unwrap()
});

/// Takes it as far as panes and sessions, and returns how many records it held.
pub fn count(chunk: Chunk, classifier: &Classifier) -> usize {
    let rules = Rules { classifier, settings: &CONFIG.harness, expired_before: Time::MIN };
    check(&batches::decode(&Chunk { arrived: NOW, ..chunk }, rules).0)
}

pub fn check(batch: &Batch) -> usize {
    let mut fold = Fold::default();
    fold.add(batch, NOW);
    let billed: i64 =
        fold.into_panes().ledger.iter().flat_map(|pane| pane.value.entries()).map(|(_, usage)| usage.steps).sum();
    assert_eq!(billed as usize, batch.steps().count());
    for (_, session) in summarize(std::slice::from_ref(batch), &CONFIG.prices) {
        drop((session.pane(), session.state.trail.attempts(None)));
    }
    (batch.tally.accepted + batch.tally.rejected) as usize
}

fn is_record(bytes: &[u8]) -> bool {
    !bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes).trim_ascii().is_empty()
}

/// A request holds any number of records, so the target `foreign` counts those.
fn may_be_otlp(bytes: &[u8]) -> bool {
    matches!(bytes, [..=3, ..]) || memchr::memmem::find(bytes, b"\"resource").is_some()
}

pub fn decoder(input: &[u8]) {
    if may_be_otlp(input) {
        return;
    }
    let context = Context { arrived: NOW, kafka_time: None, arrival: Arrival(0) };
    let is_json = |json: &[u8]| serde_json::from_slice::<IgnoredAny>(json).is_ok();
    let (mut fresh, mut practised) = (Decoder::default(), Decoder::default());
    drop(practised.decode(input, context));
    let outcome = fresh.decode(input, context);
    assert_eq!(outcome, practised.decode(input, context));
    match outcome {
        Ok(record) => assert!(is_json(input) && record.text.extra.is_none_or(|extra| is_json(extra.as_bytes()))),
        Err(DecodeError::Syntax { .. } | DecodeError::Several(_)) => assert!(!is_json(input)),
        Err(_) => {}
    }
    let line = input.split(|byte| *byte == b'\n').next().unwrap_or_default();
    let chunk = Chunk::new(0, "fuzz".into(), line.to_vec(), Framing::Lines { first: 1, count: 1 }, None);
    assert_eq!(count(chunk, &CLASSIFIER), usize::from(is_record(line)));
}

/// A line is a message. Its first byte says how many offsets are skipped, what its time is, and
/// whether a commit or a crash comes after it.
pub fn kafka(input: &[u8]) {
    const TIMES: [Option<i64>; 4] = [None, Some(1_790_000_000_000), Some(-1), Some(i64::MAX)];
    if may_be_otlp(input) {
        return;
    }
    let (mut log, mut end) = (Vec::new(), 0);
    for (plan, payload) in input.split(|byte| *byte == b'\n').filter_map(<[u8]>::split_first) {
        end += 1 + i64::from(plan & 3);
        log.push((end - 1, TIMES[usize::from(plan >> 2 & 3)], payload, plan >> 4 & 3));
    }
    let (mut stored, mut counted, mut crashed_at) = (None::<Offset>, 0, -1);
    'run: loop {
        let mut partition =
            Partition::new("key".into(), "fuzz".into(), stored, Watermarks { end, ..Watermarks::default() });
        assert_eq!(partition.gap(), None);
        let mut commit = |partition: &mut Partition| {
            if let Some(chunk) = partition.take_chunk(0) {
                stored = chunk.resume.as_ref().map(|position| position.offset);
                counted += count(chunk, &CLASSIFIER);
            }
        };
        let first_offset = partition.first_offset;
        for &(offset, time, payload, next) in log.iter().filter(|(offset, ..)| *offset >= first_offset) {
            assert!(partition.add(offset, time, payload));
            if next == 1 || partition.is_full() {
                commit(&mut partition);
            } else if next == 2 && offset > crashed_at {
                crashed_at = offset;
                continue 'run;
            }
        }
        assert!(partition.is_done);
        commit(&mut partition);
        break;
    }
    assert_eq!(counted, log.iter().filter(|(_, _, payload, _)| is_record(payload)).count());
}

/// As it is, and as gzip if it is that.
pub fn http(input: &[u8]) {
    let inflated = posted::gunzip(input, MAX_BODY_BYTES).ok().flatten();
    for body in [input].into_iter().chain(inflated.as_deref()) {
        let mut text = Vec::new();
        decoded(body).read_to_end(&mut text).unwrap();
        if may_be_otlp(&text) {
            continue;
        }
        let counted: usize = posted::chunks(body, 0).map(|chunk| count(chunk.unwrap(), &CLASSIFIER)).sum();
        assert_eq!(counted, text.split(|byte| *byte == b'\n').filter(|line| is_record(line)).count());
    }
}
