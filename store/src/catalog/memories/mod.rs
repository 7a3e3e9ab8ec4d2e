//! What recall and the evaluator keep. The crate `memory` knows what the JSON in these tables means.

mod episodes;
mod lessons;
mod progress;
mod scores;
mod servings;

use super::Catalog;

pub use self::episodes::{StoredMemory, Worth};
pub use self::scores::ModelScore;
pub use self::servings::Serving;

pub struct Memories<'c> {
    pub(super) db: &'c Catalog,
}
