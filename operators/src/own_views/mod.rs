//! The user's own live views and metrics. SQL is planned elsewhere; here each is a [`Program`] that turns rows into sums.
//!
//! A view is a chain of stages, one for each `GROUP BY`. The workers fold steps or sessions into panes of the first,
//! which are committed. Differential sums them, and each change of a sum is folded into the next stage, or becomes a row.
//!
//! **Invariant:** a commit has all the panes of a view, or else records that the view has failed.

mod evaluator;
mod keep;
mod program;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rrsi_model::pane::Panes;
use rrsi_model::pane::views::Encoded;

pub use self::evaluator::{Evaluator, ViewSums};
pub(crate) use self::keep::keep_views;
pub use self::program::{Definition, Group, Input, Inputs, NEVER, Program, ProgramResult, Programs, Role, keys_of};
use crate::rows::Rows;

/// Those of one epoch.
pub struct OwnViews {
    pub inputs: Arc<dyn Inputs>,
    pub all: Vec<OwnView>,
    /// What has been read from history, until the first worker takes it.
    pub fills: Mutex<Vec<Panes>>,
}

pub struct OwnView {
    /// Its number in the catalog.
    pub id: i64,
    pub program: Arc<dyn Program>,
    /// The last commit that it must be filled from, unless its panes cover all of history.
    pub fill_up_to: Option<i64>,
    /// By group. Only the first process has them.
    pub rows: Rows<Encoded, Encoded>,
    is_shown: AtomicBool,
    failure: OnceLock<String>,
}

impl OwnView {
    pub fn new(id: i64, program: Arc<dyn Program>, fill_up_to: Option<i64>) -> Self {
        Self { id, program, fill_up_to, rows: Rows::default(), is_shown: false.into(), failure: OnceLock::new() }
    }

    pub fn definition(&self) -> &Definition {
        self.program.definition()
    }

    /// Whether its rows cover all of history.
    pub fn is_shown(&self) -> bool {
        self.is_shown.load(Ordering::Acquire)
    }

    /// It is then no longer kept.
    pub fn failure(&self) -> Option<&str> {
        self.failure.get().map(String::as_str)
    }

    /// Only the first cause counts.
    fn fail(&self, cause: &str) {
        self.failure.get_or_init(|| cause.to_owned());
    }
}
