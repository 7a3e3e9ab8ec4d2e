//! The files that count, as one process knows them, and the dataflow's lookups in them.
//!
//! The writer's list follows its catalog. Any other process of a cluster starts from a
//! [`Listing`], and is then sent each [`Change`].

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use arrow_array::Int64Array;
use foldhash::HashSet;
use parking_lot::{Mutex, RwLock};
use rrsi_model::Label;
use rrsi_model::config::Harness;
use rrsi_model::history::{FINGERPRINT_SLICE, History, HistoryResult};
use rrsi_model::pane::Panes;
use rrsi_model::record::Fingerprint;
use rrsi_model::session::{Session, session_hash};
use rrsi_model::time::Time;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::columns::{Cells, column};
use crate::draft::FileDraft;
use crate::files::{FileEntry, FileKind, panes, records, sessions};
use crate::location::Location;
use crate::objects::Objects;
use crate::rejection_budget::RejectionBudget;
use crate::session_index::SessionIndex;

#[derive(Clone, Serialize, Deserialize)]
pub struct Listing {
    pub(crate) last_commit: i64,
    /// Oldest first.
    pub(crate) files: BTreeMap<FileKind, Vec<FileEntry>>,
    pub(crate) rejected_bytes_today: i64,
    /// Each has an even share of the budget for rejected records.
    pub(crate) processes: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Change {
    Committed { id: i64, files: Vec<FileEntry> },
    Replaced { inputs: Vec<FileEntry>, by: FileEntry },
}

pub struct FileHistory {
    pub(crate) objects: Arc<Objects>,
    pub(crate) files: RwLock<BTreeMap<FileKind, Vec<FileEntry>>>,
    last_commit: AtomicI64,
    session_index: Mutex<SessionIndex>,
    pub(crate) rejection_budget: Arc<RejectionBudget>,
}

impl FileHistory {
    pub(crate) fn new(objects: Objects, listing: Listing, settings: &Harness) -> Self {
        let budget = RejectionBudget::new(settings.rejected_mib_per_day, Time::now(), listing.rejected_bytes_today);
        budget.share_among(listing.processes);
        Self {
            objects: Arc::new(objects),
            files: RwLock::new(listing.files),
            last_commit: listing.last_commit.into(),
            session_index: Mutex::new(SessionIndex::new(settings.memory.session_index)),
            rejection_budget: Arc::new(budget),
        }
    }

    /// For a process that has no data folder.
    pub fn replica(location: &Location, listing: Listing, settings: &Harness) -> Result<Self> {
        Ok(Self::new(Objects::shared(location)?, listing, settings))
    }

    pub fn apply(&self, change: &Change) -> Result<()> {
        self.apply_once(change, || Ok(()))
    }

    /// Changes come one at a time. Nothing can fail after `record`, so the list and the catalog cannot come apart.
    pub(crate) fn apply_once(&self, change: &Change, record: impl FnOnce() -> Result<()>) -> Result<()> {
        match change {
            Change::Committed { id, files: new } => {
                record()?;
                let mut files = self.files.write();
                new.iter().for_each(|file| files.entry(file.kind).or_default().push(file.clone()));
                self.last_commit.store(*id, Ordering::Release);
            }
            Change::Replaced { inputs, by } => {
                let is_indexed = by.kind == FileKind::SessionSummaries;
                if is_indexed {
                    let files = self.files.read();
                    self.session_index.lock().catch_up(&files[&by.kind], &self.objects)?;
                }
                // Lookups go on while the catalog syncs.
                record()?;
                let mut files = self.files.write();
                let of_kind = files.entry(by.kind).or_default();
                if is_indexed {
                    self.session_index.lock().redirect(inputs, by);
                }
                let is_input = |file: &FileEntry| inputs.iter().any(|input| input.path == file.path);
                if let Some(last) = of_kind.iter().rposition(is_input) {
                    of_kind[last] = by.clone();
                }
                of_kind.retain(|file| !is_input(file));
            }
        }
        Ok(())
    }

    fn read_fingerprints<'f>(
        &self,
        mut files: impl Iterator<Item = &'f FileEntry>,
        mut found: impl FnMut(Option<Time>, Fingerprint),
    ) -> Result<()> {
        files.try_for_each(|file| {
            let columns = Some(records::FINGERPRINT_COLUMNS);
            self.objects.read(file, columns, |batch| records::decode_fingerprints(batch, &mut found))
        })
    }
}

impl History for FileHistory {
    type Draft = FileDraft;
    type PaneFile = FileEntry;

    fn last_commit(&self) -> i64 {
        self.last_commit.load(Ordering::Acquire)
    }

    fn panes<'h>(&'h self, file: &'h FileEntry) -> HistoryResult<impl Iterator<Item = HistoryResult<Panes>>> {
        Ok(self.objects.batches(file, None)?.map(|batch| {
            let (batch, mut panes) = (batch?, Panes::default());
            match file.kind {
                FileKind::CallPanes => panes.calls = panes::decode_calls(&batch)?.0,
                FileKind::LedgerPanes => panes.ledger = panes::decode_ledger(&batch)?.0,
                _ => panes.scores = panes::decode_scores(&batch)?.0,
            }
            Ok(panes)
        }))
    }

    fn fingerprints(&self, slices: &BTreeSet<Time>, found: &mut dyn FnMut(Time, Fingerprint)) -> HistoryResult<()> {
        let files = self.files.read();
        let covering = files[&FileKind::Records].iter().filter(|file| file.coverage.has_any(slices));
        let mut last = (None, false);
        Ok(self.read_fingerprints(covering, |stated, fingerprint| {
            let Some(slice) = stated.map(|time| time.floor(FINGERPRINT_SLICE)) else { return };
            if last.0 != Some(slice) {
                last = (Some(slice), slices.contains(&slice));
            }
            if last.1 {
                found(slice, fingerprint);
            }
        })?)
    }

    fn untimed_fingerprints(&self, count: usize, found: &mut dyn FnMut(Fingerprint)) -> HistoryResult<()> {
        let files = self.files.read();
        let newest = FileEntry::newest_holding(&files[&FileKind::Records], count, |file| file.untimed);
        Ok(self.read_fingerprints(newest.iter().filter(|file| file.untimed > 0), |stated, fingerprint| {
            if stated.is_none() {
                found(fingerprint);
            }
        })?)
    }

    fn sessions(&self, ids: &[&str]) -> HistoryResult<Vec<(Label, Session)>> {
        let mut hashes: Vec<u64> = ids.iter().map(|id| session_hash(id)).collect();
        hashes.sort_unstable();
        let files = self.files.read();
        let holders = {
            let mut index = self.session_index.lock();
            index.catch_up(&files[&FileKind::SessionSummaries], &self.objects)?;
            index.find(&hashes)
        };
        let mut found = Vec::new();
        for file in &holders {
            self.objects.read(file, None, |batch| {
                let stored = column::<Int64Array>(batch, sessions::HASH_COLUMN)?.values();
                for (row, hash) in Cells::rows(batch).zip(stored) {
                    if hashes.binary_search(&(*hash as u64)).is_ok() {
                        found.push(sessions::decode(row)?);
                    }
                }
                Ok(())
            })?;
        }
        if !found.is_empty() {
            let wanted: HashSet<&str> = ids.iter().copied().collect();
            found.retain(|(id, _)| wanted.contains(id.as_str()));
        }
        Ok(found)
    }

    fn draft(&self, commit: i64) -> FileDraft {
        FileDraft::new(commit, Arc::clone(&self.objects), Arc::clone(&self.rejection_budget))
    }
}
