//! The arm panes of the open rollouts, kept between checks. A check reads only the commits since the last.

use std::collections::BTreeMap;

use rrsi_judge::rollout::{Evidence, Rollout};
use rrsi_model::pane::ArmPane;
use rrsi_store::arms::ArmReader;
use rrsi_store::catalog::Catalog;

/// By suggestion.
#[derive(Default)]
pub(crate) struct EvidenceCache(BTreeMap<String, Cached>);

struct Cached {
    after_commit: i64,
    commit: i64,
    evidence: Evidence,
}

impl Cached {
    fn empty(after_commit: i64) -> Self {
        Self { after_commit, commit: after_commit, evidence: Evidence::default() }
    }
}

impl ArmReader for Cached {
    fn commit(&self) -> i64 {
        self.commit
    }

    fn start_over(&mut self) {
        *self = Self::empty(self.after_commit);
    }

    fn add(&mut self, pane: ArmPane) {
        self.evidence.add(pane);
    }
}

impl EvidenceCache {
    /// Forgets every other rollout. If reading fails part of the way, all is forgotten, or that part would count twice.
    pub fn catch_up<'r>(
        &mut self,
        open: impl Iterator<Item = &'r Rollout>,
        catalog: &Catalog,
        commit: i64,
    ) -> rrsi_store::Result<()> {
        let mut known = std::mem::take(&mut self.0);
        let entry = |rollout: &Rollout| {
            let id = &rollout.suggestion_id;
            (id.clone(), known.remove(id).unwrap_or_else(|| Cached::empty(rollout.after_commit)))
        };
        let mut readers = open.map(entry).collect();
        rrsi_store::arms::read_arms(catalog, &mut readers, commit)?;
        self.0 = readers;
        self.0.values_mut().for_each(|cached| cached.commit = cached.commit.max(commit));
        Ok(())
    }

    pub fn of(&mut self, rollout: &Rollout) -> &mut Evidence {
        &mut self.0.get_mut(&rollout.suggestion_id).expect("it has caught up with every open rollout").evidence
    }
}
