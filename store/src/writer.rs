//! The one writer of a data folder's history.

use std::sync::Arc;

use parking_lot::Mutex;
use rrsi_model::config::{Harness, Storage};
use rrsi_model::history::{Access, Commit, Committer, History, HistoryResult, Opening};
use rrsi_model::intake::Tally;
use rrsi_model::pane::window::Period;
use rrsi_model::time::Time;

use crate::catalog::Catalog;
use crate::draft::Sealed;
use crate::files::{FileEntry, FileKind};
use crate::folder::{Folder, Lock};
use crate::format::FORMAT_VERSION;
use crate::history::{Change, FileHistory, Listing};
use crate::location::{Location, location_of, path_in};
use crate::place::Place;
use crate::{Result, StoreError};

type Observer = Box<dyn Fn(&Change) + Send>;

pub struct Writer {
    pub(crate) books: Mutex<Books>,
    pub(crate) history: Arc<FileHistory>,
    pub(crate) folder: Folder,
    /// Held by whatever writes files outside a commit.
    pub(crate) compacting: Mutex<()>,
    shared: Option<Location>,
    kept_nodes: usize,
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
        folder.make_folders()?;
        catalog.atomically(|| catalog.check_is_original().and_then(|()| catalog.note_opening()))?;
        let find = |place| Location::find_or_create(catalog.outside_locations()?, place);
        let shared = settings.storage.shared.as_deref().map(find).transpose()?;
        shared.iter().try_for_each(|shared| catalog.record_location(shared))?;
        let of_kind = |kind: &FileKind| Ok((*kind, catalog.files(*kind, i64::MAX)?));
        let listing = Listing {
            last_commit: catalog.checkpoint()?.commit,
            expired_before: catalog.expired_before()?,
            locations: catalog.locations()?.all(),
            files: FileKind::ALL.iter().map(of_kind).collect::<Result<_>>()?,
            rejected_bytes_today: catalog.rejected_bytes_kept(Time::now())?,
            processes: 1,
        };
        let history = Arc::new(FileHistory::new(listing, shared.as_ref(), settings)?);
        let books = Mutex::new(Books { catalog, run: Tally::default(), observer: None });
        let (folder, kept_nodes) = (folder.clone(), settings.memory.spans);
        let writer = Self { books, history, folder, compacting: Mutex::default(), shared, kept_nodes, _lock: lock };
        // Files that have been moved must be found before they are read. If the place is away, the compactor says so.
        let known = writer.history.objects.locations.all();
        let is_new = |place: &&str| known.len() > 1 && known.iter().all(|known| known.place != Place::from(*place));
        settings.storage.places().map(|(_, place)| place).filter(is_new).for_each(|place| drop(writer.adopt(place)));
        Ok(writer)
    }

    /// The location in this place, once it is known to be there.
    pub(crate) fn adopt(&self, place: &str) -> Result<Location> {
        let known = self.books.lock().catalog.outside_locations()?;
        let location = Location::find_or_create(known.clone(), place)?;
        if !known.contains(&location) {
            self.change(&Change::Adopted(location.clone()), |catalog| catalog.record_location(&location))?;
        }
        Ok(location)
    }

    /// When the session's newest committed step ended. The index in memory rules out most that have none.
    pub fn session_end(&self, id: &str) -> HistoryResult<Option<Time>> {
        Ok(self.history.sessions(&[id])?.pop().and_then(|(_, session)| session.ended_at))
    }

    pub fn shared(&self) -> Option<&Location> {
        self.shared.as_ref()
    }

    /// For a dataflow whose clock is at `wall_clock`, or else at the newest step.
    pub fn access(self: &Arc<Self>, wall_clock: Option<Time>) -> Result<Access<FileHistory>> {
        if self.books.lock().catalog.format()? != FORMAT_VERSION {
            return Err(StoreError::NotUpgraded(self.folder.path().to_owned()));
        }
        let checkpoint = self.books.lock().catalog.checkpoint()?;
        let spans = self.books.lock().catalog.stored_spans()?;
        let (clock, files) = (wall_clock.or(checkpoint.newest_step), self.history.files.read());
        let horizons = clock.into_iter().flat_map(|clock| {
            [
                (FileKind::CallPanes, Period::Day.range(clock).since),
                (FileKind::LedgerPanes, clock.month().0),
                // A baseline depends on every week since the first.
                (FileKind::ScorePanes, Time::MIN),
            ]
        });
        let pane_files =
            horizons.flat_map(|(kind, since)| files[&kind].iter().filter(move |file| file.max_ts >= since));
        let opening = Opening { checkpoint, clock, pane_files: pane_files.cloned().collect(), spans };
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
        let (last_commit, expired_before) = (self.history.last_commit(), self.history.expired_before());
        let locations = books.catalog.outside_locations()?;
        begin(Listing { last_commit, expired_before, locations, files, rejected_bytes_today, processes });
        books.observer = Some(Box::new(observer));
        Ok(())
    }

    /// Copies every file that is in none of these places to where new ones go, so that other machines
    /// can read it. Returns how many there were.
    pub fn gather_files(&self, storage: &Storage) -> Result<usize> {
        let (objects, _alone) = (&self.history.objects, self.compacting.lock());
        let mut reachable = objects.locations.all();
        reachable.retain(|location| storage.places().any(|(_, place)| location.place == place.into()));
        let mut files = Vec::from_iter(self.history.files.read().values().flatten().cloned());
        files.retain(|file| reachable.iter().all(|location| location.name != location_of(&file.path)));
        for file in &files {
            self.replace(std::slice::from_ref(file), Some(self.copy(file, &objects.location_of_new_files)?))?;
        }
        Ok(files.len())
    }

    /// As it is, under the same name. It does not count until it replaces the other.
    pub(crate) fn copy(&self, file: &FileEntry, location: &str) -> Result<FileEntry> {
        let copy = FileEntry { path: path_in(location, &file.path), ..file.clone() };
        if location != location_of(&file.path) {
            self.history.objects.put(&copy.path, self.history.objects.content(file)?.into())?;
        }
        Ok(copy)
    }

    pub(crate) fn replace(&self, inputs: &[FileEntry], by: Option<FileEntry>) -> Result<()> {
        let change = Change::Replaced { inputs: inputs.to_vec(), by: by.clone() };
        self.change(&change, |catalog| catalog.replace_files(inputs, by.as_ref()))
    }

    pub(crate) fn expire_before(&self, time: Time) -> Result<()> {
        let time = time.max(self.history.expired_before());
        self.change(&Change::ExpiredBefore(time), |catalog| catalog.set_expired_before(time))
    }

    fn change(&self, change: &Change, record: impl FnOnce(&Catalog) -> Result<()>) -> Result<()> {
        let books = self.books.lock();
        self.history.apply_once(change, || record(&books.catalog))?;
        books.observer.iter().for_each(|observer| observer(change));
        Ok(())
    }
}

impl Committer<Sealed> for Writer {
    fn commit(&self, commit: &Commit<Sealed>) -> HistoryResult<()> {
        let Books { catalog, run, observer } = &mut *self.books.lock();
        run.add(&commit.progress.total());
        let files = commit.drafts.iter().flat_map(|draft| &draft.files).cloned().collect();
        let change = Change::Committed { id: commit.id, files };
        let record = || {
            catalog.commit(commit, run.steps_span.map(|span| span.since))?;
            catalog.change_traces(commit.drafts.iter().map(|draft| &draft.traces), self.kept_nodes)
        };
        self.history.apply_once(&change, || catalog.atomically(record))?;
        observer.iter().for_each(|observer| observer(&change));
        Ok(())
    }
}
