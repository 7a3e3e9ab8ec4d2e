//! Once a session has finished, what it recalled is judged by how it went.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use rrsi_model::episode::Episode;
use rrsi_model::lesson::LessonState;
use rrsi_model::memory::Serving;
use rrsi_model::query::Sql;
use rrsi_model::time::{DAY, Time};

use crate::{Control, Result};

const AT_ONCE: u32 = 4000;
const LEAST_WAIT: Duration = Duration::from_secs(1);

impl<S: Sql> Control<S> {
    /// Whether more are due.
    pub fn judge_servings(&mut self) -> Result<bool> {
        let snapshot = self.snapshot()?;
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
        was_useful.into_iter().try_for_each(|was_useful| self.catalog.revalue(&serving.memory, was_useful, now))?;
        Ok(self.catalog.update_serving(serving, due_at, was_useful)?)
    }
}
