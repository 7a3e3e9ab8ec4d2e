//! One worker's share of the sessions. History has those that memory does not.

use foldhash::HashMap;
use rrsi_model::Label;
use rrsi_model::history::{History, HistoryResult};
use rrsi_model::pane::scores::{ScoreKey, Scores};
use rrsi_model::pane::{Additive, Pane, PaneSums, ScorePane};
use rrsi_model::session::Session;

use crate::Tick;

/// What one tick did to the sessions.
#[derive(Default)]
pub struct SessionChanges {
    pub sessions: Vec<(Label, Session)>,
    /// Each changed session's old score taken away, and its new one added.
    pub scores: Vec<ScorePane>,
}

pub struct SessionTable {
    sessions: HashMap<Label, (Session, Tick)>,
    budget: usize,
}

impl SessionTable {
    pub fn new(budget: usize) -> Self {
        Self { sessions: HashMap::default(), budget }
    }

    pub fn apply(
        &mut self,
        parts: Vec<(Label, Session)>,
        tick: Tick,
        history: &impl History,
    ) -> HistoryResult<SessionChanges> {
        let absent: Vec<&str> =
            parts.iter().filter(|(id, _)| !self.sessions.contains_key(id)).map(|(id, _)| id.as_str()).collect();
        for (id, stored) in history.sessions(&absent)? {
            self.sessions.entry(id).or_default().0.merge(&stored);
        }

        let mut scores = PaneSums::<ScoreKey, Scores>::default();
        let mut changed = Vec::with_capacity(parts.len());
        for (id, mut merged) in parts {
            let (session, last_used) = self.sessions.entry(id.clone()).or_default();
            *last_used = tick;
            merged.merge(session);
            if merged != *session {
                let taken_back = session.pane().map(|old| Pane { value: old.value.negated(), ..old });
                taken_back.into_iter().chain(merged.pane()).for_each(|pane| scores.add(&pane));
                session.clone_from(&merged);
                changed.push((id, merged));
            }
        }
        Ok(SessionChanges { sessions: changed, scores: scores.into_panes() })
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
