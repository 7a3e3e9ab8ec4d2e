//! The files that one worker writes for one commit.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use rrsi_model::Label;
use rrsi_model::batch::Batch;
use rrsi_model::dictionary::ABSENT;
use rrsi_model::history::{HistoryResult, StagedFiles};
use rrsi_model::pane::Panes;
use rrsi_model::record::LabelField;
use rrsi_model::session::Session;
use rrsi_model::time::{DAY, Time};
use rrsi_model::trace::Changes;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::files::builder::{FileBuilder, NewFile};
use crate::files::table::Rows;
use crate::files::{FileEntry, FileKind, encode_rejections, panes, records, sessions};
use crate::objects::{Objects, Upload};
use crate::rejection_budget::{RejectionBudget, RejectionCount};
use crate::traces::EncodedTraces;

/// A worker waits for slow storage, rather than hold more files than this in memory.
const UPLOADS_IN_FLIGHT: usize = 2;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sealed {
    pub(crate) files: Vec<FileEntry>,
    /// By day, source and cause.
    pub(crate) rejections: BTreeMap<(Time, String, String), RejectionCount>,
    pub(crate) traces: EncodedTraces,
}

pub struct WorkerFiles {
    commit: i64,
    objects: Arc<Objects>,
    rejection_budget: Arc<RejectionBudget>,
    open: BTreeMap<FileKind, FileBuilder>,
    uploads: VecDeque<Upload>,
    written: Sealed,
    for_findings: rrsi_findings::Fold,
}

impl WorkerFiles {
    pub(crate) fn new(commit: i64, objects: Arc<Objects>, rejection_budget: Arc<RejectionBudget>) -> Self {
        Self {
            commit,
            objects,
            rejection_budget,
            open: Default::default(),
            uploads: Default::default(),
            written: Default::default(),
            for_findings: Default::default(),
        }
    }

    /// Adds the items a few at a time, so that a file can end between them.
    fn append<T>(&mut self, kind: FileKind, items: &[T], encode: impl Fn(&mut Rows, &[T], i64)) -> Result<()> {
        let commit = self.commit;
        items.chunks(panes::AT_ONCE).try_for_each(|some| {
            self.file(kind)?.write(|rows| encode(rows, some, commit))?;
            self.upload_if_full(kind)
        })
    }

    fn file(&mut self, kind: FileKind) -> Result<&mut FileBuilder> {
        Ok(match self.open.entry(kind) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(none) => none.insert(FileBuilder::new(NewFile::of_commit(
                kind,
                self.commit,
                &self.objects.location_of_new_files,
            ))?),
        })
    }

    fn upload_if_full(&mut self, kind: FileKind) -> Result<()> {
        if self.open.get(&kind).is_some_and(FileBuilder::is_full) {
            self.wait_for_uploads(UPLOADS_IN_FLIGHT - 1)?;
            self.upload(kind)?;
        }
        Ok(())
    }

    fn upload(&mut self, kind: FileKind) -> Result<()> {
        if let Some((entry, content)) = self.open.remove(&kind).map(FileBuilder::finish).transpose()? {
            self.uploads.push_back(self.objects.start_upload(&entry.path, content)?);
            self.written.files.push(entry);
        }
        Ok(())
    }

    fn wait_for_uploads(&mut self, all_but: usize) -> Result<()> {
        let oldest = self.uploads.len().saturating_sub(all_but);
        self.uploads.drain(..oldest).try_for_each(|upload| self.objects.finish_upload(upload))
    }
}

impl StagedFiles for WorkerFiles {
    type Sealed = Sealed;

    fn write(&mut self, batch: &Batch) -> HistoryResult<()> {
        if !batch.rows().is_empty() {
            let commit = self.commit;
            let records = self.file(FileKind::Records)?;
            records.write(|rows| records::encode(rows, batch, commit))?;
            records.file.cover(batch.rows().iter().map(|row| row.facts.stated_ts));
            self.upload_if_full(FileKind::Records)?;
        }
        self.append(FileKind::SampledRecords, &records::sample_of(batch), |rows, some, commit| {
            records::encode_sample(rows, batch, some, commit);
        })?;
        let failures = Vec::from_iter(batch.steps().filter(|step| step.facts.failure_class.is_failed_call()));
        self.append(FileKind::FailedCalls, &failures, |rows, some, commit| {
            records::encode_failures(rows, batch, some, commit);
        })?;
        self.for_findings.add_records(batch);
        let violations =
            Vec::from_iter(batch.rows().iter().filter(|row| row.number(LabelField::BoundaryRule) != ABSENT));
        self.append(FileKind::BoundaryViolations, &violations, |rows, some, commit| {
            records::encode_violations(rows, batch, some, commit);
        })?;

        let mut kept = Vec::new();
        for rejection in &batch.rejections {
            let key = (rejection.ts.floor(DAY), rejection.source.clone(), rejection.cause.clone());
            kept.extend(self.rejection_budget.admit(rejection, self.written.rejections.entry(key).or_default()));
        }
        Ok(self.append(FileKind::Rejections, &kept, encode_rejections)?)
    }

    fn take_back(&mut self, sessions: &[(Label, Arc<Session>)]) {
        sessions.iter().for_each(|(id, session)| self.for_findings.take_back(id, session));
    }

    fn seal(mut self, panes: &Panes, summaries: &[(Label, Arc<Session>)], changes: &Changes) -> HistoryResult<Sealed> {
        // The largest file syncs while the small ones are encoded.
        self.upload(FileKind::Records)?;
        self.append(FileKind::CallPanes, &panes.calls, panes::encode_calls)?;
        self.append(FileKind::LedgerPanes, &panes.ledger, panes::encode_ledger)?;
        self.append(FileKind::ScorePanes, &panes.scores, panes::encode_scores)?;
        self.append(FileKind::LoadPanes, &panes.load, panes::encode_load)?;
        self.append(FileKind::ArmPanes, &panes.arms, panes::encode_arms)?;
        self.append(FileKind::ViewPanes, &panes.views, panes::encode_views)?;
        self.for_findings.add_sessions(summaries);
        let (failures, cohorts) = std::mem::take(&mut self.for_findings).into_panes();
        self.append(FileKind::FailurePanes, &failures, panes::encode_packed)?;
        self.append(FileKind::CohortPanes, &cohorts, panes::encode_packed)?;
        self.append(FileKind::SessionSummaries, summaries, sessions::encode)?;
        FileKind::ALL.iter().try_for_each(|kind| self.upload(*kind))?;
        self.written.traces = EncodedTraces::of(changes)?;
        self.wait_for_uploads(0)?;
        Ok(self.written)
    }
}
