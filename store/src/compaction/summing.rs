//! Sums the panes of many commits, and keeps them apart where a reader may still stand between.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::panic::resume_unwind;

use arrow_array::RecordBatch;
use object_store::PutPayload;
use rrsi_findings::failure_panes::failure_pane_start;
use rrsi_model::pane::calls::pane_start;
use rrsi_model::pane::{Additive, Pane, PaneSums};
use rrsi_model::time::{DAY, Time};

use crate::Result;
use crate::files::builder::{FileBuilder, NewFile};
use crate::files::panes::{AT_ONCE, Decoded};
use crate::files::table::Rows;
use crate::files::{FileEntry, FileKind, Summed};
use crate::objects::Objects;

/// Each holds a sum of its own.
const MAX_THREADS: usize = 4;

type ByCommit<K, V> = BTreeMap<i64, PaneSums<K, V>>;

pub struct Summing<'a> {
    inputs: &'a [FileEntry],
    summed: Summed,
    /// The commit and clock of each decision from the first input on, and of the present.
    clocks: Vec<(i64, Time)>,
}

impl<'a> Summing<'a> {
    pub fn new(inputs: &'a [FileEntry], settled: i64, pins: &[(i64, Time)], clock: Time) -> Self {
        let last_commit = inputs.iter().map(|input| input.last_commit).max().unwrap_or_default();
        let summed_before = inputs.iter().filter_map(|input| Some(input.summed.as_ref()?.up_to));
        let up_to = summed_before.fold(settled.min(last_commit), i64::max);
        let is_kept = |commit: &i64| *commit < up_to && inputs.iter().all(|input| input.can_be_read_at(*commit));
        let summed = Summed { up_to, pins: pins.iter().map(|(commit, _)| *commit).filter(is_kept).collect() };
        let mut clocks = [pins, &[(i64::MAX, clock)]].concat();
        // A row stays as fine as the earliest clock that can see it needs.
        for later in (1..clocks.len()).rev() {
            clocks[later - 1].1 = clocks[later - 1].1.min(clocks[later].1);
        }
        Self { inputs, summed, clocks }
    }

    /// The commit that a row of this one is counted under.
    fn label(&self, commit: i64) -> i64 {
        let Summed { up_to, pins } = &self.summed;
        pins.get(pins.partition_point(|pin| *pin < commit)).copied().unwrap_or(commit.max(*up_to))
    }

    fn start(&self, start: Time, commit: i64) -> Time {
        let (_, clock) = self.clocks[self.clocks.partition_point(|(pinned, _)| *pinned < commit)];
        match self.inputs[0].kind {
            FileKind::CallPanes => pane_start(start, clock),
            FileKind::FailurePanes => failure_pane_start(start, clock),
            // Its sessions have settled, and it no longer matters just when.
            FileKind::ArmPanes if start <= clock => start.floor(DAY),
            _ => start,
        }
    }

    fn read<K: Clone + Hash + Eq, V: Additive>(
        &self,
        files: &[FileEntry],
        objects: &Objects,
        decode: impl Fn(&RecordBatch) -> Decoded<Pane<K, V>>,
    ) -> Result<ByCommit<K, V>> {
        let mut by_commit = ByCommit::new();
        for file in files {
            objects.read(file, None, |batch| {
                let (panes, commits) = decode(batch)?;
                for (pane, commit) in panes.into_iter().zip(commits) {
                    let start = self.start(pane.start, commit);
                    by_commit.entry(self.label(commit)).or_default().absorb(Pane { start, ..pane });
                }
                Ok(())
            })?;
        }
        Ok(by_commit)
    }

    pub fn write<K: Clone + Hash + Eq + Send, V: Additive + Send>(
        self,
        file: NewFile,
        objects: &Objects,
        decode: impl Fn(&RecordBatch) -> Decoded<Pane<K, V>> + Copy + Send,
        encode: fn(&mut Rows, &[Pane<K, V>], i64),
    ) -> Result<(FileEntry, PutPayload)> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let parts = std::thread::scope(|scope| {
            let summing = &self;
            let shares = self.inputs.chunks(self.inputs.len().div_ceil(cores));
            let threads = Vec::from_iter(shares.map(|share| scope.spawn(move || summing.read(share, objects, decode))));
            let ended = threads.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)));
            ended.collect::<Result<Vec<_>>>()
        });
        let mut by_commit = ByCommit::new();
        for (commit, sums) in parts?.into_iter().flatten() {
            let all = by_commit.entry(commit).or_default();
            sums.into_panes().into_iter().for_each(|pane| all.absorb(pane));
        }
        let mut builder = FileBuilder::new(file)?;
        // Revised scores may cancel out, and an empty file still needs its columns.
        builder.write(|rows| encode(rows, &[], 0))?;
        for (commit, sums) in by_commit {
            let mut panes = sums.into_panes();
            panes.sort_unstable_by_key(|pane| pane.start);
            panes.chunks(AT_ONCE).try_for_each(|some| builder.write(|rows| encode(rows, some, commit)))?;
        }
        let (entry, content) = builder.finish()?;
        Ok((FileEntry { summed: Some(self.summed), ..entry }, content))
    }
}
