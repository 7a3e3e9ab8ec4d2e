//! The sessions of a range of time, as sums. Findings are measured against them.

use foldhash::HashMap;
use rrsi_model::pane::Additive;
use rrsi_model::session::{FailureId, Standards};

use crate::breakdown::{Breakdown, Fleet, total};
use crate::cohort_panes::{Cohort, CohortKey, CohortPane, CohortSums, Group, Subject};

#[derive(Default)]
pub struct Population {
    sums: HashMap<CohortKey, CohortSums>,
}

/// Sessions of one cohort.
#[derive(Clone, Copy)]
pub(crate) struct Part<'p> {
    pub cohort: &'p Cohort,
    pub sums: &'p CohortSums,
    standards: Standards<'p>,
}

impl Part<'_> {
    pub fn groups(&self) -> impl Iterator<Item = Group> {
        self.sums.groups(self.cohort, self.standards)
    }
}

/// A population by subject.
#[derive(Default)]
pub(crate) struct Census<'p> {
    pub all: Vec<Part<'p>>,
    pub fleets: HashMap<Fleet<'p>, Breakdown<'p>>,
    pub failures: HashMap<FailureId, Vec<Part<'p>>>,
    /// Each with its tool.
    pub loops: HashMap<Fleet<'p>, Vec<(&'p str, Part<'p>)>>,
}

impl Population {
    pub fn add(&mut self, pane: CohortPane) {
        self.sums.entry(pane.key).or_default().add(&pane.value);
    }

    pub(crate) fn census<'p>(&'p self, standards: Standards<'p>) -> Census<'p> {
        let mut census = Census::default();
        for (CohortKey { subject, cohort }, sums) in &self.sums {
            let part = Part { cohort, sums, standards };
            match subject {
                _ if part.groups().next().is_none() => {}
                Subject::All => {
                    census.fleets.entry(cohort.fleet()).or_default().add(cohort, &total(part.groups()));
                    census.all.push(part);
                }
                Subject::Failure(failure) => census.failures.entry(*failure).or_default().push(part),
                Subject::Loop(tool) => census.loops.entry(cohort.fleet()).or_default().push((tool, part)),
            }
        }
        census
    }
}
