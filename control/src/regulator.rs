//! Puts suggestions before the anchors, and records what they decide.

use rrsi_model::config::{ConfigVersion, Switch};
use rrsi_model::decision::{Decision, Verdict, await_approval, decide};
use rrsi_model::query::Sql;
use rrsi_model::rollout::Rollout;
use rrsi_model::suggestion::{Candidate, Stage, Subject, Suggestion};

use crate::ControlError::Refused;
use crate::candidate::{Proposal, prepare};
use crate::day_figures::DayFigures;
use crate::{Control, Result, anchor, versions};

/// A decision that is not yet recorded. Asking the anchors takes long, and recording must not.
pub(crate) struct Ruling {
    pub decision: Decision,
    /// The last decision on this suggestion when the anchors were asked.
    pub replaces: Option<Decision>,
    pub cause: Cause,
}

pub(crate) enum Cause {
    Proposal,
    /// These two name the person.
    Approval(String),
    Promotion(String),
}

impl<S: Sql> Control<S> {
    /// The caller holds the decider's lock.
    pub(crate) fn regulate(&mut self, candidate: Candidate) -> Result<Decision> {
        let decision = self.examine(Candidate { id: self.next_id(&candidate.suggestion.subject)?, ..candidate })?;
        let ruling = Ruling { decision, replaces: None, cause: Cause::Proposal };
        self.record(&ruling)?;
        Ok(ruling.decision)
    }

    /// A decision, its spend and its rollout are one transaction.
    pub(crate) fn record(&self, Ruling { decision, replaces, cause }: &Ruling) -> Result<()> {
        let (candidate, id) = (&decision.candidate, &decision.candidate.id);
        self.catalog.atomically(|| {
            let last = self.catalog.last_decision(id)?;
            if last.map(|last| last.snapshot) != replaces.as_ref().map(|earlier| earlier.snapshot) {
                return Err(Refused(format!("{id} was decided again meanwhile; look at it once more")));
            }
            let person =
                if let Cause::Approval(person) | Cause::Promotion(person) = cause { Some(&**person) } else { None };
            self.catalog.record_decision(decision, Some(&self.config), person)?;
            match &candidate.suggestion.subject {
                Subject::Lesson(lesson) => return self.follow_decision(lesson, decision, person),
                Subject::Tuning if decision.outcome.goes_ahead() => return self.begin_tuning(candidate),
                Subject::Tuning | Subject::Config => {}
            }
            match (candidate.stage, cause) {
                _ if !decision.outcome.goes_ahead() => Ok(()),
                (Stage::Proposal, _) => self.await_rollout(decision),
                (_, Cause::Promotion(person)) => {
                    let mut rollout = self.undecided_rollout(id)?;
                    rollout.promote(format!("promoted by {person}, unproven: {}", rollout.reason), self.wall_now());
                    self.promote(&Rollout { by: Some(person.clone()), ..rollout }, candidate)
                }
                _ => match self.catalog.rollout(id)? {
                    Some(held) => Ok(self.catalog.record_rollout(&Rollout { retry_at: None, ..held.value })?),
                    None => Ok(()),
                },
            }
        })
    }

    fn await_rollout(&self, Decision { candidate, snapshot, .. }: &Decision) -> Result<()> {
        let version = versions::after(&candidate.suggestion, self.current_version(&candidate.suggestion.agent)?);
        self.catalog.record_rollout(&Rollout::waiting(candidate, &version, snapshot.wall_now))?;
        Ok(self.catalog.keep_version(&version, Some(&candidate.id), snapshot.now)?)
    }

    /// Against the config that the agent runs by now.
    pub(crate) fn examine_again(&mut self, earlier: &Candidate, stage: Stage) -> Result<Decision> {
        let base = self.base_of(&earlier.suggestion)?;
        let changes = earlier.suggestion.changes(&self.config, base.as_ref());
        self.examine(Candidate { stage, changes, base_version: base.map(|base| base.version), ..earlier.clone() })
    }

    /// Every anchor sees the same commit, the same journal and the same `now()`.
    pub(crate) fn examine(&mut self, mut candidate: Candidate) -> Result<Decision> {
        let snapshot = self.snapshot()?;
        if candidate.stage == Stage::Proposal
            && candidate.suggestion.subject == Subject::Config
            && candidate.base_version.is_some()
        {
            // A proposer gets a decision even where history cannot be read. The plan is made again at the start.
            candidate.plan = self
                .plan(&candidate.suggestion, snapshot)
                .inspect_err(|error| tracing::warn!("cannot plan a rollout: {error}"))
                .ok();
        }
        let ask = |(name, sql)| {
            let (verdict, _) = anchor::ask(&mut self.sql, name, &anchor::query(sql, &candidate, snapshot));
            Verdict { shadow: self.config.switch_of(name) == Switch::Shadow, ..verdict }
        };
        let mut verdicts = Vec::from_iter(self.config.active_anchors().map(ask));
        await_approval(&candidate, &mut verdicts);
        Ok(Decision { candidate, snapshot, outcome: decide(&verdicts), verdicts })
    }

    pub(crate) fn prepare(&mut self, proposal: Proposal) -> Result<Candidate> {
        let (snapshot, base) = (self.snapshot()?, self.base_of(&proposal.suggestion)?);
        // A name that is not declared may be any text, of any length, so it stays out of the SQL.
        let day = match &base {
            _ if proposal.suggestion.subject != Subject::Config => DayFigures(Vec::new()),
            Some(base) => DayFigures::read_for(&base.agent, &mut self.sql, snapshot)?,
            None => DayFigures::read(&mut self.sql, snapshot)?,
        };
        Ok(prepare(proposal, base.as_ref(), &self.config, &day))
    }

    pub(crate) fn next_id(&self, subject: &Subject) -> Result<String> {
        Ok(format!("{}{}", subject.id_prefix(), self.catalog.suggestion_count(subject)? + 1))
    }

    fn base_of(&self, suggestion: &Suggestion) -> Result<Option<ConfigVersion>> {
        match suggestion.subject {
            Subject::Config => self.current_version(&suggestion.agent),
            Subject::Lesson(_) => Ok(None),
            Subject::Tuning => versions::own(&self.catalog, &self.config).map(Some),
        }
    }

    /// Only a change of an agent's config needs that agent to be declared.
    pub(crate) fn is_declared(&self, suggestion: &Suggestion) -> bool {
        suggestion.subject != Subject::Config || self.config.tasks.agents.contains_key(&suggestion.agent)
    }

    pub(crate) fn current_version(&self, agent: &str) -> Result<Option<ConfigVersion>> {
        versions::current(&self.catalog, &self.config, agent)
    }
}
