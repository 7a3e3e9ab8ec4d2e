//! Takes out of recall what has lost its value. History stays as it is.

use rrsi_model::time::Time;
use std::collections::BTreeMap;

use rrsi_decisions::query::Snapshot;
use rrsi_model::time::DAY;
use rrsi_store::Workspace;

use crate::Result;
use crate::lesson::Sighting;
use crate::lesson::{self, LessonState, LessonStatus, SESSIONS_PER_ERROR};
use crate::recall::Memory;

/// Each takes a look through all memories.
const ERRORS_AT_ONCE: usize = 8;

/// The memories that have lost their value.
pub fn fading(workspace: &Workspace, snapshot: Snapshot) -> Result<Vec<Memory>> {
    let settings = workspace.config.harness.recall;
    let oldest = snapshot.now - settings.max_days.get() * DAY;
    Ok(workspace.catalog.memories().fading_memories(snapshot.now, oldest, settings.memories.get())?)
}

/// Also withdraws the lessons that no session has had for as long as a memory lasts.
pub fn forget(workspace: &Workspace, fading: &[Memory], snapshot: Snapshot) -> Result<()> {
    let settings = workspace.config.harness.recall;
    let oldest = snapshot.now - settings.max_days.get() * DAY;
    workspace.catalog.atomically(|| {
        fading.iter().try_for_each(|memory| workspace.catalog.memories().forget(&memory.session_id))?;
        for mut state in lesson::all(&workspace.catalog)?.into_iter().filter(LessonState::is_served) {
            if state.fresh_at < oldest {
                state.end(LessonStatus::Withdrawn, format!("no session has had it for {} days", settings.max_days));
                lesson::save(&workspace.catalog, &state, None)?;
            }
        }
        workspace.catalog.memories().prune_servings(snapshot.wall_now)
    })?;
    Ok(())
}

/// An error too rare to be a finding in any one day may still have been met often enough.
pub fn sessions_to_learn_from(workspace: &Workspace, fading: &[Memory]) -> Result<Vec<Sighting>> {
    let settings = &workspace.config.harness.reflector;
    let mut groups: BTreeMap<_, Vec<&Memory>> = BTreeMap::new();
    for memory in fading.iter().filter(|memory| settings.draft_lessons && memory.succeeded && memory.error.is_some()) {
        groups.entry((&memory.agent, &memory.tenant, &memory.error)).or_default().push(memory);
    }
    let mut groups = Vec::from_iter(groups.into_values());
    let mut sessions = Vec::new();
    groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
    for group in groups.iter().take(ERRORS_AT_ONCE) {
        let Memory { agent, tenant, error, .. } = group[0];
        let alike = workspace.catalog.memories().sessions_like(agent, tenant.as_deref(), error, SESSIONS_PER_ERROR)?;
        if alike.len() >= settings.lesson_sessions.get() as usize {
            sessions.extend(alike.into_iter().map(|session_id| Sighting { session_id, at: Time::default() }));
        }
    }
    Ok(sessions)
}
