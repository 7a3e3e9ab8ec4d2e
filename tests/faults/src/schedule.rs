//! One run of the scenario, with a fault in every step and in some recoveries.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::Sabotage;
use crate::disk::calls::unseen;
use crate::disk::{Disk, Fault};
use crate::process::{PLACES, Process, Setup};
use crate::scenario::{STEPS, Scenario};

const FAULTS: [Fault; 3] = [Fault::Error, Fault::Kill, Fault::PowerCut];
/// A prime above any count of calls. Seeds then go through all calls of a step before they repeat one.
const STRIDE: usize = 7919;

/// A part of the scenario: what it is about, and its place among the steps.
pub type Part = (&'static str, usize);
const FIRST_START: Part = ("first start", 0);
const RECOVERY: Part = ("recovery", 0);

#[derive(Default)]
pub struct Tally {
    /// In a run with no fault.
    pub calls: BTreeMap<Part, usize>,
    pub struck: BTreeMap<Part, BTreeSet<usize>>,
    pub faults: BTreeMap<(&'static str, Fault), usize>,
}

pub struct Schedule<'a> {
    /// `None` strikes nothing, and counts the calls.
    seed: Option<usize>,
    disk: &'a Arc<Disk>,
    setup: &'a Setup,
    tally: &'a mut Tally,
    random: StdRng,
    story: Vec<String>,
}

pub fn run(seed: Option<usize>, disk: &Arc<Disk>, setup: &Setup, tally: &mut Tally) -> Result<()> {
    disk.wipe(&PLACES, setup.sabotage == Some(Sabotage::CatalogFirst))?;
    let random = StdRng::seed_from_u64(seed.unwrap_or(0) as u64);
    let mut schedule = Schedule { seed, disk, setup, tally, random, story: Vec::new() };
    schedule.run().with_context(|| format!("seed {seed:?}, after:\n  {}\n", schedule.story.join("\n  ")))
}

impl Schedule<'_> {
    fn run(&mut self) -> Result<()> {
        let mut scenario = Scenario::new(self.disk, &mut self.random);
        let mut process = self.start(FIRST_START, self.seed)?;
        for (place, step) in STEPS.into_iter().enumerate() {
            let (part, mut turn) = ((step.activity(), place), self.seed);
            loop {
                self.story.push(format!("{step:?}"));
                self.arm(part, turn.take());
                let outcome = scenario.take(step, &mut process, &mut self.random);
                let is_done = self.conclude(part, outcome)?.is_some();
                scenario.done.extend(is_done.then_some(step));
                if is_done && self.seed.is_some() && self.random.random_bool(0.2) {
                    self.story.push("  PowerCut after its end".into());
                    self.disk.strike(Fault::PowerCut);
                }
                if self.disk.is_dead() {
                    process = self.restart(process)?;
                    self.disk.arm(None);
                    scenario.check(&process)?;
                }
                if is_done {
                    break;
                }
            }
        }
        self.disk.strike(Fault::PowerCut);
        let mut process = self.restart(process)?;
        self.disk.arm(None);
        unseen(|| scenario.check_the_end(&mut process))
    }

    fn arm(&mut self, part: Part, turn: Option<usize>) {
        self.disk.arm(turn.map(|turn| {
            let calls = self.tally.calls[&part];
            (turn * STRIDE % calls, FAULTS[(turn % calls + turn / calls + part.1) % FAULTS.len()])
        }));
    }

    /// `None` if it must be tried again. An error that no fault explains ends the schedule.
    fn conclude<T>(&mut self, part: Part, outcome: Result<T>) -> Result<Option<T>> {
        if self.seed.is_none() {
            self.tally.calls.insert(part, self.disk.calls());
        }
        if !self.disk.is_dead() {
            self.disk.sync_what_was_put_off();
        }
        let Some((fault, call)) = self.disk.struck() else { return outcome.map(Some) };
        self.story.push(format!("  {fault:?} at {call}"));
        self.tally.struck.entry(part).or_default().extend(self.disk.planned_call());
        *self.tally.faults.entry((part.0, fault)).or_default() += 1;
        Ok(outcome.ok().filter(|_| fault == Fault::Error))
    }

    fn restart(&mut self, dead: Process) -> Result<Process> {
        drop(dead);
        self.bury()?;
        let turn = self.seed.and(self.random.random_bool(0.3).then(|| self.random.random_range(0..STRIDE)));
        self.start(RECOVERY, turn)
    }

    fn bury(&mut self) -> Result<()> {
        if self.disk.struck().is_some_and(|(fault, _)| fault == Fault::PowerCut) {
            self.disk.cut_power(&mut self.random)?;
        }
        Ok(())
    }

    fn start(&mut self, part: Part, mut turn: Option<usize>) -> Result<Process> {
        loop {
            self.story.push(part.0.into());
            self.arm(part, turn.take());
            match self.conclude(part, Process::start(self.setup))? {
                Some(process) => return Ok(process),
                None => self.bury()?,
            }
        }
    }
}
