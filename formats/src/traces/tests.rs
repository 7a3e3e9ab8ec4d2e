use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rrsi_config::{Config, HARNESS_FILE, TASKS_FILE};
use rrsi_model::record::{Arrival, Fingerprint, TimeSource, Tokens};
use rrsi_model::time::Time;
use rrsi_model::trace::*;

use super::TraceTable;

/// A span's id, parent, role, input tokens, and the session and agent that it names.
type Sketch = (u64, u64, Role, u32, Option<(&'static str, &'static str)>);

/// An agent whose model call is traced twice, and whose tool asks a second agent. 111 tokens were used.
const RUN: [Sketch; 10] = [
    (4, 10, Role::Model, 100, None),
    (10, 3, Role::Other, 0, None),
    (3, 2, Role::Model, 100, None),
    (8, 7, Role::Model, 10, None),
    (7, 6, Role::Agent, 10, Some(("inner", "helper"))),
    (6, 5, Role::Tool, 0, None),
    (9, 5, Role::Model, 1, None),
    (5, 2, Role::Other, 0, None),
    (2, 1, Role::Agent, 111, Some(("chat", "main"))),
    (1, 0, Role::Other, 0, None),
];

fn spans(trace: u128, (id, parent, role, tokens, names): Sketch) -> Spans {
    let (trace, span, parent, ts) = (TraceId(trace), SpanId(id), SpanId(parent), Time(100));
    let labels = names.map(|(session, agent)| {
        Arc::new(Labels { session: Some(session.into()), agent: Some(agent.into()), ..Labels::default() })
    });
    let work = Work {
        trace,
        span,
        parent,
        role,
        labels: labels.clone(),
        resource: None,
        service: Some("service".into()),
        origin: 0,
        arrival: Arrival(0),
        fingerprint: Fingerprint(trace.0 << 64 | u128::from(id)),
        ts,
        ts_source: TimeSource::Record,
        stated_ts: ts,
        usage: SpanUsage { tokens: Tokens { input: Some(tokens), ..Tokens::default() }, reported_nanos: None },
        content: Content { step_id: Some(id as i64), ..Content::default() },
    };
    let node = Node { id: span, parent, role, ended: ts, has_usage: tokens > 0, is_billed: false, labels, error: None };
    Spans { nodes: vec![(trace, node)], work: Vec::from_iter((role != Role::Other).then(|| Arc::new(work))) }
}

/// A table, with what a store would keep of it and of its records.
struct Bench {
    config: Arc<Config>,
    table: TraceTable,
    nodes: Vec<(TraceId, Node)>,
    waiting: BTreeMap<Fingerprint, Arc<Work>>,
    /// Whether it is a step, its session and agent, and its tokens.
    records: BTreeMap<Fingerprint, (bool, String, u32)>,
}

impl Bench {
    fn new(file: &str, text: &str) -> Self {
        let config = Arc::new(Config::parse(&[(file.into(), text.into())].into()).unwrap());
        let (table, (nodes, waiting, records)) =
            (TraceTable::restore(Arc::clone(&config), 1, Spans::default()), Default::default());
        Self { config, table, nodes, waiting, records }
    }

    fn send(&mut self, second: u64, parts: impl IntoIterator<Item = Spans>) {
        self.table.add(parts, Duration::from_secs(second));
        self.table.release_overdue(Duration::from_secs(second));
        let (settled, changes) = self.table.take();
        for record in settled.iter().map(Settled::record) {
            let names = format!("{}/{}", record.text.session_id.trim_start_matches('0'), record.text.agent);
            self.records.entry(record.facts.fingerprint).or_insert((
                record.facts.is_step(),
                names,
                record.facts.tokens.input.unwrap_or(0),
            ));
        }
        self.nodes.extend(changes.nodes);
        changes.released.iter().for_each(|fingerprint| drop(self.waiting.remove(fingerprint)));
        self.waiting.extend(changes.held);
    }

    fn restart(&mut self) {
        let stored =
            serde_json::to_string(&Spans { nodes: self.nodes.clone(), work: self.waiting.values().cloned().collect() });
        self.table = TraceTable::restore(Arc::clone(&self.config), 1, serde_json::from_str(&stored.unwrap()).unwrap());
    }

    fn names(&self) -> Vec<&str> {
        self.records.values().filter(|(is_step, ..)| *is_step).map(|(_, names, _)| names.as_str()).collect()
    }

    fn tokens(&self) -> u32 {
        self.records.values().map(|(.., tokens)| tokens).sum()
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_order_with_resends_and_restarts_gives_the_same_steps(
        order in Just(RUN.to_vec()).prop_shuffle(),
        between in prop::collection::vec((0..12usize, any::<bool>()), RUN.len()),
        is_all_labelled in any::<bool>(),
        late in prop::sample::subsequence(RUN.to_vec(), 0..=RUN.len()).prop_shuffle(),
    ) {
        let mut bench = Bench::new(HARNESS_FILE, "");
        let spans = |trace, (id, parent, role, tokens, names): Sketch| {
            let own = if id == 8 { ("inner", "helper") } else { ("chat", "main") };
            spans(trace, (id, parent, role, tokens, names.or(is_all_labelled.then_some(own))))
        };
        for (sketch, (resent, restarts)) in order.into_iter().zip(between) {
            bench.send(1, [sketch].iter().chain(RUN.get(resent)).map(|sketch| spans(1, *sketch)));
            if restarts {
                bench.restart();
            }
        }
        // Long after the trace has been forgotten.
        prop_assert!(bench.waiting.is_empty() && !bench.table.is_waiting());
        bench.nodes.clear();
        bench.restart();
        late.into_iter().for_each(|sketch| bench.send(2, [spans(1, sketch)]));
        bench.send(99, []);
        prop_assert_eq!(bench.tokens(), 111);
        prop_assert_eq!(bench.names(), ["chat/main", "chat/main", "chat/main", "inner/helper", "inner/helper", "chat/main"]);
    }
}

#[test]
fn a_span_goes_with_what_is_known_and_its_late_parent_is_not_billed_again() {
    let mut bench = Bench::new(HARNESS_FILE, "");
    bench.send(0, [spans(1, (3, 2, Role::Model, 5, None))]);
    bench.send(29, [spans(1, (4, 2, Role::Tool, 0, None))]);
    assert_eq!(bench.names(), [""; 0]);
    bench.send(30, []);
    bench.restart();
    bench.send(31, [spans(1, (2, 0, Role::Agent, 5, Some(("chat", "main"))))]);
    assert_eq!((bench.names(), bench.tokens()), (vec!["chat/main", "1/service", "chat/main"], 5));
}

#[test]
fn an_agent_is_billed_only_if_nothing_within_it_is() {
    let agent = (1, 0, Role::Agent, 5, Some(("chat", "main")));
    let mut alone = Bench::new(HARNESS_FILE, "");
    alone.send(0, [spans(1, agent)]);
    assert_eq!(alone.tokens(), 0);
    alone.send(30, []);
    assert_eq!(alone.tokens(), 5);
    alone.send(31, [spans(1, (2, 1, Role::Model, 5, None))]);
    assert_eq!((alone.names().len(), alone.tokens()), (2, 5));

    let mut unlinked = Bench::new(HARNESS_FILE, "");
    unlinked.send(0, [spans(1, (3, 2, Role::Model, 5, None)), spans(1, agent)]);
    unlinked.send(30, []);
    assert_eq!((unlinked.names(), unlinked.tokens()), (vec!["chat/main"; 2], 5));
}

#[test]
fn a_span_with_all_its_labels_waits_only_for_the_version_of_a_declared_agent() {
    let mut bench = Bench::new(TASKS_FILE, "agents: {main: {}}");
    bench.send(
        0,
        ["main", "other"]
            .into_iter()
            .zip(1..)
            .map(|(agent, trace)| spans(trace, (2, 1, Role::Tool, 0, Some(("s", agent))))),
    );
    assert_eq!(bench.names(), ["s/other"]);
}

#[test]
fn full_memory_and_looping_ids_lose_nothing() {
    for limit in ["spans: 20", "waiting_spans_mib: 0"] {
        let mut bench = Bench::new(HARNESS_FILE, &format!("memory: {{{limit}}}"));
        for trace in 1..=50 {
            bench.send(0, [spans(trace, (1, 2, Role::Model, 1, None)), spans(trace, (2, 1, Role::Tool, 0, None))]);
        }
        assert!(bench.waiting.len() <= 20 && bench.waiting.len() + bench.records.len() == 100, "{limit}");
        bench.send(30, []);
        assert_eq!((bench.names().len(), bench.tokens(), bench.waiting.len()), (100, 50, 0));
    }
}
