//! What rrsi is put through, step by step, and what the outside world has been told. A step can be
//! tried again after any fault, as a source, a sender or a person would.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use Step::*;
use anyhow::{Context, Result, ensure};
use rand::rngs::StdRng;
use rrsi_control::regulator::{Request, answer_next};
use rrsi_control::{Proposal, people};
use rrsi_decisions::suggestion::Suggestion;
use rrsi_judge::rollout::{Phase, Rollout};
use rrsi_model::intake::Chunk;
use rrsi_model::time::{DAY, Time};
use rrsi_store::StoreError;
use rrsi_store::backup::Backup;
use rrsi_store::compaction::Compactor;
use rrsi_store::folder::Folder;
use rrsi_store::storage_url::StorageUrl;
use serde_json::json;

use crate::disk::Disk;
use crate::log::{KEY, Piece, pieces};
use crate::process::{AGENT, Process};

/// Two of them are more than a day's budget.
pub const SPEND_USD: i64 = 30;
const TRIAL_TIME: Duration = Duration::from_mins(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Up to this piece of the log.
    Read(usize),
    /// Until there are this many suggestions.
    Propose(i64),
    Decide,
    StartRollout,
    PostTrial,
    Promote,
    RollBack,
    Merge,
    MoveThroughTiers,
    BackUp,
    Restore,
}

#[rustfmt::skip]
pub const STEPS: [Step; 23] = [
    Read(2), Read(4), Propose(1), Decide, Read(6), Propose(2), Decide, Read(8), BackUp, Read(10), Read(12), StartRollout,
    Read(14), PostTrial, Read(16), Promote, Read(18), Merge, Read(20), RollBack, MoveThroughTiers, BackUp, Restore,
];

impl Step {
    pub fn activity(self) -> &'static str {
        match self {
            Read(_) | PostTrial => "commit",
            Propose(_) | Decide => "decision",
            StartRollout | Promote | RollBack => "rollout",
            Merge | MoveThroughTiers => "compaction",
            BackUp | Restore => "backup",
        }
    }
}

pub struct Scenario {
    pub disk: Arc<Disk>,
    pub log: Vec<Piece>,
    pub trial: Piece,
    pub times_posted: i64,
    /// Set by the dataflow's own answer, which may come just before a crash.
    pub is_post_answered: Arc<AtomicBool>,
    /// The steps that returned while the program lived.
    pub done: Vec<Step>,
    /// Control's clock, which is simulated.
    began: Time,
}

impl Scenario {
    pub fn new(disk: &Arc<Disk>, random: &mut StdRng) -> Self {
        let (trial, times_posted, is_post_answered, done) = Default::default();
        let began = Time::now().floor(DAY) + 2 * DAY;
        Self { disk: Arc::clone(disk), log: pieces(random), trial, times_posted, is_post_answered, done, began }
    }

    pub fn backup(&self) -> Result<Backup> {
        Ok(Backup::at(StorageUrl::Folder(self.disk.root.join("backup")))?)
    }

    pub fn restored(&self) -> Folder {
        Folder::new(self.disk.root.join("restored"))
    }

    pub fn take(&mut self, step: Step, process: &mut Process, random: &mut StdRng) -> Result<()> {
        process.workspace.simulated_now =
            Some(if self.done.contains(&PostTrial) { self.began + TRIAL_TIME } else { self.began });
        match step {
            Read(end) => {
                let (unread, workers) =
                    (pieces_read(process)?..end, NonZeroUsize::MIN.saturating_add(usize::from(end == 8)));
                process.flow(workers, |intake| {
                    unread
                        .into_iter()
                        .try_for_each(|number| Ok(intake.inlet().push(self.log[number].chunk(Some(number)))?))
                })?;
            }
            Propose(count) if suggestions_made(process)? < count => {
                _ = process.catalog().mailbox().ask(&proposal(count))?
            }
            Propose(_) => {}
            Decide => while answer_next(&mut process.workspace)? {},
            StartRollout => process.starter.start_rollouts(&mut process.workspace)?,
            PostTrial => self.post_trial(process, random)?,
            Promote => process.judge.check_rollouts(&mut process.workspace)?,
            RollBack if rollout(process)?.phase == Phase::RolledBack => {}
            RollBack => drop(people::roll_back(process.catalog(), AGENT, "a person", None)?),
            Merge | MoveThroughTiers => {
                let mut compactor = Compactor::offline(&process.writer, &process.setup.config.harness);
                compactor.is_eager = step == MoveThroughTiers;
                while compactor.pass() {}
                ensure!(compactor.problems().is_empty(), "{:?}", compactor.problems());
            }
            BackUp => _ = self.backup()?.take(&process.setup.folder, |_, _| {})?,
            Restore => match self.backup()?.restore(&self.restored(), &process.setup.config.harness.storage, |_, _| {})
            {
                // As whoever is told so would: the last attempt got that far, and the next start syncs it.
                Err(StoreError::Occupied(_)) => drop(rrsi_store::Writer::open(&self.restored(), &Default::default())?),
                outcome => _ = outcome?,
            },
        }
        // An anchor that fails holds, and control tries again later.
        match step {
            StartRollout => {
                ensure!(rollout(process)?.phase.is_running(), "it did not start: {}", rollout(process)?.reason)
            }
            Promote => {
                ensure!(rollout(process)?.phase == Phase::Watch, "it was not promoted: {}", rollout(process)?.reason)
            }
            _ => {}
        }
        Ok(())
    }

    fn post_trial(&mut self, process: &Process, random: &mut StdRng) -> Result<()> {
        if self.is_post_answered.load(Ordering::SeqCst) {
            return Ok(());
        }
        if self.times_posted == 0 {
            self.trial = Piece::of_trial(&rollout(process)?, self.began, random);
        }
        self.times_posted += 1;
        let (disk, is_answered) = (Arc::clone(&self.disk), Arc::clone(&self.is_post_answered));
        let answer = move |_| is_answered.store(!disk.is_dead(), Ordering::SeqCst);
        // Early enough for its sessions to have settled by the check.
        let chunk = Chunk { arrived: self.began + TRIAL_TIME / 2, ..self.trial.chunk(None) };
        process.flow(NonZeroUsize::MIN, |intake| Ok(intake.push_awaited(chunk, answer)?))
    }
}

pub fn pieces_read(process: &Process) -> Result<usize> {
    Ok(process
        .catalog()
        .manifest()
        .offsets()?
        .get(KEY)
        .and_then(|offset| offset.file())
        .map_or(0, |offset| offset.lines as usize))
}

/// Decided, or waiting in the inbox.
pub fn suggestions_made(process: &Process) -> Result<i64> {
    Ok(process.catalog().journal().suggestion_count(&Default::default())? + process.catalog().mailbox().unanswered()?)
}

pub fn rollout(process: &Process) -> Result<Rollout> {
    Ok(process.catalog().journal().rollout("s1")?.context("s1 has no rollout")?.value)
}

fn proposal(number: i64) -> Request {
    let suggestion = json!({
        "agent": AGENT, "target_module": "query", "action": "adjust_timeout", "parameters": {"timeout_ms": 2000 * number},
        "trigger": "t", "expected_gain": "g", "risk": "r", "verification": "timeout_rate", "estimated_cost_usd": SPEND_USD,
    });
    let suggestion = Suggestion::from_object(suggestion.as_object().cloned().unwrap_or_default());
    Request::Propose { proposal: Box::new(Proposal::from_outside(suggestion, "simulation")), dry_run: false }
}
