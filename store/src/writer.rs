//! The one writer of a data folder's history.

use std::sync::Arc;

use parking_lot::Mutex;
use rrsi_model::config::Harness;
use rrsi_model::history::{Access, Commit, Committer, History, HistoryResult, Opening};
use rrsi_model::intake::Tally;
use rrsi_model::pane::window::Period;
use rrsi_model::time::Time;

use crate::catalog::Catalog;
use crate::draft::Sealed;
use crate::files::{FileEntry, FileKind};
use crate::folder::{Folder, Lock};
use crate::history::{Change, FileHistory, Listing};
use crate::location::{Location, location_of};
use crate::objects::Objects;
use crate::{Result, StoreError};

type Observer = Box<dyn Fn(&Change) + Send>;

pub struct Writer {
    pub(crate) books: Mutex<Books>,
    pub(crate) history: Arc<FileHistory>,
    shared: Option<Location>,
    _lock: Lock,
}

/// Locked together, so that every change is recorded, applied and passed on in one order.
pub(crate) struct Books {
    pub catalog: Catalog,
    /// What this run has committed.
    run: Tally,
    observer: Option<Observer>,
}

impl Writer {
    pub fn open(folder: &Folder, settings: &Harness) -> Result<Self> {
        let catalog = Catalog::open(folder)?;
        let lock = folder.lock_for_writing()?;
        let shared = settings.storage.shared.as_deref().map(|place| catalog.adopt(place)).transpose()?;
        let of_kind = |kind: &FileKind| Ok((*kind, catalog.files(*kind, i64::MAX)?));
        let listing = Listing {
            last_commit: catalog.checkpoint()?.commit,
            files: FileKind::ALL.iter().map(of_kind).collect::<Result<_>>()?,
            rejected_bytes_today: catalog.rejected_bytes_kept(Time::now())?,
            processes: 1,
        };
        let objects = Objects::of(&catalog, listing.files.values().flatten(), shared.as_ref())?;
        let history = Arc::new(FileHistory::new(objects, listing, settings));
        let books = Mutex::new(Books { catalog, run: Tally::default(), observer: None });
        Ok(Self { books, history, shared, _lock: lock })
    }

    pub fn shared(&self) -> Option<&Location> {
        self.shared.as_ref()
    }

    /// For a dataflow whose clock is at `wall_clock`, or else at the newest step.
    pub fn access(self: &Arc<Self>, wall_clock: Option<Time>) -> Result<Access<FileHistory>> {
        let checkpoint = self.books.lock().catalog.checkpoint()?;
        let (clock, files) = (wall_clock.or(checkpoint.newest_step), self.history.files.read());
        let horizons = clock.into_iter().flat_map(|clock| {
            [
                (FileKind::CallPanes, Period::Day.range(clock).since),
                (FileKind::LedgerPanes, clock.month().0),
                // A baseline depends on every week since the first.
                (FileKind::ScorePanes, Time(i64::MIN)),
            ]
        });
        let pane_files =
            horizons.flat_map(|(kind, since)| files[&kind].iter().filter(move |file| file.max_ts >= since));
        let opening = Opening { checkpoint, clock, pane_files: pane_files.cloned().collect() };
        Ok(Access { history: Arc::clone(&self.history), committer: Some(Arc::clone(self) as _), opening })
    }

    /// Gives `begin` the list for the other processes, and `observer` each change after it.
    pub fn replicate(
        &self,
        processes: usize,
        begin: impl FnOnce(Listing),
        observer: impl Fn(&Change) + Send + 'static,
    ) -> Result<()> {
        let mut books = self.books.lock();
        let rejected_bytes_today = books.catalog.rejected_bytes_kept(Time::now())?;
        let files = self.history.files.read().clone();
        self.history.rejection_budget.share_among(processes);
        begin(Listing { last_commit: self.history.last_commit(), files, rejected_bytes_today, processes });
        books.observer = Some(Box::new(observer));
        Ok(())
    }

    /// Copies every file that is elsewhere to where new ones go, so that other machines can read it.
    /// Returns how many there were.
    pub fn gather_files(&self) -> Result<usize> {
        let objects = &self.history.objects;
        let mut files = Vec::from_iter(self.history.files.read().values().flatten().cloned());
        files.retain(|file| location_of(&file.path) != objects.location_of_new_files());
        for file in &files {
            let content = objects.get(&file.path)?.ok_or_else(|| StoreError::in_file(&file.path, "it is missing"))?;
            let copy = FileEntry { path: objects.new_path(file.kind, file.last_commit), ..file.clone() };
            objects.put(&copy.path, content.into())?;
            self.replace(std::slice::from_ref(file), copy)?;
        }
        Ok(files.len())
    }

    pub(crate) fn replace(&self, inputs: &[FileEntry], by: FileEntry) -> Result<()> {
        let (books, change) = (self.books.lock(), Change::Replaced { inputs: inputs.to_vec(), by: by.clone() });
        self.history.apply_once(&change, || books.catalog.replace_files(inputs, &by))?;
        books.observer.iter().for_each(|observer| observer(&change));
        Ok(())
    }
}

impl Committer<Sealed> for Writer {
    fn commit(&self, commit: &Commit<Sealed>) -> HistoryResult<()> {
        let Books { catalog, run, observer } = &mut *self.books.lock();
        run.add(&commit.progress.total());
        let files = commit.drafts.iter().flat_map(|draft| &draft.files).cloned().collect();
        let change = Change::Committed { id: commit.id, files };
        self.history.apply_once(&change, || catalog.commit(commit, run.steps_span.map(|span| span.since)))?;
        observer.iter().for_each(|observer| observer(&change));
        Ok(())
    }
}
