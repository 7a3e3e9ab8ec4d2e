//! Takes the place of the C library's file calls, for this whole program: the linker prefers these
//! definitions. So SQLite and the object store run unchanged, and each of their calls meets the [`Disk`].
#![expect(unsafe_code, reason = "it stands between the program and the kernel")]

use std::cell::Cell;
use std::ffi::{CStr, OsStr, c_char, c_int, c_long, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use libc::{AT_FDCWD, syscall};

use super::{Call, Disk, Portion};

thread_local! {
    /// The disk's own work goes straight to the kernel.
    static IS_UNSEEN: Cell<bool> = const { Cell::new(false) };
}

pub fn unseen<T>(work: impl FnOnce() -> T) -> T {
    let before = IS_UNSEEN.replace(true);
    let outcome = work();
    IS_UNSEEN.set(before);
    outcome
}

fn pass(call: Call, path: impl FnOnce() -> Option<PathBuf>, make: impl Fn(Portion) -> c_long) -> c_long {
    let path = (!IS_UNSEEN.get() && Disk::any_is_mounted()).then(|| unseen(path)).flatten();
    let Some((disk, path)) = path.and_then(|path| Some((Disk::holding(&path)?, path))) else {
        return make(Portion::All);
    };
    let make = |portion| match make(portion) {
        ..0 => Err(std::io::Error::last_os_error().raw_os_error().unwrap_or(libc::EIO)),
        result => Ok(result),
    };
    unseen(|| disk.serve(call, &path, make)).unwrap_or_else(|number| {
        // SAFETY: the pointer is to this thread's errno.
        unsafe { *libc::__errno_location() = number };
        -1
    })
}

fn path_of(file: c_int) -> impl FnOnce() -> Option<PathBuf> {
    move || std::fs::read_link(format!("/proc/self/fd/{file}")).ok()
}

/// # Safety
/// `path` must be a C string, as each of the calls below requires of its caller.
unsafe fn named(path: *const c_char) -> impl FnOnce() -> Option<PathBuf> {
    move || Some(OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes()).into())
}

// SAFETY, for all: each hands its caller's arguments to the system call that the C library would make.

/// The C library's takes `mode` only for a new file. On Linux it is passed the same way in either case.
#[unsafe(no_mangle)]
unsafe extern "C" fn open64(path: *const c_char, flags: c_int, mode: libc::mode_t) -> c_int {
    let call = if flags & libc::O_CREAT == 0 { Call::Open } else { Call::Create };
    unsafe { pass(call, named(path), |_| syscall(libc::SYS_openat, AT_FDCWD, path, flags, mode)) as c_int }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mkdir(path: *const c_char, mode: libc::mode_t) -> c_int {
    unsafe { pass(Call::Create, named(path), |_| syscall(libc::SYS_mkdirat, AT_FDCWD, path, mode)) as c_int }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn unlink(path: *const c_char) -> c_int {
    unsafe { pass(Call::Delete, named(path), |_| syscall(libc::SYS_unlinkat, AT_FDCWD, path, 0)) as c_int }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rename(from: *const c_char, to: *const c_char) -> c_int {
    unsafe { pass(Call::Rename, named(to), |_| syscall(libc::SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0)) as c_int }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pread64(file: c_int, bytes: *mut c_void, length: usize, at: i64) -> isize {
    pass(Call::Read, path_of(file), |_| unsafe { syscall(libc::SYS_pread64, file, bytes, length, at) }) as isize
}

#[unsafe(no_mangle)]
unsafe extern "C" fn read(file: c_int, bytes: *mut c_void, length: usize) -> isize {
    pass(Call::Read, path_of(file), |_| unsafe { syscall(libc::SYS_read, file, bytes, length) }) as isize
}

#[unsafe(no_mangle)]
unsafe extern "C" fn write(file: c_int, bytes: *const c_void, length: usize) -> isize {
    pass(Call::Write, path_of(file), |portion| unsafe { syscall(libc::SYS_write, file, bytes, portion.of(length)) })
        as isize
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pwrite64(file: c_int, bytes: *const c_void, length: usize, at: i64) -> isize {
    let write = |portion: Portion| unsafe { syscall(libc::SYS_pwrite64, file, bytes, portion.of(length), at) };
    pass(Call::Write, path_of(file), write) as isize
}

#[unsafe(no_mangle)]
extern "C" fn ftruncate64(file: c_int, length: i64) -> c_int {
    pass(Call::Truncate, path_of(file), |_| unsafe { syscall(libc::SYS_ftruncate, file, length) }) as c_int
}

/// The real disk need not keep anything.
#[unsafe(no_mangle)]
extern "C" fn fsync(file: c_int) -> c_int {
    pass(Call::Sync(file), path_of(file), |_| 0) as c_int
}

#[unsafe(no_mangle)]
extern "C" fn fdatasync(file: c_int) -> c_int {
    fsync(file)
}

/// Through the program's own descriptor: closing another would drop SQLite's locks on the file.
pub fn content_of(file: c_int) -> std::io::Result<Vec<u8>> {
    use std::os::fd::FromRawFd;
    use std::os::unix::fs::FileExt;
    // SAFETY: the caller of `fsync` holds it open, and it is not closed here.
    let file = std::mem::ManuallyDrop::new(unsafe { std::fs::File::from_raw_fd(file) });
    let mut content = vec![0; file.metadata()?.len() as usize];
    file.read_exact_at(&mut content, 0).map(|()| content)
}
