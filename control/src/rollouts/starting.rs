//! A waiting rollout starts when its agent has no other, the anchors still agree, and the
//! regression suite has passed it.

use std::collections::BTreeSet;

use rrsi_model::config::{AGENT_MODULE, ConfigVersion, Suite};
use rrsi_model::decision::{Decision, Outcome};
use rrsi_model::query::{Sql, quoted};
use rrsi_model::rollout::{Phase, Rollout};
use rrsi_model::suggestion::Stage;
use rrsi_store::journal::Recorded;
use serde_json::Value;

use crate::day_figures::DayFigures;
use crate::retries::RETRY_AFTER;
use crate::suite::{Job, Progress};
use crate::{Control, Result, versions};

impl<S: Sql> Control<S> {
    pub fn start_rollouts(&mut self) -> Result<()> {
        let (waiting, others): (Vec<_>, Vec<_>) =
            self.catalog.open_rollouts()?.into_iter().partition(|open| open.value.phase == Phase::Waiting);
        self.scratch.suites.keep_only(|id| waiting.iter().any(|open| open.value.suggestion_id == id));
        if self.catalog.is_catching_up()? {
            return Ok(());
        }
        let mut busy: BTreeSet<_> =
            others.into_iter().filter(|open| open.value.phase.has_split()).map(|open| open.value.agent).collect();
        let (in_suite, others): (Vec<_>, Vec<_>) =
            waiting.into_iter().partition(|open| self.scratch.suites.has(&open.value.suggestion_id));
        for seen in in_suite.into_iter().chain(others) {
            if !busy.contains(&seen.value.agent) && !self.is_put_off(&seen.value) && self.try_to_start(&seen)? {
                busy.insert(seen.value.agent);
            }
        }
        Ok(())
    }

    /// Whether it takes its agent's turn.
    fn try_to_start(&mut self, seen: &Recorded<Rollout>) -> Result<bool> {
        let (mut next, id) = (seen.value.clone(), &seen.value.suggestion_id);
        let tested_base = match self.scratch.suites.progress(id) {
            None => None,
            Some(Progress::Running) => return Ok(true),
            Some(Progress::Passed { base_version }) => Some(base_version),
            Some(Progress::Failed(harm)) => {
                next.end(Phase::RolledBack, format!("stopped by the regression suite: {harm}"), self.wall_now());
                return self.update(seen, &next).map(|()| false);
            }
            Some(Progress::Broken(problem)) => {
                (next.reason, next.retry_at) =
                    (format!("the regression suite failed to run: {problem}"), Some(self.wall_now() + RETRY_AFTER));
                self.tell(
                    &next,
                    "cannot be tested",
                    &format!("It waits, because {}. It is tried again.", next.reason),
                )?;
                return self.wait_or_give_up(seen, next).map(|()| false);
            }
        };

        let decision = self.ask_anchors_again(seen, Stage::Start)?;
        let base = self.current_version(&next.agent)?.filter(|_| decision.outcome != Outcome::Reject);
        let Some(base) = base else {
            next.end(Phase::Cancelled, format!("rejected before its start: {}", decision.reason()), self.wall_now());
            return self.update(seen, &next).map(|()| false);
        };
        if !decision.outcome.goes_ahead() {
            self.put_off(&mut next, &decision);
            return self.wait_or_give_up(seen, next).map(|()| false);
        }

        let version = versions::after(&decision.candidate.suggestion, Some(base.clone()));
        (next.base_version, next.version, next.retry_at) = (base.version.clone(), version.version.clone(), None);
        let suite = self.config.harness.suite.clone().filter(|suite| suite.covers(&next.agent));
        match suite.filter(|_| tested_base.as_ref() != Some(&base.version)) {
            Some(suite) => self.start_suite(seen, next, suite, [base, version])?,
            None => self.start_split(seen, next, &decision, &version)?,
        }
        Ok(true)
    }

    fn wait_or_give_up(&self, seen: &Recorded<Rollout>, mut next: Rollout) -> Result<()> {
        let now = self.wall_now();
        if now < next.created_at + next.deadline(&self.config.regularization.rollout.of_agent(&next.agent)) {
            return self.update(seen, &next);
        }
        next.end(Phase::Undecided, format!("it could not start by its deadline: {}", next.reason), now);
        self.unless_moved(seen, || {
            self.catalog.record_rollout(&next)?;
            self.tell(&next, "never started", &format!("It has ended, because {}.", next.reason))
        })
    }

    fn start_suite(
        &mut self,
        seen: &Recorded<Rollout>,
        mut next: Rollout,
        suite: Suite,
        configs: [ConfigVersion; 2],
    ) -> Result<()> {
        let snapshot = self.snapshot()?;
        let day = DayFigures::read_for(&next.agent, &mut self.sql, snapshot)?;
        let calls = |module| day.of(&next.agent, module).map(|figures| figures.calls as f64);
        // With no traffic to go by, it may touch all of it.
        let share = calls(AGENT_MODULE).map_or(1.0, |all| calls(&next.target_module).unwrap_or(0.0) / all);
        let (sample_size, suggestion_id) = (suite.sample_size(share), next.suggestion_id.clone());
        next.reason = format!("the regression suite is running on {sample_size} cases");
        self.scratch.suites.start(Job {
            suite,
            folder: self.config_folder.clone(),
            suggestion_id,
            configs: configs.map(|config| config.for_session(next.scope.example())),
            sample_size,
        });
        self.update(seen, &next)
    }

    fn start_split(
        &mut self,
        seen: &Recorded<Rollout>,
        mut next: Rollout,
        decision: &Decision,
        version: &ConfigVersion,
    ) -> Result<()> {
        let scored = format!(
            "SELECT 1 FROM score_panes WHERE agent = {} AND start >= now() - INTERVAL '7 days' HAVING sum(sessions) > 0",
            quoted(&next.agent)
        );
        next.expects_scores = !self.sql.rows::<Value>(&scored, decision.snapshot)?.is_empty();
        next.has_boundary = self.config.regularization.boundary.rules.iter().any(|rule| rule.covers(&next.agent));
        let plan = self.plan(&decision.candidate.suggestion, decision.snapshot)?;
        self.unless_moved(seen, || {
            if self.is_base_promoted(&next)? {
                let snapshot = self.snapshot()?;
                let first_outcome = self.catalog.proposal_outcome(&next.suggestion_id)?;
                next.start(first_outcome.into_iter().fold(decision.outcome, Outcome::max), plan, snapshot);
                self.catalog.record_rollout(&next)?;
                self.catalog.keep_version(version, Some(&next.suggestion_id), snapshot.now)?;
                self.renew(&next)?;
            }
            Ok(())
        })
    }
}
