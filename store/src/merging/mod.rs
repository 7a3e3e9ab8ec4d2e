//! Merges small files into larger ones. `serve` commits up to four times a second, and a query
//! must not open every file of every one of those commits.
//!
//! Rows keep their `commit_id`, so a merged file can still be read as of any commit. Panes are
//! also summed once they are too old for a running query, but never across a decision's commit.

mod plan;
mod summing;

use std::time::Duration;

use rrsi_model::time::Time;

pub use self::summing::Summed;
use self::summing::Summing;
use crate::files::builder::FileBuilder;
use crate::files::{FileEntry, FileKind, panes, records};
use crate::{Result, Writer};

impl Writer {
    /// Does at most one merge for each kind of file, and says whether it did any.
    /// No query may take longer than `longest_query` from its snapshot to its end.
    pub fn merge_files(&self, longest_query: Duration) -> Result<bool> {
        let horizon = Time::now() - longest_query;
        let settled = self.catalog.lock().0.last_commit_by(horizon)?;
        let (mut has_merged, mut failure) = (false, None);
        for kind in FileKind::ALL {
            // A damaged file holds up only its own kind.
            match self.merge_kind(*kind, settled, horizon) {
                Ok(merged) => has_merged |= merged,
                Err(error) => failure = Some(error),
            }
        }
        self.delete_replaced(horizon)?;
        failure.map_or(Ok(has_merged), Err)
    }

    fn merge_kind(&self, kind: FileKind, settled: i64, horizon: Time) -> Result<bool> {
        let Some(inputs) = plan::next_merge(&self.files.read()[&kind], settled) else { return Ok(false) };
        let mut builder = FileBuilder::merging(&inputs)?;
        let summed = match kind.is_pane() {
            true => Some(self.sum(&inputs, settled, horizon, &mut builder)?),
            false => self.concatenate(&inputs, &mut builder).map(|()| None)?,
        };
        let (entry, content) = builder.finish()?;
        self.objects.finish_upload(self.objects.start_upload(&entry.path, content))?;
        self.replace(&inputs, FileEntry { summed, ..entry }).map(|()| true)
    }

    fn concatenate(&self, inputs: &[FileEntry], builder: &mut FileBuilder) -> Result<()> {
        inputs.iter().try_for_each(|input| {
            self.objects.read(input, None, |batch| {
                if input.kind == FileKind::Records {
                    let mut stated = Vec::with_capacity(batch.num_rows());
                    records::decode_fingerprints(batch, |time, _| stated.push(time))?;
                    builder.cover(stated.into_iter());
                }
                builder.write(batch)
            })
        })
    }

    fn sum(&self, inputs: &[FileEntry], settled: i64, horizon: Time, builder: &mut FileBuilder) -> Result<Summed> {
        let newest_step = self.catalog.lock().0.checkpoint()?.newest_step;
        let first_commit = inputs.iter().map(|input| input.first_commit).min().unwrap_or_default();
        let pins = self.catalog.lock().0.pins_from(first_commit)?;
        // Without `serve`, the clock is at the newest step.
        let summing = Summing::new(inputs, settled, &pins, newest_step.unwrap_or_default().min(horizon));
        let objects = &self.objects;
        match inputs[0].kind {
            FileKind::CallPanes => summing.write(objects, builder, panes::decode_calls, panes::encode_calls),
            FileKind::LedgerPanes => summing.write(objects, builder, panes::decode_ledger, panes::encode_ledger),
            _ => summing.write(objects, builder, panes::decode_scores, panes::encode_scores),
        }
    }

    fn replace(&self, inputs: &[FileEntry], merged: FileEntry) -> Result<()> {
        let (catalog, _) = &*self.catalog.lock();
        let mut files = self.files.write();
        let of_kind = files.entry(merged.kind).or_default();
        if merged.kind == FileKind::SessionSummaries {
            self.session_index.lock().catch_up(of_kind, &self.objects)?;
        }
        catalog.replace_files(inputs, &merged)?;
        if merged.kind == FileKind::SessionSummaries {
            self.session_index.lock().redirect(inputs, &merged);
        }
        let is_input = |file: &FileEntry| inputs.iter().any(|input| input.path == file.path);
        if let Some(last) = of_kind.iter().rposition(is_input) {
            of_kind[last] = merged;
        }
        of_kind.retain(|file| !is_input(file));
        Ok(())
    }

    fn delete_replaced(&self, before: Time) -> Result<()> {
        let paths = self.catalog.lock().0.replaced_before(before)?;
        paths.iter().try_for_each(|path| self.objects.delete(path))?;
        self.catalog.lock().0.forget_replaced(&paths)
    }
}
