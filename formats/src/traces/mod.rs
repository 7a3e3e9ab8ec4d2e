//! Joins spans by their trace. A span waits in the [`TraceTable`] until its trace tells its labels, and whether its
//! tokens repeat those of another span.

mod table;
mod tree;

pub use self::table::TraceTable;

#[cfg(test)]
mod tests;
