//! The files that count, as one process knows them, and the dataflow's lookups in them.
//!
//! The writer's list follows its catalog. Any other process of a cluster starts from a
//! [`Listing`], and is then sent each [`FileListChange`].

use crate::files::Tier;
use crate::location::location_of;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use arrow_array::Int64Array;
use foldhash::{HashMap, HashSet};
use parking_lot::{Mutex, RwLock};
use rrsi_config::Harness;
use rrsi_model::Label;
use rrsi_model::history::{FINGERPRINT_SLICE, History, HistoryResult};
use rrsi_model::pane::Panes;
use rrsi_model::record::Fingerprint;
use rrsi_model::session::{Session, session_hash};
use rrsi_model::time::Time;
use serde::{Deserialize, Serialize};

use crate::columns::{Cells, column};
use crate::files::{FileEntry, FileKind, panes, records, sessions};
use crate::location::{LOCAL, Location};
use crate::objects::Objects;
use crate::rejection_budget::RejectionBudget;
use crate::session_index::SessionIndex;
use crate::staging::WorkerFiles;
use crate::{Result, StoreError};

#[derive(Clone, Serialize, Deserialize)]
pub struct Listing {
    pub(crate) last_commit: i64,
    pub(crate) expired_before: Time,
    pub(crate) locations: Vec<Location>,
    /// Oldest first.
    pub(crate) files: BTreeMap<FileKind, Vec<FileEntry>>,
    pub(crate) rejected_bytes_today: i64,
    /// Each has an even share of the budget for rejected records.
    pub(crate) processes: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum FileListChange {
    Committed {
        id: i64,
        files: Vec<FileEntry>,
    },
    Replaced {
        inputs: Vec<FileEntry>,
        by: Option<FileEntry>,
    },
    Adopted(Location),
    /// Comes before the records are removed.
    ExpiredBefore(Time),
}

pub struct FileHistory {
    pub(crate) objects: Arc<Objects>,
    pub(crate) files: RwLock<BTreeMap<FileKind, Vec<FileEntry>>>,
    last_commit: AtomicI64,
    expired_before: AtomicI64,
    session_index: Mutex<SessionIndex>,
    indexing: Mutex<()>,
    pub(crate) rejection_budget: Arc<RejectionBudget>,
}

impl FileHistory {
    /// `for_new_files` has the last word on where that location is: another host may mount it elsewhere.
    pub fn new(listing: Listing, for_new_files: Option<&Location>, settings: &Harness) -> Result<Self> {
        let budget = RejectionBudget::new(settings.rejected_mib_per_day, Time::now(), listing.rejected_bytes_today);
        budget.share_among(listing.processes);
        let locations = listing.locations.into_iter().chain(for_new_files.cloned()).collect();
        Ok(Self {
            objects: Arc::new(Objects::new(locations, for_new_files.map_or(LOCAL, |shared| &shared.name))?),
            files: RwLock::new(listing.files),
            last_commit: listing.last_commit.into(),
            expired_before: listing.expired_before.0.into(),
            session_index: Mutex::new(SessionIndex::new(settings.memory.session_index)),
            indexing: Mutex::default(),
            rejection_budget: Arc::new(budget),
        })
    }

    pub fn apply(&self, change: &FileListChange) -> Result<()> {
        self.prepare_for(change)?;
        self.apply_once(change, || Ok(()))
    }

    /// Does the reading that a change needs, before any lock is taken for it. The index must know the files that go.
    pub(crate) fn prepare_for(&self, change: &FileListChange) -> Result<()> {
        let replaces_summaries =
            matches!(change, FileListChange::Replaced { inputs, .. } if inputs[0].kind == FileKind::SessionSummaries);
        let is_needed = replaces_summaries && self.session_index.lock().is_started();
        if is_needed { self.update_index() } else { Ok(()) }
    }

    /// Takes in the summaries of the commits since it last did. It reads them under no lock.
    fn update_index(&self) -> Result<()> {
        // Only so that two workers do not read the same files.
        let _alone = self.indexing.lock();
        loop {
            let addition = {
                let files = self.files.read();
                self.session_index.lock().next_addition(&files[&FileKind::SessionSummaries])
            };
            let Some(addition) = addition else { return Ok(()) };
            let addition = addition.read(&self.objects)?;
            let files = self.files.read();
            // If the compactor has replaced one meanwhile, its successor is read.
            if addition.is_among(&files[&FileKind::SessionSummaries]) {
                self.session_index.lock().add(addition);
                return Ok(());
            }
        }
    }

    /// Copies, so that they are read under no lock. A file that is replaced meanwhile is not deleted for some minutes.
    fn files_of(&self, kind: FileKind, choose: impl FnOnce(&[FileEntry]) -> Vec<&FileEntry>) -> Vec<FileEntry> {
        choose(&self.files.read()[&kind]).into_iter().cloned().collect()
    }

    /// Changes come one at a time. Nothing can fail after `record`, so the list and the catalog cannot come apart.
    pub(crate) fn apply_once(&self, change: &FileListChange, record: impl FnOnce() -> Result<()>) -> Result<()> {
        match change {
            FileListChange::Committed { id, files: new } => {
                record()?;
                let mut files = self.files.write();
                new.iter().for_each(|file| files.entry(file.kind).or_default().push(file.clone()));
                self.last_commit.store(*id, Ordering::Release);
            }
            FileListChange::Replaced { inputs, by } => {
                let kind = inputs[0].kind;
                let paths = HashSet::from_iter(inputs.iter().map(|input| &input.path));
                let is_indexed = kind == FileKind::SessionSummaries;
                // Lookups go on while the catalog syncs.
                record()?;
                let mut files = self.files.write();
                let of_kind = files.entry(kind).or_default();
                if is_indexed {
                    self.session_index.lock().redirect(inputs, by.as_ref());
                }
                let last = of_kind.iter().rposition(|file| paths.contains(&file.path));
                let later = of_kind.split_off(last.map_or(of_kind.len(), |last| last + 1));
                of_kind.retain(|file| !paths.contains(&file.path));
                of_kind.extend(by.iter().cloned().chain(later));
            }
            FileListChange::Adopted(location) => {
                record()?;
                self.objects.locations.insert(location.clone());
            }
            FileListChange::ExpiredBefore(time) => {
                record()?;
                self.expired_before.fetch_max(time.0, Ordering::AcqRel);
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
    type StagedFiles = WorkerFiles;
    type PaneFile = FileEntry;

    fn last_commit(&self) -> i64 {
        self.last_commit.load(Ordering::Acquire)
    }

    fn expired_before(&self) -> Time {
        Time(self.expired_before.load(Ordering::Acquire))
    }

    fn panes<'h>(&'h self, file: &'h FileEntry) -> HistoryResult<impl Iterator<Item = HistoryResult<Panes>>> {
        Ok(self.objects.batches(file, None)?.map(|batch| {
            let batch = batch?;
            let mut panes = Panes::default();
            match file.kind {
                FileKind::CallPanes => panes.calls = panes::decode_calls(&batch)?.0,
                FileKind::LedgerPanes => panes.ledger = panes::decode_ledger(&batch)?.0,
                FileKind::ViewPanes => panes.views = panes::decode_views_if(&batch, |_, _| true)?.0,
                _ => panes.scores = panes::decode_scores(&batch)?.0,
            }
            Ok(panes)
        }))
    }

    fn fingerprints(&self, slices: &BTreeSet<Time>, found: &mut dyn FnMut(Time, Fingerprint)) -> HistoryResult<()> {
        let covering = self
            .files_of(FileKind::Records, |files| files.iter().filter(|file| file.coverage.has_any(slices)).collect());
        // Decoding rejects such a record, but this one was decoded a moment too early.
        if slices.first().is_some_and(|oldest| *oldest < self.expired_before()) {
            return Err(StoreError::JustExpired.into());
        }
        let mut last = (None, false);
        Ok(self.read_fingerprints(covering.iter(), |stated, fingerprint| {
            let Some(slice) = stated.map(|time| time.floor(FINGERPRINT_SLICE)) else { return };
            if last.0 != Some(slice) {
                last = (Some(slice), slices.contains(&slice));
            }
            if last.1 {
                found(slice, fingerprint);
            }
        })?)
    }

    fn probe(self: &Arc<Self>, slices: &BTreeSet<Time>) -> Option<impl FnOnce() -> HistoryResult<()> + Send + use<>> {
        let is_far = |file: &&FileEntry| file.tier != Tier::Hot && location_of(&file.path) != LOCAL;
        let mut far = self.files_of(FileKind::Records, |files| {
            files.iter().filter(is_far).filter(|file| file.coverage.has_any(slices)).collect()
        });
        far.dedup_by(|a, b| location_of(&a.path) == location_of(&b.path));
        let history = Arc::clone(self);
        (!far.is_empty()).then_some(move || {
            Ok(far.iter().try_for_each(|file| history.objects.read(file, Some(&["commit_id"]), |_| Ok(())))?)
        })
    }

    fn untimed_fingerprints(&self, count: usize, found: &mut dyn FnMut(Fingerprint)) -> HistoryResult<()> {
        let newest = self.files_of(FileKind::Records, |files| {
            FileEntry::newest_holding(files, count, |file| file.untimed)
                .iter()
                .filter(|file| file.untimed > 0)
                .collect()
        });
        Ok(self.read_fingerprints(newest.iter(), |stated, fingerprint| {
            if stated.is_none() {
                found(fingerprint);
            }
        })?)
    }

    fn sessions(&self, ids: &[&str]) -> HistoryResult<Vec<(Label, Session)>> {
        let mut hashes: Vec<u64> = ids.iter().map(|id| session_hash(id)).collect();
        hashes.sort_unstable();
        self.update_index()?;
        let holders = self.session_index.lock().find(&hashes);
        let mut newest: HashMap<Label, (i64, Session)> = HashMap::default();
        for file in &holders {
            self.objects.read(file, None, |batch| {
                let stored = column::<Int64Array>(batch, sessions::HASH_COLUMN)?.values();
                for (row, _) in
                    Cells::rows(batch).zip(stored).filter(|(_, hash)| hashes.binary_search(&(**hash as u64)).is_ok())
                {
                    let commit = row.integer("commit_id")?;
                    if newest.get(row.text("session_id")?).is_none_or(|(known, _)| *known < commit) {
                        let (id, session) = sessions::decode(row)?;
                        newest.insert(id, (commit, session));
                    }
                }
                Ok(())
            })?;
        }
        let found = ids.iter().filter_map(|id| newest.remove_entry(*id));
        Ok(found.map(|(id, (_, session))| (id, session)).collect())
    }

    fn stage(&self, commit: i64) -> WorkerFiles {
        WorkerFiles::new(commit, Arc::clone(&self.objects), Arc::clone(&self.rejection_budget))
    }
}
