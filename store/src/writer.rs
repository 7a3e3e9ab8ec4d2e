//! The one writer of a data folder's history.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::sync::Arc;

use arrow_array::Int64Array;
use foldhash::HashSet;
use parking_lot::{Mutex, RwLock};
use rrsi_model::Label;
use rrsi_model::config::Harness;
use rrsi_model::history::{Checkpoint, Commit, FINGERPRINT_SLICE, History, HistoryResult};
use rrsi_model::intake::Tally;
use rrsi_model::pane::window::Period;
use rrsi_model::pane::{Additive, Pane, PaneSums, Panes};
use rrsi_model::record::Fingerprint;
use rrsi_model::session::{Session, session_hash};
use rrsi_model::time::Time;

use crate::Result;
use crate::catalog::Catalog;
use crate::columns::{Cells, column};
use crate::draft::{FileDraft, Sealed};
use crate::files::{FileEntry, FileKind, panes, records, sessions};
use crate::folder::{Folder, Lock};
use crate::objects::Objects;
use crate::rejection_budget::RejectionBudget;
use crate::session_index::SessionIndex;

pub struct Writer {
    /// With what this run has committed.
    pub(crate) catalog: Mutex<(Catalog, Tally)>,
    pub(crate) objects: Arc<Objects>,
    /// The catalog's list, oldest first, so that a lookup needs no query.
    pub(crate) files: RwLock<BTreeMap<FileKind, Vec<FileEntry>>>,
    pub(crate) session_index: Mutex<SessionIndex>,
    rejection_budget: Arc<RejectionBudget>,
    _lock: Lock,
}

impl Writer {
    pub fn open(folder: &Folder, settings: &Harness) -> Result<Self> {
        let catalog = Catalog::open(folder)?;
        let lock = folder.lock_for_writing()?;
        let files =
            FileKind::ALL.iter().map(|kind| Ok((*kind, catalog.files(*kind, i64::MAX)?))).collect::<Result<_>>()?;
        let now = Time::now();
        let budget = RejectionBudget::new(settings.rejected_mib_per_day, now, catalog.rejected_bytes_kept(now)?);
        Ok(Self {
            catalog: Mutex::new((catalog, Tally::default())),
            objects: Arc::new(Objects::open(folder)?),
            files: RwLock::new(files),
            session_index: Mutex::new(SessionIndex::new(settings.memory.session_index)),
            rejection_budget: Arc::new(budget),
            _lock: lock,
        })
    }

    fn load_panes<K: Clone + Hash + Eq, V: Additive>(
        &self,
        kind: FileKind,
        since: Time,
        decode: fn(Cells<'_>) -> Result<Pane<K, V>>,
    ) -> Result<Vec<Pane<K, V>>> {
        let mut sums = PaneSums::default();
        for file in self.files.read()[&kind].iter().filter(|file| file.max_ts >= since) {
            self.objects.read(file, None, |batch| {
                Cells::rows(batch).try_for_each(|row| decode(row).map(|pane| sums.add(&pane)))
            })?;
        }
        Ok(sums.into_panes())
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

impl History for Writer {
    type Draft = FileDraft;

    fn checkpoint(&self) -> HistoryResult<Checkpoint> {
        Ok(self.catalog.lock().0.checkpoint()?)
    }

    fn panes(&self, clock: Time) -> HistoryResult<Panes> {
        Ok(Panes {
            calls: self.load_panes(FileKind::CallPanes, Period::Day.range(clock).since, panes::decode_calls)?,
            ledger: self.load_panes(FileKind::LedgerPanes, clock.month().0, panes::decode_ledger)?,
            // A baseline depends on every week since the first.
            scores: self.load_panes(FileKind::ScorePanes, Time(i64::MIN), panes::decode_scores)?,
        })
    }

    fn fingerprints(&self, slices: &BTreeSet<Time>, found: &mut dyn FnMut(Time, Fingerprint)) -> HistoryResult<()> {
        let files = self.files.read();
        let covering = files[&FileKind::Records].iter().filter(|file| file.coverage.has_any(slices));
        Ok(self.read_fingerprints(covering, |stated, fingerprint| {
            if let Some(slice) = stated.map(|time| time.floor(FINGERPRINT_SLICE)).filter(|slice| slices.contains(slice))
            {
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

    fn commit(&self, commit: &Commit<Sealed>) -> HistoryResult<()> {
        let (catalog, run) = &mut *self.catalog.lock();
        run.add(&commit.progress.total());
        catalog.commit(commit, run.steps_span.map(|span| span.since))?;
        let mut files = self.files.write();
        for file in commit.drafts.iter().flat_map(|draft| &draft.files) {
            files.entry(file.kind).or_default().push(file.clone());
        }
        Ok(())
    }
}
