//! Some sessions, split in every way that findings need.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rrsi_model::record::LabelField;

use crate::cohort_panes::{Cohort, Group};
use crate::totals::Totals;

/// The labels in which a finding may be concentrated.
pub(crate) const DIMENSIONS: [LabelField; 4] =
    [LabelField::Tenant, LabelField::Release, LabelField::Model, LabelField::ConfigVersion];

/// An agent, and an environment unless that is production. Sessions are compared only within one.
pub(crate) type Fleet<'a> = (&'a str, Option<&'a str>);

#[derive(Default)]
pub(crate) struct Breakdown<'a> {
    pub all: Totals,
    /// By capability and model: sessions that did the same work in the same way.
    pub alike: BTreeMap<(&'a str, Option<&'a str>), Totals>,
    /// The sessions with each value of each of the [`DIMENSIONS`].
    pub by_label: [HashMap<&'a str, f64>; DIMENSIONS.len()],
}

impl Cohort {
    pub fn fleet(&self) -> Fleet<'_> {
        (&self.agent, self.environment.as_deref())
    }

    /// One of the [`DIMENSIONS`].
    pub fn label(&self, field: LabelField) -> Option<&str> {
        match field {
            LabelField::Tenant => self.tenant.as_deref(),
            LabelField::Release => self.release.as_deref(),
            LabelField::Model => self.model.as_deref(),
            LabelField::ConfigVersion => self.config_version.as_deref(),
            _ => None,
        }
    }
}

pub(crate) fn total(groups: impl Iterator<Item = Group>) -> Totals {
    let mut totals = Totals::default();
    groups.for_each(|group| totals.add(&group.totals));
    totals
}

impl<'a> Breakdown<'a> {
    pub fn add(&mut self, cohort: &'a Cohort, totals: &Totals) {
        if totals.sessions == 0.0 {
            return;
        }
        self.all.add(totals);
        self.alike.entry((&cohort.capability, cohort.model.as_deref())).or_default().add(totals);
        for (counts, field) in self.by_label.iter_mut().zip(DIMENSIONS) {
            if let Some(value) = cohort.label(field) {
                *counts.entry(value).or_default() += totals.sessions;
            }
        }
    }
}
