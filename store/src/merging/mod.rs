//! Merges small files into larger ones. `serve` commits up to four times a second, and a query
//! must not open every file of every one of those commits.
//!
//! Rows keep their `commit_id`, so a merged file can still be read as of any commit. Panes are
//! also summed once they are too old for a running query, but never across a decision's commit.

mod concatenating;
mod plan;
mod summing;

use std::time::Duration;

use object_store::PutPayload;
use rrsi_model::history::History;
use rrsi_model::time::Time;

pub use self::summing::Summed;
use self::summing::Summing;
use crate::files::{FileEntry, FileKind, panes};
use crate::{Result, Writer};

impl Writer {
    /// Does at most one merge for each kind of file, and says whether it did any.
    /// No query may take longer than `longest_query` from its snapshot to its end.
    pub fn merge_files(&self, longest_query: Duration) -> Result<bool> {
        let horizon = Time::now() - longest_query;
        let settled = self.books.lock().catalog.last_commit_by(horizon)?;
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

    /// For the end of a run that read a busy log: each commit has stored much the same call panes again,
    /// and every anchor would sum them. Nothing is done while a query may stand between those commits.
    pub fn sum_busy_panes(&self) -> Result<()> {
        let folder = self.books.lock().catalog.folder().clone();
        let groups = plan::busy_stretches(&self.history.files.read()[&FileKind::CallPanes]);
        if !folder.may_have_readers() {
            groups.iter().try_for_each(|inputs| self.merge(inputs, self.history.last_commit(), Time::now()))?;
        }
        if folder.may_have_readers() { Ok(()) } else { self.delete_replaced(Time(i64::MAX)) }
    }

    fn merge_kind(&self, kind: FileKind, settled: i64, horizon: Time) -> Result<bool> {
        let Some(inputs) = plan::next_merge(&self.history.files.read()[&kind], settled) else { return Ok(false) };
        self.merge(&inputs, settled, horizon).map(|()| true)
    }

    fn merge(&self, inputs: &[FileEntry], settled: i64, horizon: Time) -> Result<()> {
        let (entry, content) = match inputs[0].kind.is_pane() {
            true => self.sum(inputs, settled, horizon)?,
            false => concatenating::concatenate(inputs, &self.history.objects)?,
        };
        self.history.objects.put(&entry.path, content)?;
        self.replace(inputs, entry)
    }

    fn sum(&self, inputs: &[FileEntry], settled: i64, horizon: Time) -> Result<(FileEntry, PutPayload)> {
        let newest_step = self.books.lock().catalog.checkpoint()?.newest_step;
        let first_commit = inputs.iter().map(|input| input.first_commit).min().unwrap_or_default();
        let pins = self.books.lock().catalog.pins_from(first_commit)?;
        // Without `serve`, the clock is at the newest step.
        let summing = Summing::new(inputs, settled, &pins, newest_step.unwrap_or_default().min(horizon));
        let objects = &self.history.objects;
        match inputs[0].kind {
            FileKind::CallPanes => summing.write(objects, panes::decode_calls, panes::encode_calls),
            FileKind::LedgerPanes => summing.write(objects, panes::decode_ledger, panes::encode_ledger),
            _ => summing.write(objects, panes::decode_scores, panes::encode_scores),
        }
    }

    fn delete_replaced(&self, before: Time) -> Result<()> {
        let paths = self.books.lock().catalog.replaced_before(before)?;
        paths.iter().try_for_each(|path| self.history.objects.delete(path))?;
        self.books.lock().catalog.forget_replaced(&paths)
    }
}
