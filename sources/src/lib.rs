//! Where records come from. A source cuts its bytes into chunks, and the dataflow's workers do the rest.
//!
//! Each chunk carries the offset at which reading resumes once it is committed. The chunks of one file or partition
//! are pushed in order and without a gap, and pushing blocks while the intake is full, which is the backpressure.

mod feed;
mod file;
mod folder;
pub mod kafka;
pub mod lines;
pub mod posted;
mod readers;
mod stamp;

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result};

pub use self::feed::{Mode, ReadProgress, ReadSettings};
pub use self::readers::{ReadOutcome, Readers, SourceStatus, Topology};

/// Large enough to spread fixed costs, small enough to decode within the processor's cache.
const CHUNK_BYTES: usize = 1 << 20;

#[derive(Clone, Debug)]
pub enum Source {
    StandardInput,
    Path(PathBuf),
    Kafka(kafka::Topic),
}

impl Source {
    pub fn is_pipe(&self) -> bool {
        match self {
            Self::StandardInput => true,
            Self::Path(path) => path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()),
            Self::Kafka(_) => false,
        }
    }

    /// Fails for what is more likely a typo than an outage.
    pub fn check(&self, settings: &ReadSettings) -> Result<()> {
        let checked = match self {
            Self::StandardInput => Ok(()),
            Self::Path(path) => path.metadata().map(drop).map_err(Into::into),
            Self::Kafka(topic) => topic.connect(settings).map(drop),
        };
        checked.with_context(|| self.to_string())
    }
}

/// Never fails, because the error would repeat the text, and a URL may hold a password.
impl From<&str> for Source {
    fn from(text: &str) -> Self {
        match text.strip_prefix("kafka://") {
            Some(address) => Self::Kafka(kafka::Topic::new(address)),
            None if text == "-" => Self::StandardInput,
            None => Self::Path(text.into()),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::StandardInput => formatter.write_str("standard input"),
            // A mistyped URL is taken for a path, and may hold a password.
            Self::Path(path) => match path
                .to_string_lossy()
                .split_once("://")
                .and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?.1)))
            {
                Some((scheme, public)) => write!(formatter, "{scheme}://{public}"),
                None => path.display().fmt(formatter),
            },
            Self::Kafka(topic) => topic.fmt(formatter),
        }
    }
}
