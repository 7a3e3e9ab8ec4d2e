//! Runs rrsi's store, dataflow and control on a disk that fails, and checks every promise of
//! `docs/faults.md` after each fault. Linux only.
//!
//! A seed fixes the records, the number of each call that is struck, and what a power cut keeps.
//! Threads may still make their calls in another order.

mod disk;
mod durable;
mod log;
mod process;
mod promises;
mod scenario;
mod schedule;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use clap::{Parser, ValueEnum};

use crate::disk::{Disk, Fault};
use crate::process::Setup;
use crate::schedule::Tally;

#[derive(Parser)]
struct Arguments {
    #[arg(long, default_value_t = 1000)]
    schedules: usize,
    #[arg(long, default_value_t = 0)]
    first_seed: usize,
    #[arg(long, default_value_t = 4)]
    threads: usize,
    /// Break the order of a commit on purpose, to see that it is caught
    #[arg(long)]
    sabotage: Option<Sabotage>,
    #[arg(long, hide = true)]
    query_runner: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Sabotage {
    /// Source positions are committed before the files that they cover
    PositionsFirst,
    /// Files are synced only after the catalog has named them
    CatalogFirst,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    if arguments.query_runner {
        return Ok(rrsi_sql::serve_queries()?);
    }
    let (scratch, next_seed) = (tempfile::tempdir()?, AtomicUsize::new(arguments.first_seed));
    let (root, end) = (scratch.path().canonicalize()?, arguments.first_seed + arguments.schedules);
    let mount = |name: String| {
        let disk = Disk::mount(root.join(name));
        Setup::new(&disk.root, arguments.sabotage).map(|setup| (disk, setup))
    };
    let ((disk, setup), mut all) = (mount("unharmed".into())?, Tally::default());
    schedule::run(None, &disk, &setup, &mut all)?;

    let disks = (0..arguments.threads).map(|thread| mount(thread.to_string())).collect::<Result<Vec<_>>>()?;
    let work = |(disk, setup): (Arc<Disk>, Setup)| -> Result<Tally> {
        let mut tally = Tally { calls: all.calls.clone(), ..Tally::default() };
        for seed in std::iter::repeat_with(|| next_seed.fetch_add(1, Ordering::Relaxed)).take_while(|seed| *seed < end)
        {
            schedule::run(Some(seed), &disk, &setup, &mut tally)
                .inspect_err(|_| next_seed.store(end, Ordering::Relaxed))?;
        }
        Ok(tally)
    };
    let tallies = std::thread::scope(|scope| {
        let threads = Vec::from_iter(disks.into_iter().map(|disk| scope.spawn(move || work(disk))));
        Vec::from_iter(threads.into_iter().map(|thread| thread.join().expect("no thread panics")))
    });
    for tally in tallies {
        let Tally { struck, faults, .. } = tally?;
        struck.into_iter().for_each(|(part, calls)| all.struck.entry(part).or_default().extend(calls));
        faults.into_iter().for_each(|(kind, count)| *all.faults.entry(kind).or_default() += count);
    }
    report(&all, arguments.schedules);
    Ok(())
}

fn report(tally: &Tally, schedules: usize) {
    println!("{schedules} schedules kept every promise\n");
    println!("{:12} {:>6} {:>7} {:>7} {:>7} {:>11}", "during", "calls", "struck", "errors", "kills", "power cuts");
    for activity in BTreeSet::from_iter(tally.calls.keys().map(|(activity, _)| *activity)) {
        let parts = || tally.calls.iter().filter(|(part, _)| part.0 == activity);
        let calls: usize = parts().map(|(_, calls)| calls).sum();
        let struck: usize = parts().map(|(part, _)| tally.struck.get(part).map_or(0, BTreeSet::len)).sum();
        let [errors, kills, cuts] = [Fault::Error, Fault::Kill, Fault::PowerCut]
            .map(|fault| tally.faults.get(&(activity, fault)).unwrap_or(&0));
        println!("{activity:12} {calls:6} {struck:7} {errors:7} {kills:7} {cuts:11}");
    }
}
