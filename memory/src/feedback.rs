//! Once a session has finished, what it recalled is judged by how it went. What it says later of an episode still counts.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use rrsi_decisions::query::{Query, Snapshot};
use rrsi_model::time::{DAY, Time};
use rrsi_store::Workspace;
use rrsi_store::catalog::memories::Serving;

use crate::Result;
use crate::episode::{Episode, read_episodes};
use crate::lesson::{self, LessonState};
use crate::recall::value;

const AT_ONCE: u32 = 4000;
const LEAST_WAIT: Duration = Duration::from_secs(1);
/// Under which the store keeps the last commit that was searched for late signals.
const SIGNALS: &str = "signals";
const COMMITS_AT_ONCE: i64 = 100;

/// Whether more are due.
pub fn judge_servings(workspace: &mut Workspace) -> Result<bool> {
    let snapshot = workspace.snapshot()?;
    let has_more = judge_due(workspace, snapshot)?;
    Ok(reopen_servings(workspace, snapshot)? || has_more)
}

/// Has the sessions judged again whose new records list an episode. Whether any is due now, or more commits wait.
fn reopen_servings(workspace: &mut Workspace, snapshot: Snapshot) -> Result<bool> {
    let after = workspace.catalog.memories().studied(SIGNALS)?;
    if after >= snapshot.commit || !workspace.catalog.memories().is_recall_used()? {
        return Ok(false);
    } else if after == 0 {
        // Whatever has been judged so far has seen these.
        return Ok(workspace.catalog.memories().set_studied(SIGNALS, snapshot.commit).map(|()| false)?);
    }
    let through = snapshot.commit.min(after + COMMITS_AT_ONCE);
    let sql = "SELECT DISTINCT session_id FROM records
               WHERE commit_id > $after AND commit_id <= $through AND extra LIKE '%\"episodes\"%'";
    let sessions = workspace.session_ids(Query::new(sql, snapshot).with("after", after).with("through", through))?;
    workspace.catalog.atomically(|| {
        sessions.iter().try_for_each(|id| workspace.catalog.memories().reopen_servings(id, snapshot.wall_now))?;
        workspace.catalog.memories().set_studied(SIGNALS, through)
    })?;
    Ok(through < snapshot.commit || !sessions.is_empty())
}

fn judge_due(workspace: &mut Workspace, snapshot: Snapshot) -> Result<bool> {
    let due = workspace.catalog.memories().due_servings(snapshot.wall_now, AT_ONCE)?;
    if due.is_empty() {
        return Ok(false);
    }
    let episodes = read_episodes(workspace, due.iter().map(|serving| serving.session_id.clone()), snapshot)?;
    let episodes: HashMap<_, _> = episodes.iter().map(|episode| (&episode.session_id, episode)).collect();
    workspace.catalog.atomically(|| {
        let served = lesson::all(&workspace.catalog)?.into_iter().filter(LessonState::is_served);
        let mut lessons: BTreeMap<_, _> = served.map(|state| (state.id.clone(), state)).collect();
        for serving in &due {
            judge_serving(
                workspace,
                serving,
                episodes.get(&serving.session_id).copied(),
                &mut lessons,
                snapshot.wall_now,
            )?;
        }
        for state in lessons
            .values_mut()
            .filter(|state| due.iter().any(|serving| serving.is_lesson && serving.memory == state.id))
        {
            state.weigh(&workspace.config.regularization.lessons);
            lesson::save(&workspace.catalog, state, None)?;
        }
        Ok(due.len() == AT_ONCE as usize)
    })
}

fn judge_serving(
    workspace: &Workspace,
    serving: &Serving,
    episode: Option<&Episode>,
    lessons: &mut BTreeMap<String, LessonState>,
    now: Time,
) -> Result<()> {
    let regularization = &workspace.config.regularization;
    let waited = now.since(serving.served_at);
    let (due_at, was_useful) = match episode {
        None if waited < DAY => (Some(now + (waited / 4).max(LEAST_WAIT)), None),
        Some(episode) if !episode.is_mixed && serving.is_lesson => {
            let of_model =
                workspace.catalog.memories().trusted_score(&episode.session_id, regularization.evaluator.min_auc.0)?;
            let success = episode.score.or(of_model).unwrap_or(episode.succeeded.into());
            lessons
                .get_mut(&serving.memory)
                .into_iter()
                .for_each(|state| state.observe(episode, success, serving.was_withheld, now));
            (None, None)
        }
        Some(episode) if !episode.is_mixed => {
            let has_helped = episode.succeeded && episode.used_episodes.contains(&serving.memory);
            (None, if episode.useless.contains(&serving.memory) { Some(false) } else { has_helped.then_some(true) })
        }
        _ => (None, None),
    };
    if let Some(was_useful) = was_useful
        && workspace.catalog.memories().set_was_useful(serving, was_useful)?
    {
        let memories = workspace.catalog.memories();
        if let Some(worth) = memories.worth(&serving.memory)? {
            memories.set_worth(&serving.memory, value::after_use(worth, was_useful, now))?;
        }
    }
    Ok(workspace.catalog.memories().set_serving_due(serving, due_at)?)
}
