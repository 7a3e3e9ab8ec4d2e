//! Writes history and commits it.
//!
//! A commit covers a fixed run of ticks. Each worker writes its share into staged files and seals them
//! when the last of those ticks is complete. The first worker then commits all of them with
//! the source positions that they cover, so each record counts once whenever the run ends.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use rrsi_model::history::{Commit, History, HistoryResult, Progress, Sealed, StagedFiles};
use rrsi_model::pane::arms::{ArmKey, ArmSums};
use rrsi_model::pane::calls::{CallKey, Calls, pane_start};
use rrsi_model::pane::ledger::{Bill, LedgerKey};
use rrsi_model::pane::load::{Load, LoadKey};
use rrsi_model::pane::scores::{ScoreKey, Scores};
use rrsi_model::pane::{PaneSums, Panes, regroup};
use rrsi_model::session::Session;
use rrsi_model::time::Time;
use rrsi_model::{Label, trace};
use timely::dataflow::channels::pact::Exchange;

use crate::background::in_background;
use crate::by_tick::by_tick;
use crate::gather::{Gatherer, gather, last_of_run};
use crate::own_views::ViewSums;
use crate::resends::Accepted;
use crate::run_state::RunState;
use crate::session_table::SessionChanges;
use crate::{Flow, Tick};

#[derive(Clone)]
pub enum ArchiveItem {
    Records(Accepted),
    Panes(Arc<Panes>),
    Sessions(Rc<SessionChanges>),
    Traces(trace::Changes),
}

/// One worker's share of one commit.
pub struct WorkerShare<D> {
    staged: D,
    progress: Progress,
    /// The newest panes of steps are not summed yet. In a backlog they are the only ones, and with
    /// many tenants there is nearly one for each step.
    newest: Arc<Panes>,
    calls: PaneSums<CallKey, Calls>,
    ledger: PaneSums<LedgerKey, Bill>,
    scores: PaneSums<ScoreKey, Scores>,
    load: PaneSums<LoadKey, Load>,
    arms: PaneSums<ArmKey, ArmSums>,
    views: ViewSums,
    sessions: HashMap<Label, Arc<Session>>,
    traces: trace::Changes,
}

impl<D: StagedFiles> WorkerShare<D> {
    fn add(&mut self, entry: ArchiveItem) -> HistoryResult<()> {
        match entry {
            ArchiveItem::Records(batches) => {
                for batch in batches.iter() {
                    self.progress.add(&Progress::of(batch));
                    self.staged.write(batch)?;
                }
            }
            ArchiveItem::Panes(panes) => {
                panes.scores.iter().for_each(|pane| self.scores.add(pane));
                panes.load.iter().for_each(|pane| self.load.add(pane));
                panes.arms.iter().for_each(|pane| self.arms.add(pane));
                panes.views.iter().for_each(|pane| self.views.add(pane));
                self.progress.view_events.extend(panes.view_events.iter().cloned());
                if !panes.ledger.is_empty() {
                    let earlier = std::mem::replace(&mut self.newest, panes);
                    earlier.calls.iter().for_each(|pane| self.calls.add(pane));
                    earlier.ledger.iter().for_each(|pane| self.ledger.add(pane));
                }
            }
            ArchiveItem::Sessions(sessions) => {
                self.staged.take_back(&sessions.superseded);
                // A later summary includes every earlier one.
                self.sessions.extend(sessions.changed.iter().cloned());
            }
            ArchiveItem::Traces(changes) => self.traces.add(changes),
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
            views: self.views.into_panes(),
            view_events: Vec::new(),
        };
        Ok((self.staged.seal(&panes, &Vec::from_iter(self.sessions), &self.traces)?, self.progress))
    }
}

/// A share comes out when the last tick of its commit is complete.
pub fn stage_files<'scope, H: History>(
    entries: Flow<'scope, ArchiveItem>,
    run: &Arc<RunState<H>>,
) -> Flow<'scope, WorkerShare<H::StagedFiles>> {
    gather("WriteDrafts", entries, FileStager(Arc::clone(run)))
}

struct FileStager<H: History>(Arc<RunState<H>>);

impl<H: History> Gatherer<ArchiveItem> for FileStager<H> {
    type Partial = WorkerShare<H::StagedFiles>;
    type Output = WorkerShare<H::StagedFiles>;

    fn due(&self, tick: Tick, _: &ArchiveItem) -> Tick {
        last_of_run(tick, self.0.ticks_per_commit)
    }

    fn begin(&self, due: Tick) -> Self::Partial {
        WorkerShare {
            staged: self.0.access.history.stage(self.0.commit_of(due)),
            progress: Default::default(),
            newest: Default::default(),
            calls: Default::default(),
            ledger: Default::default(),
            scores: Default::default(),
            load: Default::default(),
            arms: Default::default(),
            views: Default::default(),
            sessions: Default::default(),
            traces: Default::default(),
        }
    }

    fn add(&mut self, share: &mut Self::Partial, entry: ArchiveItem) {
        self.0.or_fail(share.add(entry));
    }

    fn finish(&mut self, share: Self::Partial) -> Option<Self::Output> {
        Some(share)
    }
}

pub fn commit_files<H: History>(shares: Flow<'_, WorkerShare<H::StagedFiles>>, run: &Arc<RunState<H>>) {
    let sealer = Arc::clone(run);
    let numberer = Arc::clone(run);
    let run = Arc::clone(run);
    let sealed = in_background("Seal", shares, move |share| sealer.or_fail(share.seal()));
    let commits = by_tick("JoinDrafts", sealed, Exchange::new(|_: &(Sealed<H>, Progress)| 0), move |tick, sealed| {
        let mut commit = Commit { id: numberer.commit_of(tick), staged: vec![], progress: Progress::default() };
        for (staged, progress) in sealed {
            commit.staged.push(staged);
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
