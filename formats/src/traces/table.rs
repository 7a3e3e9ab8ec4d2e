//! One worker's traces, within bounds on time and memory.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use rrsi_config::Config;
use rrsi_model::trace::{Changes, Settled, Spans, TraceId, Work};

use super::tree::{Awaited, Tree};

/// In the order of forgetting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    IdleSince(Duration),
    WaitingSince(Duration),
}

struct Waiting {
    since: Duration,
    awaited: Awaited,
    work: Arc<Work>,
    /// False until it has been looked at once.
    is_held: bool,
}

#[derive(Default)]
struct Trace {
    tree: Tree,
    /// Oldest first.
    waiting: Vec<Waiting>,
    /// `None` while it is being changed.
    state: Option<State>,
}

/// Its times are counted from any fixed start.
pub struct TraceTable {
    config: Arc<Config>,
    workers: usize,
    traces: HashMap<TraceId, Trace>,
    order: BTreeSet<(State, TraceId)>,
    spans: usize,
    waiting_bytes: usize,
    settled: Vec<Settled>,
    changes: Changes,
}

impl TraceTable {
    /// Stored work waits anew, since its parents could not come while nothing ran.
    pub fn restore(config: Arc<Config>, workers: usize, mut stored: Spans) -> Self {
        let waiting_bytes = Default::default();
        let changes = Default::default();
        let mut table = Self {
            config,
            workers,
            traces: Default::default(),
            order: Default::default(),
            spans: Default::default(),
            waiting_bytes,
            settled: Default::default(),
            changes,
        };
        let work = std::mem::take(&mut stored.work);
        table.add([stored], Duration::ZERO);
        table.changes.nodes.clear();
        for work in work {
            let id = work.trace;
            table.waiting_bytes += work.weight();
            table.open(id, &mut Vec::new()).waiting.push(Waiting {
                since: Duration::ZERO,
                awaited: Awaited::AnySpan,
                work,
                is_held: true,
            });
            table.close(id, Duration::ZERO);
        }
        table
    }

    pub fn add(&mut self, parts: impl IntoIterator<Item = Spans>, now: Duration) {
        let mut opened = Vec::new();
        for Spans { nodes, work } in parts {
            for (id, node) in nodes {
                let tree = &mut self.open(id, &mut opened).tree;
                let before = tree.len();
                let is_new = tree.add(&node);
                self.spans += tree.len() - before;
                self.changes.nodes.extend(is_new.then_some((id, node)));
            }
            for work in work {
                let trace = self.open(work.trace, &mut opened);
                trace.waiting.push(Waiting { since: now, awaited: Awaited::AnySpan, work, is_held: false });
            }
        }
        for id in opened {
            self.settle(id, now, None);
        }
        self.trim(now);
    }

    fn open(&mut self, id: TraceId, opened: &mut Vec<TraceId>) -> &mut Trace {
        let trace = self.traces.entry(id).or_insert_with(|| {
            opened.push(id);
            self.spans += 1;
            Trace::default()
        });
        if let Some(state) = trace.state.take() {
            self.order.remove(&(state, id));
            opened.push(id);
        }
        trace
    }

    fn close(&mut self, id: TraceId, now: Duration) {
        let trace = self.traces.get_mut(&id).expect("it is open");
        let state = trace.waiting.first().map_or(State::IdleSince(now), |oldest| State::WaitingSince(oldest.since));
        self.order.insert((*trace.state.insert(state), id));
    }

    /// Of an open trace. Work that has waited since `due` or longer goes with what is known.
    fn settle(&mut self, id: TraceId, now: Duration, due: Option<Duration>) {
        let Trace { tree, waiting, .. } = self.traces.get_mut(&id).expect("it is open");
        waiting.retain_mut(|Waiting { since, awaited, work, is_held }| {
            let is_due = Some(*since) <= due;
            if !is_due && tree.lacks(*awaited) {
                return true;
            }
            match tree.settle(work, is_due, &self.config) {
                Err(lacking) => {
                    *awaited = lacking;
                    if !std::mem::replace(is_held, true) {
                        self.waiting_bytes += work.weight();
                        self.changes.held.insert(work.fingerprint, Arc::clone(work));
                    }
                    true
                }
                Ok(settled) => {
                    if *is_held {
                        self.waiting_bytes -= work.weight();
                        self.changes.release(work.fingerprint);
                    }
                    self.changes.nodes.extend(tree.note_billed(&settled).map(|node| (id, node.clone())));
                    self.settled.push(settled);
                    false
                }
            }
        });
        if waiting.is_empty() {
            *waiting = Vec::new();
        }
        self.close(id, now);
    }

    fn longest_waiting(&self) -> Option<(Duration, TraceId)> {
        match self.order.range((State::WaitingSince(Duration::ZERO), TraceId(0))..).next()? {
            (State::WaitingSince(since), id) => Some((*since, *id)),
            (State::IdleSince(_), _) => None,
        }
    }

    /// Releases the oldest work for as long as `is_due` says so of the time that it came.
    fn release_while(&mut self, now: Duration, is_due: impl Fn(&Self, Duration) -> bool) {
        while let Some((since, id)) = self.longest_waiting().filter(|(since, _)| is_due(self, *since)) {
            self.open(id, &mut Vec::new());
            self.settle(id, now, Some(since));
        }
    }

    pub fn release_overdue(&mut self, now: Duration) {
        let wait = Duration::from_secs(self.config.harness.otlp.wait_seconds.into());
        self.release_while(now, |_, since| since + wait <= now);
    }

    pub fn release_all(&mut self, now: Duration) {
        self.release_while(now, |_, _| true);
    }

    fn trim(&mut self, now: Duration) {
        let memory = self.config.harness.memory;
        self.release_while(now, |table, _| {
            table.waiting_bytes > ((memory.waiting_spans_mib as usize) << 20) / table.workers
        });
        while self.spans > memory.spans / self.workers
            && let Some(&(state, id)) = self.order.first()
        {
            self.open(id, &mut Vec::new());
            match state {
                State::WaitingSince(_) => self.settle(id, now, Some(Duration::MAX)),
                State::IdleSince(_) => self.spans -= self.traces.remove(&id).map_or(0, |trace| 1 + trace.tree.len()),
            }
        }
    }

    pub fn is_waiting(&self) -> bool {
        self.waiting_bytes > 0
    }

    /// What has happened since it was last asked.
    pub fn take(&mut self) -> (Vec<Settled>, Changes) {
        (std::mem::take(&mut self.settled), std::mem::take(&mut self.changes))
    }
}
