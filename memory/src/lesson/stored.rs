//! Lessons in the catalog.

use rrsi_store::Result;
use rrsi_store::catalog::Catalog;

use super::LessonState;

pub fn find(catalog: &Catalog, id: &str) -> Result<Option<LessonState>> {
    catalog.memories().lesson(id)
}

/// Oldest first.
pub fn all(catalog: &Catalog) -> Result<Vec<LessonState>> {
    catalog.memories().lessons()
}

/// The journal gets an entry only for a new status or scope.
pub fn save(catalog: &Catalog, state: &LessonState, person: Option<&str>) -> Result<()> {
    catalog.atomically(|| {
        let before = find(catalog, &state.id)?;
        if before.is_none_or(|before| before.status != state.status || before.widened_by != state.widened_by) {
            catalog.journal().record_lesson(&state.id, state, person)?;
        }
        catalog.memories().put_lesson(&state.id, state)
    })
}
