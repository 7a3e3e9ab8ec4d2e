//! What must hold after every fault, and at the end.

use std::sync::atomic::Ordering;

use anyhow::{Result, ensure};
use rrsi_decisions::query::Sql;
use rrsi_judge::rollout::Phase;
use rrsi_store::folder::Folder;
use rrsi_store::verify::verify;
use rusqlite::{Connection, OpenFlags};
use serde_json::{Value, json};

use crate::log::Totals;
use crate::process::{AGENT, Process};
use crate::scenario::{SPEND_USD, Scenario, Step, pieces_read, rollout, suggestions_made};

fn numbers<const N: usize>(folder: &Folder, query: &str) -> Result<[i64; N]> {
    let catalog = Connection::open_with_flags(folder.path().join("catalog.sqlite"), OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    Ok(catalog.query_row(query, [], |row| Ok(std::array::from_fn(|column| row.get(column).unwrap_or(0))))?)
}

fn check_files(folder: &Folder) -> Result<i64> {
    let found = verify(folder, |_, _| {})?;
    ensure!(found.problems.is_empty(), "{} is damaged: {:?}", folder.path().display(), found.problems);
    Ok(found.records)
}

impl Scenario {
    pub fn check(&self, process: &Process) -> Result<()> {
        check_files(&process.setup.folder)?;
        self.check_steps(process)?;
        self.check_decisions(process)?;
        if self.done.contains(&Step::BackUp) {
            let problems = self.backup()?.verify(|_, _| {})?.problems;
            ensure!(problems.is_empty(), "the backup is damaged: {problems:?}");
        }
        Ok(())
    }

    fn totals(&self, pieces: usize) -> Totals {
        self.log[..pieces].iter().fold(Totals::default(), |sum, piece| sum + piece.totals)
    }

    fn check_steps(&self, process: &Process) -> Result<()> {
        let read = pieces_read(process)?;
        ensure!(!self.done.iter().any(|step| matches!(step, Step::Read(end) if *end > read)), "a commit was forgotten");
        let counts =
            numbers(&process.setup.folder, "SELECT sum(accepted), sum(duplicates), sum(rejected) FROM commits")?;
        let (log, posted) = (self.totals(read), self.trial.totals.accepted);
        // A post that got no answer may have been committed all the same, and its resend is then a duplicate.
        let mut commits = i64::from(self.is_post_answered.load(Ordering::SeqCst))..=self.times_posted;
        let after = |commits: i64| {
            [log.accepted + commits.min(1) * posted, log.duplicates + (commits - 1).max(0) * posted, log.rejected]
        };
        ensure!(
            commits.any(|commits| counts == after(commits)),
            "steps are lost or doubled: {counts:?} after {read} pieces, {log:?}"
        );
        Ok(())
    }

    fn check_decisions(&self, process: &Process) -> Result<()> {
        let count = |wanted: fn(&Step) -> bool| self.done.iter().filter(|step| wanted(step)).count() as i64;
        let (asked, decided) = (count(|step| matches!(step, Step::Propose(_))), count(|step| *step == Step::Decide));
        let query = "SELECT (SELECT count(*) FROM suggestions), (SELECT count(*) FROM inbox WHERE answer NOTNULL),
                            (SELECT count(*) FROM suggestions WHERE decision = 'approve'),
                            (SELECT count(DISTINCT suggestion_id) FROM rollouts), count(*), sum(cost_nanos)
                     FROM refinement_ledger";
        let [decisions, answers, approved, rollouts, bookings, nanos] = numbers(&process.setup.folder, query)?;
        ensure!((asked..=asked + 1).contains(&suggestions_made(process)?), "a request was forgotten or doubled");
        ensure!(
            (decided..=asked).contains(&decisions) && answers == decisions,
            "{decisions} decisions have {answers} answers"
        );
        let due = decisions.min(1);
        ensure!(
            [approved, rollouts, bookings, nanos] == [due, due, due, due * SPEND_USD * 1_000_000_000],
            "{approved} approvals have {rollouts} rollouts, and {bookings} bookings of {nanos} nano-dollars"
        );
        if due == 1 {
            let (rollout, served) = (rollout(process)?, process.catalog().journal().promoted(AGENT)?);
            let is_served = served.is_some_and(|served| served.value.config.version == rollout.version);
            ensure!(
                is_served == (rollout.phase == Phase::Watch),
                "the config does not fit a rollout that is {}",
                rollout.phase
            );
            for (step, is_kept) in [
                (Step::StartRollout, rollout.phase != Phase::Waiting),
                (Step::Promote, matches!(rollout.phase, Phase::Watch | Phase::RolledBack)),
                (Step::RollBack, rollout.phase == Phase::RolledBack),
            ] {
                ensure!(is_kept || !self.done.contains(&step), "{step:?} was forgotten");
            }
        }
        Ok(())
    }

    pub fn check_the_end(&self, process: &mut Process) -> Result<()> {
        self.check(process)?;
        let all = self.totals(self.log.len()) + self.trial.totals;
        let query = "SELECT sum(steps) AS billed, sum(cost_nanos) AS nanos, (SELECT count(DISTINCT fingerprint) FROM records) AS kept,
                            (SELECT count(DISTINCT place) FROM files) AS places
                     FROM cost_ledger";
        let (snapshot, kept) = (process.catalog().snapshot()?, all.accepted - all.past_retention);
        let found: Vec<Value> = process.setup.rows(query, snapshot)?;
        let due = json!({"billed": all.accepted, "nanos": all.nanos, "kept": kept, "places": 3});
        ensure!(found == [due.clone()], "SQL gives {found:?}, and not {due}");
        ensure!(
            [check_files(&process.setup.folder)?, check_files(&self.restored())?] == [kept; 2],
            "records are missing"
        );
        Ok(())
    }
}
