//! Answers recalls from an index in memory, which follows the store.

use std::collections::HashMap;

use rrsi_config::Config;
use rrsi_decisions::query::{Query, Snapshot, Sql};
use rrsi_decisions::tuning::Setting;
use rrsi_model::time::Time;
use rrsi_store::catalog::Catalog;
use rrsi_store::catalog::memories::Serving;

use crate::Result;
use crate::lesson::{self, LessonState};
use crate::models::Models;
use crate::recall::{
    ExactIndex, Found, IndexEntry, Memory, MemorySource, Ranking, Recall, RecallBudget, Recalled, RecalledEpisode,
    RecalledLesson, Vector, WorkingMemory,
};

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

pub struct VectorIndex {
    catalog: Catalog,
    embeddings: String,
    episodes: ExactIndex,
    last_number: i64,
    /// The index is built anew at this size, which drops what has been forgotten.
    rebuild_at: usize,
    lessons: ExactIndex,
    lessons_revision: i64,
    served: HashMap<String, (LessonState, Vec<Vector>)>,
}

impl VectorIndex {
    pub fn new(catalog: Catalog) -> Self {
        Self {
            catalog,
            embeddings: Default::default(),
            episodes: Default::default(),
            last_number: Default::default(),
            rebuild_at: Default::default(),
            lessons: Default::default(),
            lessons_revision: Default::default(),
            served: Default::default(),
        }
    }

    /// Before each recall, so that a lesson which is withdrawn is gone at once.
    pub fn refresh(&mut self, config: &Config, models: &mut dyn Models) -> Result<()> {
        if self.embeddings != config.harness.models.embeddings {
            self.embeddings.clone_from(&config.harness.models.embeddings);
            self.rebuild_at = Default::default();
            self.lessons = Default::default();
            self.lessons_revision = Default::default();
            self.served = Default::default();
        }
        if self.episodes.entries() >= self.rebuild_at {
            self.episodes = Default::default();
            self.last_number = Default::default();
            self.rebuild_at = self.catalog.memories().memory_count()? as usize * 3 / 2 + LOADED_AT_ONCE as usize;
        }
        while let new =
            self.catalog.memories().memories_after::<Memory>(self.last_number, &self.embeddings, LOADED_AT_ONCE)?
            && let Some(last) = new.last()
        {
            self.last_number = last.number;
            new.into_iter().for_each(|stored| {
                self.episodes.insert(IndexEntry::episode(
                    stored.number,
                    &stored.memory,
                    Vector::from_bytes(&stored.vector),
                ))
            });
        }
        self.refresh_lessons(models)
    }

    fn refresh_lessons(&mut self, models: &mut dyn Models) -> Result<()> {
        let revision = self.catalog.memories().lessons_revision()?;
        if revision == self.lessons_revision {
            return Ok(());
        }
        let mut index = ExactIndex::default();
        let mut served = HashMap::new();
        for state in lesson::all(&self.catalog)?.into_iter().filter(LessonState::is_served) {
            let vectors = match self.served.get(&state.id) {
                Some((_, known)) => known.clone(),
                None => {
                    state.lesson.cues().iter().map(|cue| Ok(Vector::of(&models.embed(cue)?))).collect::<Result<_>>()?
                }
            };
            index.insert(IndexEntry::lesson(&state, vectors.clone()));
            served.insert(state.id.clone(), (state, vectors));
        }
        self.lessons = index;
        self.served = served;
        self.lessons_revision = revision;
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
        let settings = config.harness.recall;
        let own = self.catalog.journal().own_version(config)?;
        let [min_similarity, half_life_days] =
            [Setting::MinSimilarity, Setting::HalfLifeDays].map(|setting| setting.value_in(&own));
        let ranking = Ranking { max_days: settings.max_days.get(), min_similarity, half_life_days };
        let results = settings.results.get();
        let tokens = request.max_tokens.unwrap_or(settings.tokens);
        let for_results = if working.is_some() { tokens / 2 } else { tokens };
        let mut budget = RecallBudget { results, tokens: for_results };
        let mut recalled = Recalled::default();
        let mut servings = Vec::new();

        let search = |index: &ExactIndex| {
            query.map(|query| index.search(request, query, ranking, results as usize * CANDIDATES_PER_RESULT, now))
        };
        for found in [&self.lessons, &self.episodes].into_iter().filter_map(search).flatten() {
            let (memory, was_withheld) = match &found.source {
                _ if budget.results == 0 => break,
                // One that is withheld takes its room too, so that the arms differ in nothing else.
                MemorySource::Lesson(id) => {
                    let (state, _) = &self.served[id];
                    if !budget.take(state.lesson.texts().map(|(_, text)| text)) {
                        continue;
                    }
                    let is_served = state.is_for(request.session_id.as_deref());
                    recalled.lessons.extend(is_served.then(|| RecalledLesson::of(state, &found)));
                    (id.clone(), !is_served)
                }
                MemorySource::Episode(number) => {
                    let Some(memory) = self
                        .catalog
                        .memories()
                        .memory::<Memory>(*number, now)?
                        .filter(|memory| budget.take([&memory.summary]))
                    else {
                        continue;
                    };
                    recalled.episodes.push(RecalledEpisode::of(memory.clone(), &found));
                    (memory.session_id, false)
                }
            };
            let Found { similarity, context, age_days, .. } = found;
            let is_lesson = matches!(found.source, MemorySource::Lesson(_));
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
