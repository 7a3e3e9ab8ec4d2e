//! A folder whose calls are counted, and of which any one can fail or be the program's last.

pub mod calls;

use std::ffi::{c_int, c_long};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Mutex, RwLock};
use rand::rngs::StdRng;

use self::calls::{content_of, unseen};
use crate::durable::Durable;

static MOUNTED: RwLock<Vec<Arc<Disk>>> = RwLock::new(Vec::new());
static ANY_IS_MOUNTED: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Open,
    Create,
    Read,
    Write,
    Truncate,
    Sync(c_int),
    Rename,
    Delete,
}

#[derive(Clone, Copy)]
pub enum Portion {
    All,
    Half,
}

impl Portion {
    pub fn of(self, length: usize) -> usize {
        match self {
            Self::All => length,
            Self::Half => length / 2,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// The call fails, and the program goes on.
    Error,
    /// No later call has any effect. What was written stays, synced or not.
    Kill,
    /// Likewise, and what was not synced is lost, wholly or in part.
    PowerCut,
}

#[derive(Default)]
struct State {
    durable: Durable,
    calls: usize,
    plan: Option<(usize, Fault)>,
    struck: Option<(Fault, String)>,
    /// For a sabotage: the Parquet files whose sync has been put off.
    put_off: Option<Vec<(u64, Vec<u8>)>>,
}

impl State {
    fn is_dead(&self) -> bool {
        self.struck.as_ref().is_some_and(|(fault, _)| *fault != Fault::Error)
    }
}

pub struct Disk {
    pub root: PathBuf,
    state: Mutex<State>,
}

impl Disk {
    pub fn mount(root: PathBuf) -> Arc<Self> {
        let disk = Arc::new(Self { root, state: Mutex::default() });
        MOUNTED.write().push(Arc::clone(&disk));
        ANY_IS_MOUNTED.store(true, Ordering::Relaxed);
        disk
    }

    pub fn any_is_mounted() -> bool {
        ANY_IS_MOUNTED.load(Ordering::Relaxed)
    }

    pub fn holding(path: &Path) -> Option<Arc<Self>> {
        MOUNTED.read().iter().find(|disk| path.starts_with(&disk.root)).cloned()
    }

    /// Leaves only these folders.
    pub fn wipe(&self, folders: &[&str], syncs_late: bool) -> std::io::Result<()> {
        unseen(|| {
            if self.root.exists() {
                std::fs::remove_dir_all(&self.root)?;
            }
            folders.iter().try_for_each(|folder| std::fs::create_dir_all(self.root.join(folder)))?;
            *self.state.lock() =
                State { durable: Durable::all_of(&self.root)?, put_off: syncs_late.then(Vec::new), ..State::default() };
            Ok(())
        })
    }

    /// Counts calls from zero, and strikes the one with this number.
    pub fn arm(&self, plan: Option<(usize, Fault)>) {
        let mut state = self.state.lock();
        (state.calls, state.plan, state.struck) = (0, plan, None);
    }

    pub fn calls(&self) -> usize {
        self.state.lock().calls
    }

    pub fn planned_call(&self) -> Option<usize> {
        self.state.lock().plan.map(|(number, _)| number)
    }

    /// With the call that it struck.
    pub fn struck(&self) -> Option<(Fault, String)> {
        self.state.lock().struck.clone()
    }

    /// Whatever the program says from now on, nobody hears.
    pub fn is_dead(&self) -> bool {
        self.state.lock().is_dead()
    }

    /// Between two calls.
    pub fn strike(&self, fault: Fault) {
        self.state.lock().struck = Some((fault, "the end of the step".into()));
    }

    /// The program must have closed its files.
    pub fn cut_power(&self, random: &mut StdRng) -> std::io::Result<()> {
        let mut state = self.state.lock();
        state.put_off.iter_mut().for_each(Vec::clear);
        unseen(|| state.durable.lose_the_rest(&self.root, random))
    }

    pub fn sync_what_was_put_off(&self) {
        let State { durable, put_off, .. } = &mut *self.state.lock();
        put_off.iter_mut().flat_map(|files| files.drain(..)).for_each(|(id, content)| durable.keep_file(id, content));
    }

    pub fn serve(
        &self,
        call: Call,
        path: &Path,
        make: impl Fn(Portion) -> Result<c_long, c_int>,
    ) -> Result<c_long, c_int> {
        let state = &mut *self.state.lock();
        if state.is_dead() {
            return Err(libc::EIO);
        }
        state.calls += 1;
        if let Some((_, fault)) = state.plan.filter(|(number, _)| number + 1 == state.calls) {
            state.struck =
                Some((fault, format!("{call:?} of {}", path.strip_prefix(&self.root).unwrap_or(path).display())));
            return if call == Call::Write { make(Portion::Half).and(Err(libc::ENOSPC)) } else { Err(libc::EIO) };
        }
        let is_new = call == Call::Create && !path.exists();
        let result = make(Portion::All)?;
        let noted = match call {
            Call::Create if is_new => state.durable.note_new(path),
            Call::Sync(_) if path.is_dir() => state.durable.keep_folder(path),
            Call::Sync(file) => state.durable.id_of(format!("/proc/self/fd/{file}").as_ref()).and_then(|id| {
                match state.put_off.as_mut().filter(|_| path.to_string_lossy().contains(".parquet")) {
                    Some(put_off) => put_off.push((id, content_of(file)?)),
                    None => state.durable.keep_file(id, content_of(file)?),
                }
                Ok(())
            }),
            _ => Ok(()),
        };
        noted.unwrap_or_else(|error| panic!("the disk cannot follow {call:?} of {}: {error}", path.display()));
        Ok(result)
    }
}
