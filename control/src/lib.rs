//! The reflector turns findings into suggestions, and the regulator decides on each.
//! Start at [`Control::regulate`], the path of every suggestion.

mod anchor;
mod candidate;
mod day_figures;
mod reflector;
mod templates;

use rrsi_model::config::Config;
use rrsi_model::decision::{Decision, decide};
use rrsi_model::finding::Finding;
use rrsi_model::query::{Query, QueryError, Snapshot, Sql};
use rrsi_model::suggestion::Candidate;
use rrsi_store::StoreError;
use rrsi_store::catalog::Catalog;
use rrsi_store::folder::Folder;

pub use self::candidate::Proposal;
use self::day_figures::DayFigures;
pub use self::templates::{TemplateError, check_templates};

#[derive(Debug, thiserror::Error)]
pub enum ControlError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("cannot read history: {0}")]
    Query(#[from] QueryError),
}

pub struct Control<'a, S> {
    pub config: &'a Config,
    pub folder: &'a Folder,
    pub sql: &'a mut S,
}

/// What one round of reflection found and decided.
#[derive(Debug, Default)]
pub struct Reflection {
    /// By the sessions they touch.
    pub findings: Vec<Finding>,
    pub decisions: Vec<Decision>,
    /// Earlier decisions that kept a finding from making a new suggestion.
    pub standing: Vec<Decision>,
    /// A broken template costs only its own suggestions.
    pub template_errors: Vec<TemplateError>,
}

impl<S: Sql> Control<'_, S> {
    /// Decides on a suggestion from outside, and records the decision.
    pub fn propose(&mut self, proposal: Proposal) -> Result<Decision, ControlError> {
        let mut catalog = Catalog::open(self.folder)?;
        let _one_decider = self.folder.lock_for_deciding()?;
        catalog.record_declared(self.config)?;
        let candidate = self.prepare(proposal, catalog.snapshot()?)?;
        self.regulate(candidate, &mut catalog)
    }

    /// The decision that `propose` would make. Writes nothing.
    pub fn dry_run(&mut self, proposal: Proposal) -> Result<Decision, ControlError> {
        let snapshot = Catalog::open_to_read(self.folder)?.snapshot()?;
        let candidate = Candidate { id: "dry-run".into(), ..self.prepare(proposal, snapshot)? };
        Ok(self.examine(candidate, snapshot))
    }

    /// Finds what keeps failing, and decides on each suggestion that the templates make of it.
    pub fn reflect(&mut self) -> Result<Reflection, ControlError> {
        let mut catalog = Catalog::open(self.folder)?;
        let _one_decider = self.folder.lock_for_deciding()?;
        let snapshot = catalog.snapshot()?;
        let findings: Vec<Finding> = self.sql.rows("SELECT * FROM findings", snapshot)?;
        let mut reflection = Reflection::default();
        if findings.iter().any(|finding| reflector::can_answer(finding, self.config)) {
            let figures = DayFigures::read(self.sql, snapshot)?;
            let round =
                reflector::suggest(&findings, &figures, self.config, snapshot.now, |base| catalog.standings(base))?;
            (reflection.standing, reflection.template_errors) = (round.standing, round.template_errors);
            for candidate in round.candidates {
                reflection.decisions.push(self.regulate(candidate, &mut catalog)?);
            }
        }
        Ok(Reflection { findings, ..reflection })
    }

    /// The caller holds the decider's lock, so the spend that the anchors see is all there is.
    fn regulate(&mut self, candidate: Candidate, catalog: &mut Catalog) -> Result<Decision, ControlError> {
        let candidate = Candidate { id: format!("s{}", catalog.suggestion_count()? + 1), ..candidate };
        let version = candidate::version_after(&candidate.suggestion, self.config);
        let decision = self.examine(candidate, catalog.snapshot()?);
        catalog.record_decision(&decision, self.config, &version)?;
        Ok(decision)
    }

    /// Every anchor sees the same commit, the same journal and the same `now()`.
    fn examine(&mut self, candidate: Candidate, snapshot: Snapshot) -> Decision {
        let mut query = Query { sql: String::new(), snapshot, candidate: Some(candidate.clone()) };
        let mut verdicts = Vec::new();
        for (name, sql) in self.config.active_anchors() {
            sql.clone_into(&mut query.sql);
            verdicts.push(anchor::verdict(name, self.sql.ask(&query)));
        }
        Decision { candidate, snapshot, outcome: decide(&verdicts), verdicts }
    }

    fn prepare(&mut self, proposal: Proposal, snapshot: Snapshot) -> Result<Candidate, ControlError> {
        Ok(candidate::prepare(proposal, self.config, &DayFigures::read(self.sql, snapshot)?))
    }
}
