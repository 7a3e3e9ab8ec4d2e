//! Finds what fits a query: the hard filters, then similarity, then context and age.
//!
//! Each agent and tenant has a shelf of its own, so a search never sees another's.

use foldhash::HashMap;
use rrsi_model::Label;
use rrsi_model::time::{DAY, Time};

use super::{Memory, Recall, Vector};
use crate::lesson::LessonState;

/// What is left of a rank when nothing of the context matches.
const WITHOUT_CONTEXT: f64 = 0.75;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MemorySource {
    Lesson(String),
    /// Its number in the store.
    Episode(i64),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Tenants {
    Only(Option<Label>),
    All,
}

#[derive(Clone)]
pub struct IndexEntry {
    shelf: (Label, Tenants),
    source: MemorySource,
    session_id: Option<Label>,
    capability: Option<Label>,
    model: Option<Label>,
    tools: Box<[Label]>,
    fresh_at: Time,
    /// The closest counts.
    vectors: Box<[Vector]>,
}

impl IndexEntry {
    pub fn episode(number: i64, memory: &Memory, task: Vector) -> Self {
        Self {
            shelf: (memory.agent.as_str().into(), Tenants::Only(memory.tenant.as_ref().map(Label::from))),
            source: MemorySource::Episode(number),
            session_id: Some(memory.session_id.as_str().into()),
            capability: Some(memory.capability.as_str().into()),
            model: memory.model.as_ref().map(Label::from),
            tools: memory.tools.iter().map(Label::from).collect(),
            fresh_at: memory.ended_at,
            vectors: [task].into(),
        }
    }

    pub fn lesson(state: &LessonState, vectors: Vec<Vector>) -> Self {
        let scope = &state.lesson.scope;
        let tenants = if state.widened_by.is_some() {
            Tenants::All
        } else {
            Tenants::Only(scope.tenant.as_ref().map(Label::from))
        };
        Self {
            shelf: (state.lesson.agent.as_str().into(), tenants),
            source: MemorySource::Lesson(state.id.clone()),
            session_id: None,
            capability: scope.capability.as_ref().map(Label::from),
            model: None,
            tools: state.lesson.origin.iter().map(|[tool, _]| tool.into()).collect(),
            fresh_at: state.fresh_at,
            vectors: vectors.into(),
        }
    }

    /// From 0 to 1, of what both it and the request say.
    fn context(&self, request: &Recall) -> f64 {
        let of_model = self.model.as_ref().zip(request.model.as_ref()).map(|(ours, theirs)| f64::from(ours == theirs));
        let shared = self.tools.iter().filter(|tool| request.tools.iter().any(|named| named == *tool)).count();
        let fewest = self.tools.len().min(request.tools.len());
        match (of_model, (fewest > 0).then(|| shared as f64 / fewest as f64)) {
            (Some(of_model), Some(of_tools)) => of_model.midpoint(of_tools),
            (of_model, of_tools) => of_model.or(of_tools).unwrap_or(1.0),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Ranking {
    pub max_days: u32,
    pub min_similarity: f64,
    pub half_life_days: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Found {
    pub source: MemorySource,
    pub similarity: f64,
    pub context: f64,
    pub age_days: f64,
    pub rank: f64,
}

impl Ranking {
    pub fn rank(similarity: f64, context: f64, age_days: f64, half_life_days: f64) -> f64 {
        similarity
            * (WITHOUT_CONTEXT + (1.0 - WITHOUT_CONTEXT) * context)
            * (-age_days / half_life_days.max(1e-3)).exp2()
    }
}

#[derive(Default)]
pub struct ExactIndex {
    shelves: HashMap<(Label, Tenants), Vec<IndexEntry>>,
    entries: usize,
}

impl ExactIndex {
    pub fn insert(&mut self, entry: IndexEntry) {
        self.entries += 1;
        self.shelves.entry(entry.shelf.clone()).or_default().push(entry);
    }

    pub fn entries(&self) -> usize {
        self.entries
    }

    /// The best so many, best first. A session is not reminded of itself.
    pub fn search(&self, request: &Recall, query: &Vector, ranking: Ranking, most: usize, now: Time) -> Vec<Found> {
        let own = Tenants::Only(request.tenant.as_ref().map(Label::from));
        let shelves = [own, Tenants::All].map(|tenants| self.shelves.get(&(request.agent.as_str().into(), tenants)));
        let oldest = now - ranking.max_days * DAY;
        let is_in_scope = |entry: &&IndexEntry| {
            entry.fresh_at >= oldest
                && entry.capability.as_ref().zip(request.capability.as_ref()).is_none_or(|(a, b)| a == b)
        };
        let weigh = |entry: &IndexEntry| {
            let similarity = entry.vectors.iter().map(|vector| vector.similarity(query)).fold(-1.0, f64::max);
            let is_own = || entry.session_id.is_some() && entry.session_id.as_deref() == request.session_id.as_deref();
            (similarity >= ranking.min_similarity && !is_own()).then(|| {
                let context = entry.context(request);
                let age_days = now.since(entry.fresh_at).div_duration_f64(DAY);
                let rank = Ranking::rank(similarity, context, age_days, ranking.half_life_days);
                Found { source: entry.source.clone(), similarity, context, age_days, rank }
            })
        };
        let mut found = Vec::from_iter(shelves.into_iter().flatten().flatten().filter(is_in_scope).filter_map(weigh));
        let best_first = |a: &Found, b: &Found| b.rank.total_cmp(&a.rank).then_with(|| b.source.cmp(&a.source));
        if found.len() > most {
            found.select_nth_unstable_by(most, best_first);
            found.truncate(most);
        }
        found.sort_unstable_by(best_first);
        found
    }
}
