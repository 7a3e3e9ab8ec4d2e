//! The one writer of a data folder's history.

use std::sync::Arc;

use parking_lot::Mutex;
use rrsi_config::{Harness, Storage};
use rrsi_model::history::{Access, Commit, Committer, History, HistoryResult, RecoveryState};
use rrsi_model::intake::Tally;
use rrsi_model::pane::window::Period;
use rrsi_model::time::Time;

use crate::catalog::manifest::KeptView;
use crate::catalog::{Catalog, FORMAT_VERSION};
use crate::files::{FileEntry, FileKind};
use crate::folder::{Folder, Lock};
use crate::history::{FileHistory, FileListChange, Listing};
use crate::location::{Location, location_of, path_in};
use crate::staging::Sealed;
use crate::storage_url::StorageUrl;
use crate::{Result, StoreError};

type Observer = Box<dyn Fn(&FileListChange) + Send>;

pub struct Writer {
    pub(crate) state: Mutex<CatalogState>,
    pub(crate) history: Arc<FileHistory>,
    pub(crate) folder: Folder,
    /// Held by whatever writes files outside a commit.
    pub(crate) compacting: Mutex<()>,
    shared: Option<Location>,
    kept_nodes: usize,
    _lock: Lock,
}

/// Locked together, so that every change is recorded, applied and passed on in one order.
pub(crate) struct CatalogState {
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
        catalog
            .atomically(|| catalog.manifest().check_is_original().and_then(|()| catalog.manifest().note_opening()))?;
        let find = |place| Location::find_or_create(catalog.manifest().outside_locations()?, place);
        let shared = settings.storage.shared.as_deref().map(find).transpose()?;
        shared.iter().try_for_each(|shared| catalog.manifest().record_location(shared))?;
        let of_kind = |kind: &FileKind| Ok((*kind, catalog.manifest().files(*kind, i64::MAX)?));
        let listing = Listing {
            last_commit: catalog.manifest().checkpoint()?.commit,
            expired_before: catalog.manifest().expired_before()?,
            locations: catalog.manifest().locations()?.all(),
            files: FileKind::ALL.iter().map(of_kind).collect::<Result<_>>()?,
            rejected_bytes_today: catalog.manifest().rejected_bytes_kept(Time::now())?,
            processes: 1,
        };
        let history = Arc::new(FileHistory::new(listing, shared.as_ref(), settings)?);
        let state = Mutex::new(CatalogState { catalog, run: Tally::default(), observer: None });
        let folder = folder.clone();
        let kept_nodes = settings.memory.spans;
        let writer = Self { state, history, folder, compacting: Mutex::default(), shared, kept_nodes, _lock: lock };
        // Files that have been moved must be found before they are read. If the place is away, the compactor says so.
        let known = writer.history.objects.locations.all();
        let is_new =
            |place: &&str| known.len() > 1 && known.iter().all(|known| known.place != StorageUrl::from(*place));
        settings.storage.places().map(|(_, place)| place).filter(is_new).for_each(|place| drop(writer.adopt(place)));
        Ok(writer)
    }

    /// The location in this place, once it is known to be there.
    pub(crate) fn adopt(&self, place: &str) -> Result<Location> {
        let known = self.state.lock().catalog.manifest().outside_locations()?;
        let location = Location::find_or_create(known.clone(), place)?;
        if !known.contains(&location) {
            self.change(&FileListChange::Adopted(location.clone()), |catalog| {
                catalog.manifest().record_location(&location)
            })?;
        }
        Ok(location)
    }

    /// When the session's newest committed step ended. The index in memory rules out most that have none.
    pub fn session_end(&self, id: &str) -> HistoryResult<Option<Time>> {
        Ok(self.history.sessions(&[id])?.pop().and_then(|(_, session)| session.ended_at))
    }

    /// Which of the user's views and metrics the next dataflow keeps.
    pub fn keep_views(&self, wanted: &[(String, i64, bool)], can_fill: bool) -> Result<Vec<KeptView>> {
        self.state.lock().catalog.manifest().keep_views(wanted, can_fill)
    }

    pub fn newest_step(&self) -> Result<Option<Time>> {
        Ok(self.state.lock().catalog.manifest().checkpoint()?.newest_step)
    }

    pub fn shared(&self) -> Option<&Location> {
        self.shared.as_ref()
    }

    /// For a dataflow whose clock is at `wall_clock`, or else at the newest step.
    pub fn access(self: &Arc<Self>, wall_clock: Option<Time>) -> Result<Access<FileHistory>> {
        if self.state.lock().catalog.format()? != FORMAT_VERSION {
            return Err(StoreError::NotUpgraded(self.folder.path().to_owned()));
        }
        let checkpoint = self.state.lock().catalog.manifest().checkpoint()?;
        let spans = self.state.lock().catalog.manifest().stored_spans()?;
        let clock = wall_clock.or(checkpoint.newest_step);
        let files = self.history.files.read();
        let horizons = clock.into_iter().flat_map(|clock| {
            [
                (FileKind::CallPanes, Period::Day.range(clock).since),
                (FileKind::LedgerPanes, clock.month().0),
                // A baseline depends on every week since the first.
                (FileKind::ScorePanes, Time::MIN),
                (FileKind::ViewPanes, clock),
            ]
        });
        let pane_files =
            horizons.flat_map(|(kind, since)| files[&kind].iter().filter(move |file| file.max_ts >= since));
        let recovery = RecoveryState { checkpoint, clock, pane_files: pane_files.cloned().collect(), spans };
        Ok(Access { history: Arc::clone(&self.history), committer: Some(Arc::clone(self) as _), recovery })
    }

    /// Gives `begin` the list for the other processes, and `observer` each change after it.
    pub fn replicate(
        &self,
        processes: usize,
        begin: impl FnOnce(Listing),
        observer: impl Fn(&FileListChange) + Send + 'static,
    ) -> Result<()> {
        let mut state = self.state.lock();
        let rejected_bytes_today = state.catalog.manifest().rejected_bytes_kept(Time::now())?;
        let files = self.history.files.read().clone();
        self.history.rejection_budget.share_among(processes);
        let last_commit = self.history.last_commit();
        let expired_before = self.history.expired_before();
        let locations = state.catalog.manifest().outside_locations()?;
        begin(Listing { last_commit, expired_before, locations, files, rejected_bytes_today, processes });
        state.observer = Some(Box::new(observer));
        Ok(())
    }

    /// Copies every file that is in none of these places to where new ones go, so that other machines
    /// can read it. Returns how many there were.
    pub fn gather_files(&self, storage: &Storage) -> Result<usize> {
        let objects = &self.history.objects;
        let _alone = self.compacting.lock();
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
        let change = FileListChange::Replaced { inputs: inputs.to_vec(), by: by.clone() };
        self.change(&change, |catalog| catalog.manifest().replace_files(inputs, by.as_ref()))
    }

    pub(crate) fn expire_before(&self, time: Time) -> Result<()> {
        let time = time.max(self.history.expired_before());
        self.change(&FileListChange::ExpiredBefore(time), |catalog| catalog.manifest().set_expired_before(time))
    }

    fn change(&self, change: &FileListChange, record: impl FnOnce(&Catalog) -> Result<()>) -> Result<()> {
        self.history.prepare_for(change)?;
        let state = self.state.lock();
        self.history.apply_once(change, || record(&state.catalog))?;
        state.observer.iter().for_each(|observer| observer(change));
        Ok(())
    }
}

impl Committer<Sealed> for Writer {
    fn commit(&self, commit: &Commit<Sealed>) -> HistoryResult<()> {
        let CatalogState { catalog, run, observer } = &mut *self.state.lock();
        run.add(&commit.progress.total());
        let files = commit.staged.iter().flat_map(|staged| &staged.files).cloned().collect();
        let change = FileListChange::Committed { id: commit.id, files };
        let record = || {
            catalog.manifest().commit(commit, run.steps_span.map(|span| span.since))?;
            catalog.manifest().change_traces(commit.staged.iter().map(|staged| &staged.traces), self.kept_nodes)
        };
        self.history.apply_once(&change, || catalog.atomically(record))?;
        observer.iter().for_each(|observer| observer(&change));
        Ok(())
    }
}
