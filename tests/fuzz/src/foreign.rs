//! OTLP requests, and records under a mapping.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use rrsi_config::{Config, HARNESS_FILE};
use rrsi_formats::batches::{self, Rules};
use rrsi_formats::traces::TraceTable;
use rrsi_model::intake::{Chunk, Framing, Message};
use rrsi_model::time::Time;
use rrsi_model::trace::Spans;

use crate::lines::{Lines, Pace};
use crate::records::{CLASSIFIER, check};

const HARNESS: &str = "
otlp: {tenant_attribute: t}
mappings:
  - fields:
      {session_id: [a.b, s], timestamp: {path: t, unit: us}, model: model.0.m, eval_score: {path: e, range: [5, 1]}, tool_call.name: 'n',
       tool_call.duration_ms: {path: t, since: u}, tool_call.is_error: {path: x, when: [1]}, agent: {value: a}}";

static CONFIG: LazyLock<Arc<Config>> =
    LazyLock::new(|| Config::parse(&[(HARNESS_FILE.into(), HARNESS.into())].into()).unwrap().into());

/// As a request, as a Kafka message and as a file. All work must come out, also after being stored.
pub fn foreign(input: &[u8]) {
    let rules = Rules { classifier: &CLASSIFIER, settings: &CONFIG.harness, expired_before: Time::MIN };
    let message = Framing::Messages(vec![Message { end: input.len(), offset: 0, time: None }]);
    let mut lines = Lines::new(input, Pace::FullChunks);
    let pieces = std::iter::from_fn(|| lines.next_piece().ok()?).map(|piece| (piece.bytes, piece.framing));
    for (bytes, framing) in [(input.to_vec(), Framing::Request), (input.to_vec(), message)].into_iter().chain(pieces) {
        let (batch, spans) = batches::decode(&Chunk::new(0, "fuzz".into(), bytes, framing, None), rules);
        check(&batch);
        drop(rrsi_formats::mapping::advice(&batch.tally));
        let mut table = TraceTable::restore(Arc::clone(&CONFIG), 1, Spans::default());
        table.add([serde_json::from_str(&serde_json::to_string(&spans).unwrap()).unwrap()], Duration::ZERO);
        table.release_all(Duration::ZERO);
        let (settled, _) = table.take();
        let counted = if settled.is_empty() { 0 } else { check(&batches::of_spans(&settled, rules)) };
        assert!(counted as u64 == batch.tally.spans && !table.is_waiting());
    }
}
