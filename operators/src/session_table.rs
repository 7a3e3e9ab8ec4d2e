//! One worker's share of the sessions. History has those that memory does not.

use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};
use rrsi_model::Label;
use rrsi_model::history::{History, HistoryResult};
use rrsi_model::pane::scores::{ScoreKey, Scores};
use rrsi_model::pane::{Additive, Pane, PaneSums, ScorePane};
use rrsi_model::session::Session;

use crate::Tick;

/// The table and the draft of its commit share one copy.
pub type Summary = (Label, Arc<Session>);

pub struct SessionTable {
    sessions: HashMap<Label, (Arc<Session>, Tick)>,
    budget: usize,
}

impl SessionTable {
    pub fn new(budget: usize) -> Self {
        Self { sessions: HashMap::default(), budget }
    }

    /// Returns the sessions that had a record, and panes that take their old scores away and add their new ones.
    pub fn apply(
        &mut self,
        parts: Vec<Summary>,
        tick: Tick,
        history: &impl History,
    ) -> HistoryResult<(Vec<Summary>, Vec<ScorePane>)> {
        let mut of_tick: HashMap<Label, Arc<Session>> = HashMap::with_capacity(parts.len());
        for (id, part) in parts {
            of_tick.entry(id).and_modify(|known| Arc::make_mut(known).merge(&part)).or_insert(part);
        }
        let absent = Vec::from_iter(of_tick.keys().filter(|id| !self.sessions.contains_key(*id)).map(Label::as_str));
        for (id, stored) in history.sessions(&absent)? {
            Arc::make_mut(&mut self.sessions.entry(id).or_default().0).merge(&stored);
        }

        let (mut changed, mut scores) = (Vec::with_capacity(of_tick.len()), PaneSums::<ScoreKey, Scores>::default());
        for (id, mut new) in of_tick {
            let old = self.sessions.get(&id).map(|(old, _)| Arc::clone(old));
            old.iter().for_each(|old| Arc::make_mut(&mut new).merge(old));
            self.sessions.insert(id.clone(), (Arc::clone(&new), tick));
            if old.as_ref() != Some(&new) {
                let taken_back = old.and_then(|old| old.pane()).map(|old| Pane { value: old.value.negated(), ..old });
                taken_back.into_iter().chain(new.pane()).for_each(|pane| scores.absorb(pane));
            }
            // Also if it is the same, so that the summaries tell which commits have a session's records.
            changed.push((id, new));
        }
        Ok((changed, scores.into_panes()))
    }

    /// If over budget, forgets the quarter that has been quiet for longest.
    pub fn trim(&mut self, is_durable: impl Fn(Tick) -> bool) {
        if self.sessions.len() <= self.budget {
            return;
        }
        let mut ages: Vec<Tick> = self.sessions.values().map(|(_, last_used)| *last_used).collect();
        let last_to_go = ages.len() - 1 - (self.budget - self.budget / 4).min(ages.len() - 1);
        let cutoff = *ages.select_nth_unstable(last_to_go).1;
        self.sessions.retain(|_, (_, last_used)| *last_used > cutoff || !is_durable(*last_used));
    }
}
