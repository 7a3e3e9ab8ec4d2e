//! Once a session has finished, what it recalled is judged by how it went. What it says later of an episode still counts.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use rrsi_model::episode::Episode;
use rrsi_model::lesson::LessonState;
use rrsi_model::memory::Serving;
use rrsi_model::query::{Snapshot, Sql};
use rrsi_model::time::{DAY, Time};
use serde::Deserialize;

use crate::{Control, Result};

const AT_ONCE: u32 = 4000;
const LEAST_WAIT: Duration = Duration::from_secs(1);
/// Under which the store keeps the last commit that was searched for late signals.
const SIGNALS: &str = "signals";
const COMMITS_AT_ONCE: i64 = 100;

#[derive(Deserialize)]
struct Session {
    session_id: String,
}

impl<S: Sql> Control<S> {
    /// Whether more are due.
    pub fn judge_servings(&mut self) -> Result<bool> {
        let snapshot = self.snapshot()?;
        let has_more = self.judge_due(snapshot)?;
        Ok(self.reopen_servings(snapshot)? || has_more)
    }

    /// Has the sessions judged again whose new records list an episode. Whether any is due now, or more commits wait.
    fn reopen_servings(&mut self, snapshot: Snapshot) -> Result<bool> {
        let after = self.catalog.studied(SIGNALS)?;
        if after >= snapshot.commit || !self.catalog.is_recall_used()? {
            return Ok(false);
        } else if after == 0 {
            // Whatever has been judged so far has seen these.
            return Ok(self.catalog.set_studied(SIGNALS, snapshot.commit).map(|()| false)?);
        }
        let through = snapshot.commit.min(after + COMMITS_AT_ONCE);
        let query = format!(
            "SELECT DISTINCT session_id FROM records
             WHERE commit_id > {after} AND commit_id <= {through} AND extra LIKE '%\"episodes\"%'"
        );
        let sessions: Vec<Session> = self.sql.rows(&query, snapshot)?;
        self.catalog.atomically(|| {
            sessions.iter().try_for_each(|row| self.catalog.reopen_servings(&row.session_id, snapshot.wall_now))?;
            self.catalog.set_studied(SIGNALS, through)
        })?;
        Ok(through < snapshot.commit || !sessions.is_empty())
    }

    fn judge_due(&mut self, snapshot: Snapshot) -> Result<bool> {
        let due = self.catalog.due_servings(snapshot.wall_now, AT_ONCE)?;
        if due.is_empty() {
            return Ok(false);
        }
        let episodes = self.episodes(due.iter().map(|serving| serving.session_id.clone()), snapshot)?;
        let episodes: HashMap<_, _> = episodes.iter().map(|episode| (&episode.session_id, episode)).collect();
        self.catalog.atomically(|| {
            let served = self.catalog.lessons()?.into_iter().filter(LessonState::is_served);
            let mut lessons: BTreeMap<_, _> = served.map(|state| (state.id.clone(), state)).collect();
            for serving in &due {
                self.judge(serving, episodes.get(&serving.session_id).copied(), &mut lessons, snapshot.wall_now)?;
            }
            for state in lessons
                .values_mut()
                .filter(|state| due.iter().any(|serving| serving.is_lesson && serving.memory == state.id))
            {
                state.weigh(&self.config.regularization.lessons);
                self.catalog.record_lesson(state, None)?;
            }
            Ok(due.len() == AT_ONCE as usize)
        })
    }

    fn judge(
        &self,
        serving: &Serving,
        episode: Option<&Episode>,
        lessons: &mut BTreeMap<String, LessonState>,
        now: Time,
    ) -> Result<()> {
        let (regularization, waited) = (&self.config.regularization, now.since(serving.served_at));
        let (due_at, was_useful) = match episode {
            None if waited < DAY => (Some(now + (waited / 4).max(LEAST_WAIT)), None),
            Some(episode) if !episode.is_mixed && serving.is_lesson => {
                let of_model = self.catalog.trusted_score(&episode.session_id, regularization.evaluator.min_auc.0)?;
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
            && self.catalog.set_was_useful(serving, was_useful)?
        {
            self.catalog.revalue(&serving.memory, was_useful, now)?;
        }
        Ok(self.catalog.set_serving_due(serving, due_at)?)
    }
}
