//! Takes out of recall what has lost its value. History stays as it is.

use std::collections::BTreeMap;

use rrsi_model::decision::Decision;
use rrsi_model::lesson::{LessonState, LessonStatus};
use rrsi_model::memory::Memory;
use rrsi_model::query::{Snapshot, Sql};
use rrsi_model::time::DAY;

use crate::lessons::SESSIONS_PER_ERROR;
use crate::{Control, Result};

/// Each takes a look through all memories.
const ERRORS_AT_ONCE: usize = 8;

impl<S: Sql> Control<S> {
    /// Returns how many memories went, and the decisions on the drafts that they left behind.
    pub fn forget(&mut self) -> Result<(usize, Vec<Decision>)> {
        let (snapshot, settings) = (self.snapshot()?, self.config.harness.recall);
        let oldest = snapshot.now - settings.max_days.get() * DAY;
        let fading = self.catalog.fading_memories(snapshot.now, oldest, settings.memories.get())?;
        let drafts = self.condense(&fading, snapshot)?;
        self.catalog.atomically(|| {
            fading.iter().try_for_each(|memory| self.catalog.forget(&memory.session_id))?;
            for mut state in self.catalog.lessons()?.into_iter().filter(LessonState::is_served) {
                if state.fresh_at < oldest {
                    state.end(LessonStatus::Withdrawn, format!("no session has had it for {} days", settings.max_days));
                    self.catalog.record_lesson(&state, None)?;
                }
            }
            self.catalog.prune_servings(snapshot.wall_now)
        })?;
        Ok((fading.len(), drafts))
    }

    /// An error too rare to be a finding in any one day may still have been met often enough.
    fn condense(&mut self, fading: &[Memory], snapshot: Snapshot) -> Result<Vec<Decision>> {
        let settings = &self.config.harness.reflector;
        let mut groups: BTreeMap<_, Vec<&Memory>> = BTreeMap::new();
        for memory in
            fading.iter().filter(|memory| settings.draft_lessons && memory.succeeded && memory.error.is_some())
        {
            groups.entry((&memory.agent, &memory.tenant, &memory.error)).or_default().push(memory);
        }
        let (mut groups, mut sessions) = (Vec::from_iter(groups.into_values()), Vec::new());
        groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
        for group in groups.iter().take(ERRORS_AT_ONCE) {
            let alike = self.catalog.sessions_like(group[0], SESSIONS_PER_ERROR)?;
            if alike.len() >= settings.lesson_sessions.get() as usize {
                sessions.extend(alike);
            }
        }
        if sessions.is_empty() { Ok(Vec::new()) } else { self.draft_from(sessions, snapshot) }
    }
}
