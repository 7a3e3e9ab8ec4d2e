//! Writes a migration's rows of one kind, commit by commit, into files of a bounded size.

use crate::Result;
use crate::files::builder::{FileBuilder, NewFile};
use crate::files::panes::AT_ONCE;
use crate::files::table::Rows;
use crate::files::{FileEntry, FileKind};
use crate::objects::Objects;

/// A late record has a whole file of summaries read while its worker waits.
const ROWS_PER_FILE: usize = 20_000;

pub(super) struct NextFile<T> {
    kind: FileKind,
    encode: fn(&mut Rows, &[T], i64),
    /// Each with its commit.
    rows: Vec<(i64, Vec<T>)>,
    row_count: usize,
    written: Vec<FileEntry>,
}

impl<T: Clone> NextFile<T> {
    pub fn new(kind: FileKind, encode: fn(&mut Rows, &[T], i64)) -> Self {
        Self { kind, encode, rows: Vec::new(), row_count: 0, written: Vec::new() }
    }

    pub fn add(&mut self, commit: i64, rows: &[T], objects: &Objects) -> Result<()> {
        for some in rows.chunks(AT_ONCE) {
            self.rows.push((commit, some.to_vec()));
            self.row_count += some.len();
            if self.row_count >= ROWS_PER_FILE {
                self.write(objects)?;
            }
        }
        Ok(())
    }

    /// Returns all that it has written.
    pub fn finish(mut self, objects: &Objects) -> Result<Vec<FileEntry>> {
        self.write(objects)?;
        Ok(self.written)
    }

    fn write(&mut self, objects: &Objects) -> Result<()> {
        let Some(((first_commit, _), (last_commit, _))) = self.rows.first().zip(self.rows.last()) else {
            return Ok(());
        };
        let mut file = NewFile::of_commit(self.kind, *last_commit, &objects.location_of_new_files);
        file.entry.first_commit = *first_commit;
        let mut builder = FileBuilder::new(file)?;
        for (commit, some) in self.rows.drain(..) {
            builder.write(|rows| (self.encode)(rows, &some, commit))?;
        }
        let (entry, content) = builder.finish()?;
        objects.put(&entry.path, content)?;
        self.written.push(entry);
        self.row_count = 0;
        Ok(())
    }
}
