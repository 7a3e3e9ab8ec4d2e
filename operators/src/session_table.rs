//! One worker's share of the sessions. History has those that memory does not.

use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};
use rrsi_judge::rollout::{Enrolment, Trials};
use rrsi_model::Label;
use rrsi_model::history::{History, HistoryResult};
use rrsi_model::pane::{Additive, Pane, PaneSums, Panes};
use rrsi_model::session::Session;

use crate::Summary;
use crate::Tick;
use crate::own_views::{Evaluator, Input, ViewSums};

/// What one tick did to a worker's sessions.
pub struct SessionChanges {
    pub changed: Vec<Summary>,
    /// What earlier commits have of those that had not yet changed in this one.
    pub superseded: Vec<Summary>,
}

struct Held {
    session: Arc<Session>,
    last_used: Tick,
    /// The commit of its last change, unless it is just as history had it.
    changed_in: Option<i64>,
}

pub struct SessionTable {
    sessions: HashMap<Label, Held>,
    budget: usize,
    enrolment: Enrolment,
}

impl SessionTable {
    pub fn new(budget: usize) -> Self {
        Self { sessions: HashMap::default(), budget, enrolment: Enrolment::default() }
    }

    /// Returns the sessions that changed, and panes that take their old scores, arms and rows away and add their new ones.
    /// Any record changes its session, so the summaries also tell which commits have a session's records.
    pub fn apply(
        &mut self,
        mut parts: Vec<Summary>,
        tick: Tick,
        commit: i64,
        trials: &Trials,
        evaluator: &mut Evaluator,
        history: &impl History,
    ) -> HistoryResult<(SessionChanges, Panes)> {
        // In the order of reading, whichever worker read them.
        parts.sort_by_cached_key(|(_, part)| part.state.first_arrival);
        let mut of_tick: HashMap<Label, Arc<Session>> = HashMap::with_capacity(parts.len());
        for (id, part) in parts {
            of_tick.entry(id).and_modify(|known| Arc::make_mut(known).merge(&part)).or_insert(part);
        }
        let absent = Vec::from_iter(of_tick.keys().filter(|id| !self.sessions.contains_key(*id)).map(Label::as_str));
        for (id, stored) in history.sessions(&absent)? {
            self.sessions.insert(id, Held { session: Arc::new(stored), last_used: tick, changed_in: None });
        }

        let mut changed = Vec::with_capacity(of_tick.len());
        let mut scores = PaneSums::default();
        let has_views = evaluator.has_views_of(Input::Summaries);
        let mut replaced = Vec::new();
        let mut superseded = Vec::new();
        for (id, part) in of_tick {
            let old = self.sessions.get(&id).map(|old| &old.session);
            // The evaluator's scores are offered again after each restart, and matter only to a rollout.
            let is_news = |score| {
                old.is_some_and(|old| old.state.model_score != Some(score) && !old.state.observations.is_empty())
            };
            if part.state.model_score.is_some_and(|score| *part == Session::of_model_score(score) && !is_news(score)) {
                continue;
            }
            let (old_pane, mut new) = match self.sessions.remove(&id) {
                Some(Held { session: mut old, changed_in, .. }) => {
                    let old_pane = old.pane();
                    replaced.extend(has_views.then(|| (id.clone(), Arc::clone(&old))));
                    superseded.extend((changed_in != Some(commit)).then(|| (id.clone(), Arc::clone(&old))));
                    Arc::make_mut(&mut old).merge(&part);
                    (old_pane, old)
                }
                None => (None, part),
            };
            Arc::make_mut(&mut new).state.trail.settle();
            let taken_back = old_pane.map(|old| Pane { value: old.value.negated(), ..old });
            taken_back.into_iter().chain(new.pane()).for_each(|pane| scores.absorb(pane));
            changed.push((id, new));
        }

        let mut arms = PaneSums::default();
        if !trials.is_empty() {
            self.enrolment.keep_only(trials);
            changed.iter().for_each(|(id, session)| self.enrolment.note_openings(id, session, trials));
            let own_values = evaluator.metric_values(&changed, trials);
            for ((id, session), own) in changed.iter_mut().zip(own_values) {
                self.enrolment.update(id, Arc::make_mut(session), &own, trials, &mut arms);
            }
        }
        let held = |session| Held { session, last_used: tick, changed_in: Some(commit) };
        self.sessions.extend(changed.iter().map(|(id, session)| (id.clone(), held(Arc::clone(session)))));
        let mut views = ViewSums::default();
        evaluator.add_sessions(&replaced, true, &mut views);
        evaluator.add_sessions(&changed, false, &mut views);
        let panes = Panes {
            scores: scores.into_panes(),
            arms: arms.into_panes(),
            views: views.into_panes(),
            view_events: evaluator.failures(),
            ..Panes::default()
        };
        Ok((SessionChanges { changed, superseded }, panes))
    }

    /// If over budget, forgets the quarter that has been quiet for longest.
    pub fn trim(&mut self, is_durable: impl Fn(Tick) -> bool) {
        if self.sessions.len() <= self.budget {
            return;
        }
        let mut ages: Vec<Tick> = self.sessions.values().map(|held| held.last_used).collect();
        let last_to_go = ages.len() - 1 - (self.budget - self.budget / 4).min(ages.len() - 1);
        let cutoff = *ages.select_nth_unstable(last_to_go).1;
        self.sessions.retain(|_, held| held.last_used > cutoff || !is_durable(held.last_used));
    }
}
