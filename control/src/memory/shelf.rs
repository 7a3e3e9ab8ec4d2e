//! Answers recalls from an index in memory, which follows the store.

use std::collections::HashMap;

use rrsi_model::config::Config;
use rrsi_model::lesson::LessonState;
use rrsi_model::memory::{
    Budget, Entry, Found, Index, Ranking, Recall, Recalled, RecalledEpisode, RecalledLesson, Serving, Source, Vector,
    WorkingMemory,
};
use rrsi_model::models::Models;
use rrsi_model::query::{Query, Snapshot, Sql};
use rrsi_model::time::Time;
use rrsi_model::tuning::Setting;
use rrsi_store::catalog::Catalog;

use crate::{Result, versions};

const LOADED_AT_ONCE: u32 = 10_000;
/// Some of the best may since have been forgotten, or be too long for the budget.
const CANDIDATES_PER_RESULT: usize = 20;
const WORKING_STEPS: &str = "
    SELECT step_id, ts, agent, tenant, left(task, 300) AS task, tool, left(input, 300) AS input, left(output, 300) AS output,
           left(final_output, 300) AS final_output, coalesce(failure_class, 'OK') AS failure_class
    FROM records WHERE step_id IS NOT NULL ORDER BY step_id, ts, arrival";

pub fn working_memory(sql: &mut impl Sql, request: &Recall, snapshot: Snapshot) -> Result<Option<WorkingMemory>> {
    let steps = sql.ask(&Query::new(WORKING_STEPS, snapshot).of_sessions(request.session_id.clone()))?.into_rows()?;
    Ok(WorkingMemory::of(steps, request, snapshot.now))
}

pub struct Shelf {
    catalog: Catalog,
    embeddings: String,
    episodes: Index,
    last_number: i64,
    /// The index is built anew at this size, which drops what has been forgotten.
    rebuild_at: usize,
    lessons: Index,
    lessons_revision: i64,
    served: HashMap<String, (LessonState, Vec<Vector>)>,
}

impl Shelf {
    pub fn new(catalog: Catalog) -> Self {
        let (embeddings, episodes, last_number, rebuild_at, lessons, lessons_revision, served) = Default::default();
        Self { catalog, embeddings, episodes, last_number, rebuild_at, lessons, lessons_revision, served }
    }

    /// Before each recall, so that a lesson which is withdrawn is gone at once.
    pub fn refresh(&mut self, config: &Config, models: &mut dyn Models) -> Result<()> {
        if self.embeddings != config.harness.models.embeddings {
            self.embeddings.clone_from(&config.harness.models.embeddings);
            (self.rebuild_at, self.lessons, self.lessons_revision, self.served) = Default::default();
        }
        if self.episodes.entries() >= self.rebuild_at {
            (self.episodes, self.last_number) = Default::default();
            self.rebuild_at = self.catalog.memory_count()? as usize * 3 / 2 + LOADED_AT_ONCE as usize;
        }
        while let new = self.catalog.memories_after(self.last_number, &self.embeddings, LOADED_AT_ONCE)?
            && let Some(last) = new.last()
        {
            self.last_number = last.number;
            new.into_iter()
                .for_each(|stored| self.episodes.insert(Entry::episode(stored.number, &stored.memory, stored.vector)));
        }
        self.refresh_lessons(models)
    }

    fn refresh_lessons(&mut self, models: &mut dyn Models) -> Result<()> {
        let revision = self.catalog.lessons_revision()?;
        if revision == self.lessons_revision {
            return Ok(());
        }
        let (mut index, mut served) = (Index::default(), HashMap::new());
        for state in self.catalog.lessons()?.into_iter().filter(LessonState::is_served) {
            let vectors = match self.served.get(&state.id) {
                Some((_, known)) => known.clone(),
                None => {
                    state.lesson.cues().iter().map(|cue| Ok(Vector::of(&models.embed(cue)?))).collect::<Result<_>>()?
                }
            };
            index.insert(Entry::lesson(&state, vectors.clone()));
            served.insert(state.id.clone(), (state, vectors));
        }
        (self.lessons, self.served, self.lessons_revision) = (index, served, revision);
        Ok(())
    }

    /// Lessons come first, since a person has read them. Working memory has at least half of the budget.
    /// Also returns what is to be judged once the session has finished.
    pub fn recall(
        &self,
        config: &Config,
        request: &Recall,
        query: Option<&Vector>,
        working: Option<&WorkingMemory>,
        now: Time,
    ) -> Result<(Recalled, Vec<Serving>)> {
        let (settings, own) = (config.harness.recall, versions::own(&self.catalog, config)?);
        let [min_similarity, half_life_days] =
            [Setting::MinSimilarity, Setting::HalfLifeDays].map(|setting| setting.value_in(&own));
        let ranking = Ranking { max_days: settings.max_days.get(), min_similarity, half_life_days };
        let (results, tokens) = (settings.results.get(), request.max_tokens.unwrap_or(settings.tokens));
        let for_results = if working.is_some() { tokens / 2 } else { tokens };
        let (mut budget, mut recalled, mut servings) =
            (Budget { results, tokens: for_results }, Recalled::default(), Vec::new());

        let search = |index: &Index| {
            query.map(|query| index.search(request, query, ranking, results as usize * CANDIDATES_PER_RESULT, now))
        };
        for found in [&self.lessons, &self.episodes].into_iter().filter_map(search).flatten() {
            let (memory, was_withheld) = match &found.source {
                _ if budget.results == 0 => break,
                // One that is withheld takes its room too, so that the arms differ in nothing else.
                Source::Lesson(id) => {
                    let (state, _) = &self.served[id];
                    if !budget.take(state.lesson.texts().map(|(_, text)| text)) {
                        continue;
                    }
                    let is_served = state.is_for(request.session_id.as_deref());
                    recalled.lessons.extend(is_served.then(|| RecalledLesson::of(state, &found)));
                    (id.clone(), !is_served)
                }
                Source::Episode(number) => {
                    let Some(memory) =
                        self.catalog.memory(*number, now)?.filter(|memory| budget.take([&memory.summary]))
                    else {
                        continue;
                    };
                    recalled.episodes.push(RecalledEpisode::of(memory.clone(), &found));
                    (memory.session_id, false)
                }
            };
            let (Found { similarity, context, age_days, .. }, is_lesson) =
                (&found, matches!(found.source, Source::Lesson(_)));
            let (similarity, context, age_days) = (*similarity, *context, *age_days);
            let serving = |session_id| Serving {
                session_id,
                memory,
                is_lesson,
                was_withheld,
                similarity,
                context,
                age_days,
                served_at: now,
            };
            servings.extend(request.session_id.clone().map(serving));
        }
        recalled.working_memory = working.map(|working| working.condensed(tokens - (for_results - budget.tokens)));
        Ok((recalled.with_tokens(), servings))
    }
}
