//! Writes history and commits it.
//!
//! A commit covers a fixed run of ticks. Each worker writes its share into a draft and seals it
//! when the last of those ticks is complete. The first worker then commits all the drafts with
//! the source positions that they cover, so each record counts once whenever the run ends.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use foldhash::HashMap;
use rrsi_model::Label;
use rrsi_model::history::{Commit, Draft, History, HistoryResult, Progress};
use rrsi_model::pane::calls::{self, CallKey, Calls};
use rrsi_model::pane::ledger::{Bill, LedgerKey};
use rrsi_model::pane::scores::{ScoreKey, Scores};
use rrsi_model::pane::{PaneSums, Panes, regroup};
use rrsi_model::session::Session;
use rrsi_model::time::Time;
use timely::dataflow::channels::pact::Exchange;

use crate::background::in_background;
use crate::by_tick::by_tick;
use crate::gather::{Gatherer, gather, last_of_run};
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
pub struct Share<D> {
    draft: D,
    progress: Progress,
    calls: PaneSums<CallKey, Calls>,
    ledger: PaneSums<LedgerKey, Bill>,
    scores: PaneSums<ScoreKey, Scores>,
    sessions: HashMap<Label, Session>,
}

impl<D: Draft> Share<D> {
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
        let calls = regroup(self.calls.into_panes().iter(), |start| calls::pane_start(start, clock));
        let panes = Panes { calls, ledger: self.ledger.into_panes(), scores: self.scores.into_panes() };
        let sessions: Vec<_> = self.sessions.into_iter().collect();
        Ok((self.draft.seal(&panes, &sessions)?, self.progress))
    }
}

/// A share comes out when the last tick of its commit is complete.
pub fn write_drafts<'scope, H: History>(
    entries: Flow<'scope, Entry>,
    run: &Arc<RunState<H>>,
) -> Flow<'scope, Share<H::Draft>> {
    gather("WriteDrafts", entries, Drafter(Arc::clone(run)))
}

struct Drafter<H>(Arc<RunState<H>>);

impl<H: History> Gatherer<Entry> for Drafter<H> {
    type Partial = Share<H::Draft>;
    type Output = Share<H::Draft>;

    fn due(&self, tick: Tick, _: &Entry) -> Tick {
        last_of_run(tick, self.0.ticks_per_commit)
    }

    fn begin(&self, due: Tick) -> Self::Partial {
        let (progress, calls, ledger, scores, sessions) = Default::default();
        Share { draft: self.0.history.draft(self.0.commit_of(due)), progress, calls, ledger, scores, sessions }
    }

    fn add(&mut self, share: &mut Self::Partial, entry: Entry) {
        self.0.or_fail(share.add(&entry));
    }

    fn finish(&mut self, share: Self::Partial) -> Option<Self::Output> {
        Some(share)
    }
}

pub fn commit_drafts<H: History>(shares: Flow<'_, Share<H::Draft>>, run: &Arc<RunState<H>>) {
    let (sealer, run) = (Arc::clone(run), Arc::clone(run));
    let sealed = in_background("Seal", shares, move |share| sealer.or_fail(share.seal()));
    by_tick("Commit", sealed, Exchange::new(|_: &Sealed<H>| 0), move |tick, sealed| {
        let mut commit = Commit { id: run.commit_of(tick), drafts: vec![], progress: Progress::default() };
        for (draft, progress) in sealed {
            commit.drafts.push(draft);
            commit.progress.add(&progress);
        }
        // A worker records its fault before it lets a tick complete, so this cannot be too early.
        if !run.has_failed() && run.or_fail(run.history.commit(&commit)).is_some() {
            run.durable_before.store(tick + 1, Ordering::Release);
            let receipts = std::mem::take(&mut commit.progress.receipts);
            run.live.committed.lock().add(&commit.progress);
            run.intake.acknowledge(receipts);
        }
        Vec::<()>::new()
    });
}
