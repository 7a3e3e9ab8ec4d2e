//! Where records come from. A source cuts its bytes into chunks; workers do the rest.

mod file;
mod following;
mod growing;
pub mod kafka;
pub mod lines;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::Result;
use indicatif::ProgressBar;
use rrsi_model::intake::Mark;
use rrsi_operators::intake::Intake;

pub use self::following::Follower;
pub use self::kafka::LagReporter;
use crate::site::Site;

/// Large enough to spread fixed costs, small enough to decode within the processor's cache.
const CHUNK_BYTES: usize = 1 << 20;

#[derive(Clone, Debug)]
pub enum Source {
    StandardInput,
    Path(PathBuf),
    Kafka(kafka::Topic),
}

/// What a source reads into.
pub struct Feed<'a> {
    pub origin: usize,
    pub site: &'a Site,
    pub intake: &'a Intake,
    pub positions: &'a BTreeMap<String, Mark>,
    pub bar: &'a ProgressBar,
}

impl Source {
    pub fn read(&self, feed: &Feed<'_>) -> Result<Option<LagReporter>> {
        match self {
            Self::StandardInput => file::read_stream("-", std::io::stdin().lock(), feed).map(|()| None),
            Self::Path(path) => file::read_path(path, feed).map(|()| None),
            Self::Kafka(topic) => kafka::read(topic, feed).map(Some),
        }
    }
}

/// Never fails, because the error would repeat the text, and a URL may hold a password.
impl FromStr for Source {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match text.strip_prefix("kafka://") {
            Some(address) => Self::Kafka(kafka::Topic::new(address)),
            None if text == "-" => Self::StandardInput,
            None => Self::Path(text.into()),
        })
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::StandardInput => formatter.write_str("standard input"),
            Self::Path(path) => path.display().fmt(formatter),
            Self::Kafka(topic) => topic.fmt(formatter),
        }
    }
}
