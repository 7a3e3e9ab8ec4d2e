//! Writes history and commits it.
//!
//! A commit covers a fixed run of ticks. Each worker writes its share into a draft and seals it
//! when the last of those ticks is complete. The first worker then commits all the drafts with
//! the source positions that they cover, so each record counts once whenever the run ends.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use rrsi_model::Label;
use rrsi_model::history::{Commit, Draft, History, HistoryResult, Progress, Sealed};
use rrsi_model::pane::arms::{ArmKey, ArmSums};
use rrsi_model::pane::calls::{CallKey, Calls, pane_start};
use rrsi_model::pane::ledger::{Bill, LedgerKey};
use rrsi_model::pane::load::{Load, LoadKey};
use rrsi_model::pane::scores::{ScoreKey, Scores};
use rrsi_model::pane::{PaneSums, Panes, regroup};
use rrsi_model::session::Session;
use rrsi_model::time::Time;
use rrsi_model::trace;
use timely::dataflow::channels::pact::Exchange;

use crate::background::in_background;
use crate::by_tick::by_tick;
use crate::gather::{Gatherer, gather, last_of_run};
use crate::resends::Accepted;
use crate::run_state::RunState;
use crate::session_table::Summary;
use crate::{Flow, Tick};

#[derive(Clone)]
pub enum Entry {
    Records(Accepted),
    Panes(Arc<Panes>),
    Sessions(Rc<Vec<Summary>>),
    Traces(trace::Changes),
}

/// One worker's share of one commit.
pub struct Share<D> {
    draft: D,
    progress: Progress,
    /// The newest panes of steps are not summed yet. In a backlog they are the only ones, and with
    /// many tenants there is nearly one for each step.
    newest: Arc<Panes>,
    calls: PaneSums<CallKey, Calls>,
    ledger: PaneSums<LedgerKey, Bill>,
    scores: PaneSums<ScoreKey, Scores>,
    load: PaneSums<LoadKey, Load>,
    arms: PaneSums<ArmKey, ArmSums>,
    sessions: HashMap<Label, Arc<Session>>,
    traces: trace::Changes,
}

impl<D: Draft> Share<D> {
    fn add(&mut self, entry: Entry) -> HistoryResult<()> {
        match entry {
            Entry::Records(batches) => {
                for batch in batches.iter() {
                    self.progress.add(&Progress::of(batch));
                    self.draft.write(batch)?;
                }
            }
            Entry::Panes(panes) => {
                panes.scores.iter().for_each(|pane| self.scores.add(pane));
                panes.load.iter().for_each(|pane| self.load.add(pane));
                panes.arms.iter().for_each(|pane| self.arms.add(pane));
                if !panes.ledger.is_empty() {
                    let earlier = std::mem::replace(&mut self.newest, panes);
                    earlier.calls.iter().for_each(|pane| self.calls.add(pane));
                    earlier.ledger.iter().for_each(|pane| self.ledger.add(pane));
                }
            }
            // A later summary includes every earlier one.
            Entry::Sessions(sessions) => self.sessions.extend(sessions.iter().cloned()),
            Entry::Traces(changes) => self.traces.add(changes),
        }
        Ok(())
    }

    fn seal(mut self) -> HistoryResult<(D::Sealed, Progress)> {
        let clock = self.progress.total().newest_step().unwrap_or_default().min(Time::now());
        let Panes { calls, mut ledger, .. } = Arc::unwrap_or_clone(self.newest);
        let mut calls = regroup(self.calls.into_panes().iter().chain(&calls), |start| pane_start(start, clock));
        calls.sort_unstable_by_key(|pane| pane.start);
        if !self.ledger.is_empty() {
            ledger.into_iter().for_each(|pane| self.ledger.absorb(pane));
            ledger = self.ledger.into_panes();
        }
        let panes = Panes {
            calls,
            ledger,
            scores: self.scores.into_panes(),
            load: self.load.into_panes(),
            arms: self.arms.into_panes(),
        };
        Ok((self.draft.seal(&panes, &Vec::from_iter(self.sessions), &self.traces)?, self.progress))
    }
}

/// A share comes out when the last tick of its commit is complete.
pub fn write_drafts<'scope, H: History>(
    entries: Flow<'scope, Entry>,
    run: &Arc<RunState<H>>,
) -> Flow<'scope, Share<H::Draft>> {
    gather("WriteDrafts", entries, Drafter(Arc::clone(run)))
}

struct Drafter<H: History>(Arc<RunState<H>>);

impl<H: History> Gatherer<Entry> for Drafter<H> {
    type Partial = Share<H::Draft>;
    type Output = Share<H::Draft>;

    fn due(&self, tick: Tick, _: &Entry) -> Tick {
        last_of_run(tick, self.0.ticks_per_commit)
    }

    fn begin(&self, due: Tick) -> Self::Partial {
        let (progress, newest, calls, ledger, scores, load, arms, sessions, traces) = Default::default();
        Share {
            draft: self.0.access.history.draft(self.0.commit_of(due)),
            progress,
            newest,
            calls,
            ledger,
            scores,
            load,
            arms,
            sessions,
            traces,
        }
    }

    fn add(&mut self, share: &mut Self::Partial, entry: Entry) {
        self.0.or_fail(share.add(entry));
    }

    fn finish(&mut self, share: Self::Partial) -> Option<Self::Output> {
        Some(share)
    }
}

pub fn commit_drafts<H: History>(shares: Flow<'_, Share<H::Draft>>, run: &Arc<RunState<H>>) {
    let (sealer, numberer, run) = (Arc::clone(run), Arc::clone(run), Arc::clone(run));
    let sealed = in_background("Seal", shares, move |share| sealer.or_fail(share.seal()));
    let commits = by_tick("JoinDrafts", sealed, Exchange::new(|_: &(Sealed<H>, Progress)| 0), move |tick, sealed| {
        let mut commit = Commit { id: numberer.commit_of(tick), drafts: vec![], progress: Progress::default() };
        for (draft, progress) in sealed {
            commit.drafts.push(draft);
            commit.progress.add(&progress);
        }
        vec![commit]
    });
    in_background("Commit", commits, move |mut commit| {
        let committer = run.access.committer.as_ref().expect("the first worker is in the first process");
        // A worker cuts the network before it lets a tick complete in error, so this cannot be too early.
        if !run.has_failed() && run.or_fail(committer.commit(&commit)).is_some() {
            let receipts = std::mem::take(&mut commit.progress.receipts);
            run.live.committed.lock().add(&commit.progress);
            run.intake.acknowledge(receipts);
        }
        None::<()>
    });
}
