//! The files that one worker writes for one commit.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use arrow_array::RecordBatch;
use rrsi_model::Label;
use rrsi_model::batch::Batch;
use rrsi_model::history::{Draft, HistoryResult};
use rrsi_model::pane::Panes;
use rrsi_model::record::Text;
use rrsi_model::session::Session;
use rrsi_model::time::{DAY, Time};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::files::builder::FileBuilder;
use crate::files::{FileEntry, FileKind, encode_rejections, panes, records, sessions};
use crate::objects::{Objects, Upload};
use crate::rejection_budget::{RejectionBudget, RejectionCount};

/// A worker waits for slow storage, rather than hold more files than this in memory.
const UPLOADS_IN_FLIGHT: usize = 2;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sealed {
    pub(crate) files: Vec<FileEntry>,
    /// By day, source and cause.
    pub(crate) rejections: BTreeMap<(Time, String, String), RejectionCount>,
}

pub struct FileDraft {
    commit: i64,
    objects: Arc<Objects>,
    rejection_budget: Arc<RejectionBudget>,
    open: BTreeMap<FileKind, FileBuilder>,
    uploads: VecDeque<Upload>,
    written: Sealed,
}

impl FileDraft {
    pub(crate) fn new(commit: i64, objects: Arc<Objects>, rejection_budget: Arc<RejectionBudget>) -> Self {
        let (open, uploads, written) = Default::default();
        Self { commit, objects, rejection_budget, open, uploads, written }
    }

    fn append(&mut self, kind: FileKind, rows: &RecordBatch, stated: impl Iterator<Item = Option<Time>>) -> Result<()> {
        if rows.num_rows() == 0 {
            return Ok(());
        }
        let file = match self.open.entry(kind) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(none) => none.insert(FileBuilder::new(kind, self.commit)?),
        };
        file.write(rows)?;
        file.cover(stated);
        if file.is_full() {
            self.wait_for_uploads(UPLOADS_IN_FLIGHT - 1)?;
            self.upload(kind)?;
        }
        Ok(())
    }

    fn upload(&mut self, kind: FileKind) -> Result<()> {
        if let Some((entry, content)) = self.open.remove(&kind).map(FileBuilder::finish).transpose()? {
            self.uploads.push_back(self.objects.start_upload(&entry.path, content));
            self.written.files.push(entry);
        }
        Ok(())
    }

    fn wait_for_uploads(&mut self, all_but: usize) -> Result<()> {
        let oldest = self.uploads.len().saturating_sub(all_but);
        self.uploads.drain(..oldest).try_for_each(|upload| self.objects.finish_upload(upload))
    }
}

impl Draft for FileDraft {
    type Sealed = Sealed;

    fn write(&mut self, batch: &Batch) -> HistoryResult<()> {
        let rows = records::encode(batch.facts(), batch.texts(), self.commit);
        self.append(FileKind::Records, &rows, batch.facts().iter().map(|facts| facts.stated_ts))?;
        let failures: Vec<_> = batch.steps().filter(|step| step.facts.failure_class.is_failed_call()).collect();
        self.append(FileKind::FailedCalls, &records::encode_failures(&failures, self.commit), std::iter::empty())?;
        if !batch.texts().values(Text::BoundaryRule).is_empty() {
            let violations: Vec<_> =
                batch.records().filter(|record| record.get(Text::BoundaryRule).is_some()).collect();
            let rows = records::encode_violations(&violations, self.commit);
            self.append(FileKind::BoundaryViolations, &rows, std::iter::empty())?;
        }

        let mut kept = Vec::new();
        for rejection in &batch.rejections {
            let key = (rejection.ts.floor(DAY), rejection.source.clone(), rejection.cause.clone());
            kept.extend(self.rejection_budget.admit(rejection, self.written.rejections.entry(key).or_default()));
        }
        Ok(self.append(FileKind::Rejections, &encode_rejections(&kept, self.commit), std::iter::empty())?)
    }

    fn seal(mut self, panes: &Panes, summaries: &[(Label, Session)]) -> HistoryResult<Sealed> {
        // The largest file syncs while the small ones are encoded.
        self.upload(FileKind::Records)?;
        for (kind, rows) in [
            (FileKind::CallPanes, panes::encode_calls(&panes.calls, self.commit)),
            (FileKind::LedgerPanes, panes::encode_ledger(&panes.ledger, self.commit)),
            (FileKind::ScorePanes, panes::encode_scores(&panes.scores, self.commit)),
            (FileKind::SessionSummaries, sessions::encode(summaries, self.commit)),
        ] {
            self.append(kind, &rows, std::iter::empty())?;
        }
        FileKind::ALL.iter().try_for_each(|kind| self.upload(*kind))?;
        self.wait_for_uploads(0)?;
        Ok(self.written)
    }
}
