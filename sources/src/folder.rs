//! Reads a path: a pipe, a file through its rotations, or every file below a folder.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use foldhash::{HashMap, HashMapExt};
use rrsi_model::intake::Chunk;
use rrsi_operators::intake::Stopped;
use rrsi_support::encoding::decoded;
use walkdir::{DirEntry, WalkDir};

use crate::feed::Feed;
use crate::file::{FileReader, decompressed};
use crate::lines::{Lines, Pace};
use crate::stamp::Stamp;

const POLL: Duration = Duration::from_millis(100);
/// Looking over a large folder that has not changed takes at most one part in this many of the time.
const IDLE_RATIO: u32 = 200;
const LONGEST_POLL: Duration = Duration::from_secs(5);

/// What one look over the files found.
#[derive(Default)]
struct Pass {
    has_read: bool,
    problems: Vec<String>,
}

pub fn read_path(path: &Path, feed: &Feed) -> Result<()> {
    let kind = path.metadata()?.file_type();
    if kind.is_file() {
        let mut open = (File::open(path)?, FileReader::new(path, feed)?);
        repeat(feed, || read_open_file(path, &mut open, feed))
    } else if kind.is_dir() {
        let mut known = HashMap::new();
        repeat(feed, || read_folder(path, &mut known, feed))
    } else {
        read_stream(&path.to_string_lossy(), decompressed(path, File::open(path)?)?, feed)
    }
}

/// A stream has no offset: what it repeats is dropped as resends.
pub fn read_stream(name: &str, bytes: impl Read, feed: &Feed) -> Result<()> {
    let mut lines = Lines::new(decoded(bytes), Pace::AsItComes);
    while let Some(piece) =
        lines.next_piece().with_context(|| format!("cannot read past line {}", lines.lines_read()))?
    {
        feed.inlet.push(Chunk::new(feed.origin, name.to_owned(), piece.bytes, piece.framing, None))?;
    }
    Ok(())
}

/// Reading to the end is one pass. Following is passes until the inlet closes.
fn repeat(feed: &Feed, mut pass: impl FnMut() -> Result<Pass>) -> Result<()> {
    loop {
        let began = Instant::now();
        let Pass { has_read, problems } = pass()?;
        if !feed.follows() {
            ensure!(problems.is_empty(), "{}", problems.join("\n"));
        }
        if !feed.follows() || feed.inlet.is_closed() {
            return Ok(());
        }
        feed.note_problem(problems.into_iter().next());
        feed.state.lock().read_up_to = Some(began);
        std::thread::sleep(if has_read { POLL } else { (IDLE_RATIO * began.elapsed()).clamp(POLL, LONGEST_POLL) });
    }
}

/// The file stays open, so what was written just before it was rotated away is still read.
fn read_open_file(path: &Path, (file, reader): &mut (File, FileReader), feed: &Feed) -> Result<Pass> {
    let open = file.metadata()?;
    // A writer that has not yet reopened its log leaves the new file empty.
    let is_replaced =
        path.metadata().is_ok_and(|named| (named.dev(), named.ino()) != (open.dev(), open.ino()) && named.len() > 0);
    let mut problems = Vec::new();
    if is_replaced {
        problems.extend(reader.read(path, file, true, feed).err().map(|error| format!("{error:#}")));
        *file = File::open(path)?;
        *reader = FileReader::new(path, feed)?;
    }
    reader.catch_up(Stamp::of(&file.metadata()?), feed, |reader| reader.read(path, file, !feed.follows(), feed))?;
    problems.extend(reader.problem.clone());
    // One file is cheap to look at, so it never gets the long pause of an idle folder.
    Ok(Pass { has_read: true, problems })
}

/// A rotated file turns up under its new name, and what it repeats is dropped as resends.
fn read_folder(folder: &Path, known: &mut HashMap<PathBuf, FileReader>, feed: &Feed) -> Result<Pass> {
    let mut earlier = std::mem::take(known);
    let mut pass = Pass::default();
    for entry in files_below(folder, &feed.settings.skipped_folders) {
        let visited = entry.map_err(anyhow::Error::from).and_then(|entry| {
            let path = entry.path();
            let mut reader = earlier.remove(path).map_or_else(|| FileReader::new(path, feed), Ok)?;
            let read = |reader: &mut FileReader| reader.read(path, &File::open(path)?, !feed.follows(), feed);
            pass.has_read |= reader.catch_up(Stamp::of(&entry.metadata()?), feed, read)?;
            pass.problems.extend(reader.problem.iter().map(|problem| format!("{}: {problem}", path.display())));
            known.insert(path.to_owned(), reader);
            Ok(())
        });
        match visited {
            Err(error) if error.is::<Stopped>() => return Err(error),
            visited => pass.problems.extend(visited.err().map(|error| format!("{error:#}"))),
        }
    }
    Ok(pass)
}

/// Every file below the folder, by name, except hidden ones and those in the skipped folders.
fn files_below(folder: &Path, skipped: &[PathBuf]) -> impl Iterator<Item = walkdir::Result<DirEntry>> {
    let own: Vec<PathBuf> = skipped.iter().filter_map(|path| path.canonicalize().ok()).collect();
    let is_wanted = move |entry: &DirEntry| {
        let is_own = entry.file_type().is_dir() && entry.path().canonicalize().is_ok_and(|path| own.contains(&path));
        entry.depth() == 0 || !(is_own || entry.file_name().as_encoded_bytes().starts_with(b"."))
    };
    let entries = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_wanted);
    entries.filter(|entry| entry.as_ref().ok().is_none_or(|entry| entry.file_type().is_file()))
}
