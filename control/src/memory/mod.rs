//! What is learned from finished sessions: they are remembered and scored in [`study`], what they
//! recalled is judged in [`judging`], and what has lost its value goes in [`forgetting`].

mod evaluator;
mod forgetting;
mod judging;
mod shelf;
mod study;

use rrsi_model::episode::Episode;
use rrsi_model::query::{Query, Snapshot, Sql};

pub use self::shelf::{Shelf, working_memory};
pub use self::study::{Study, Work};
use crate::{Control, Result};

impl<S: Sql> Control<S> {
    /// Of those that have finished.
    fn episodes(&mut self, sessions: impl IntoIterator<Item = String>, snapshot: Snapshot) -> Result<Vec<Episode>> {
        let query = Query::new("SELECT * FROM episodes ORDER BY session_id", snapshot).of_sessions(sessions);
        Ok(self.sql.ask(&query)?.into_rows()?)
    }
}
