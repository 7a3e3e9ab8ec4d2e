//! Writes history and commits it.
//!
//! A commit covers a fixed run of ticks. Each worker writes its share into a draft and seals it
//! when the last of those ticks is complete. The first worker then commits all the drafts with
//! the source positions that they cover, so each record counts once whenever the run ends.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use foldhash::HashMap;
use rrsi_model::Label;
use rrsi_model::history::{Commit, Draft, History, HistoryResult, Progress};
use rrsi_model::pane::calls::{self, CallKey, Calls};
use rrsi_model::pane::ledger::{Bill, LedgerKey};
use rrsi_model::pane::scores::{ScoreKey, Scores};
use rrsi_model::pane::{Pane, PaneSums, Panes};
use rrsi_model::session::Session;
use rrsi_model::time::Time;
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::{Capability, Operator};

use crate::by_tick::by_tick;
use crate::resends::Accepted;
use crate::run_state::RunState;
use crate::session_table::SessionChanges;
use crate::{Flow, Tick};

#[derive(Clone)]
pub enum Entry {
    Records(Accepted),
    Panes(Rc<Panes>),
    Sessions(Rc<SessionChanges>),
}

type Sealed<H> = (<<H as History>::Draft as Draft>::Sealed, Progress);

/// One worker's share of one commit.
struct Share<D> {
    /// For the last tick of the commit.
    capability: Capability<Tick>,
    draft: D,
    progress: Progress,
    calls: PaneSums<CallKey, Calls>,
    ledger: PaneSums<LedgerKey, Bill>,
    scores: PaneSums<ScoreKey, Scores>,
    sessions: HashMap<Label, Session>,
}

impl<D: Draft> Share<D> {
    fn new(capability: Capability<Tick>, draft: D) -> Self {
        let (progress, calls, ledger, scores, sessions) = Default::default();
        Self { capability, draft, progress, calls, ledger, scores, sessions }
    }

    fn add(&mut self, entry: &Entry) -> HistoryResult<()> {
        match entry {
            Entry::Records(batches) => {
                for batch in batches.iter() {
                    self.progress.add(&Progress::of(batch));
                    self.draft.write(batch)?;
                }
            }
            Entry::Panes(panes) => {
                panes.calls.iter().for_each(|pane| self.calls.add(pane));
                panes.ledger.iter().for_each(|pane| self.ledger.add(pane));
            }
            Entry::Sessions(changes) => {
                changes.scores.iter().for_each(|pane| self.scores.add(pane));
                for (id, session) in &changes.sessions {
                    self.sessions.entry(id.clone()).or_default().merge(session);
                }
            }
        }
        Ok(())
    }

    fn seal(self) -> HistoryResult<(D::Sealed, Progress)> {
        let clock = self.progress.total().newest_step().unwrap_or_default().min(Time::now());
        let mut coarsened = PaneSums::<CallKey, Calls>::default();
        for pane in self.calls.into_panes() {
            coarsened.add(&Pane { start: calls::pane_start(pane.start, clock), ..pane });
        }
        let panes =
            Panes { calls: coarsened.into_panes(), ledger: self.ledger.into_panes(), scores: self.scores.into_panes() };
        let sessions: Vec<_> = self.sessions.into_iter().collect();
        Ok((self.draft.seal(&panes, &sessions)?, self.progress))
    }
}

pub fn write_drafts<'scope, H: History>(
    entries: Flow<'scope, Entry>,
    run: &Arc<RunState<H>>,
) -> Flow<'scope, Sealed<H>> {
    let run = Arc::clone(run);
    entries.unary_frontier(Pipeline, "WriteDrafts", |_, _| {
        let mut shares: BTreeMap<Tick, Share<H::Draft>> = BTreeMap::new();
        move |(input, frontier), output| {
            input.for_each(|stamp, entries| {
                let commit = stamp.least().expect("every message has a tick") / run.ticks_per_commit;
                let last_tick = (commit + 1) * run.ticks_per_commit - 1;
                let share = shares
                    .entry(last_tick)
                    .or_insert_with(|| Share::new(stamp.delayed(&last_tick, 0), run.history.draft(commit as i64)));
                run.or_fail(entries.drain(..).try_for_each(|entry| share.add(&entry)));
            });
            while let Some(complete) = shares.first_entry().filter(|share| !frontier.less_equal(share.key())) {
                let share = complete.remove();
                let capability = share.capability.clone();
                output.session(&capability).give_iterator(run.or_fail(share.seal()).into_iter());
            }
        }
    })
}

pub fn commit_drafts<'scope, H: History>(sealed: Flow<'scope, Sealed<H>>, run: &Arc<RunState<H>>) -> Flow<'scope, ()> {
    let run = Arc::clone(run);
    by_tick("Commit", sealed, Exchange::new(|_: &Sealed<H>| 0), move |tick, sealed| {
        let mut commit =
            Commit { id: (tick / run.ticks_per_commit) as i64, drafts: vec![], progress: Progress::default() };
        for (draft, progress) in sealed {
            commit.drafts.push(draft);
            commit.progress.add(&progress);
        }
        // A worker records its fault before it lets a tick complete, so this cannot be too early.
        if !run.has_failed() && run.or_fail(run.history.commit(&commit)).is_some() {
            run.durable_before.store(tick + 1, Ordering::Release);
            run.live.committed.lock().add(&commit.progress);
        }
        Vec::new()
    })
}
