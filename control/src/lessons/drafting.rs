//! Looks for what sessions did to get past an error that no retry mends.

use std::collections::{BTreeMap, HashMap};

use rrsi_model::classify::FAILED_TESTS;
use rrsi_model::decision::Decision;
use rrsi_model::finding::{Finding, MANY_ERRORS};
use rrsi_model::lesson::{self, Correction, LessonState, LessonStatus};
use rrsi_model::query::{Query, Snapshot, Sql, quoted};
use rrsi_model::record::FailureClass;
use rrsi_model::time::Time;
use serde::Deserialize;

use crate::candidate::Proposal;
use crate::reflector::SOURCE;
use crate::{Control, Result};

const ERRORS_PER_ROUND: usize = 8;
/// A draft is of one tenant, so each is read by itself, and a busy one cannot crowd out the others.
const TENANTS_PER_ERROR: u32 = 4;
pub(crate) const SESSIONS_PER_ERROR: u32 = 60;
/// More drafts than this are not made while they wait, since a person must read each.
const MOST_WAITING: usize = 20;
/// A longer input is a document, and no call to learn from.
const CORRECTIONS: &str =
    "SELECT session_id, agent, tenant, task, tool, error_signature, failed_input, corrected_input,
                                  prior_tool, left(prior_input, 4000) AS prior_input
                           FROM corrections
                           WHERE succeeded AND length(failed_input) + length(corrected_input) <= 8000";

/// When each agent, tool and error was last looked at.
pub(crate) type Attempts = HashMap<[String; 3], Time>;

#[derive(Deserialize)]
struct Session {
    session_id: String,
}

fn drafts_about<'k>(
    known: &'k [LessonState],
    [agent, tool, error]: &'k [String; 3],
) -> impl Iterator<Item = &'k LessonState> {
    known.iter().filter(move |state| {
        state.lesson.agent == *agent
            && state.lesson.origin.as_ref().is_some_and(|origin| origin.each_ref() == [tool, error])
    })
}

fn is_drafted(known: &[LessonState], error: &[String; 3], tenant: Option<&String>) -> bool {
    drafts_about(known, error).any(|state| state.widened_by.is_some() || state.lesson.scope.tenant.as_ref() == tenant)
}

impl<S: Sql> Control<S> {
    /// Errors take turns, and a round waits until new sessions can have finished.
    pub(crate) fn draft_lessons(&mut self, findings: &[Finding], snapshot: Snapshot) -> Result<Vec<Decision>> {
        let (settings, rested) =
            (&self.config.harness.reflector, snapshot.wall_now - self.config.regularization.rollout.settle());
        if !settings.draft_lessons || self.scratch.drafting.values().any(|tried| *tried > rested) {
            return Ok(Vec::new());
        }
        let lasting_error = |finding: &Finding| {
            let is_lasting =
                finding.failure_class == FailureClass::ToolError && !finding.transient && !finding.non_production;
            let error = finding
                .signature
                .clone()
                .filter(|error| is_lasting && ![FAILED_TESTS, MANY_ERRORS].contains(&error.as_str()))?;
            (finding.sessions >= settings.lesson_sessions.get().into()).then_some([
                finding.agent.clone(),
                finding.tool.clone()?,
                error,
            ])
        };
        let (known, attempts) = (self.catalog.lessons()?, &mut self.scratch.drafting);
        let is_open = |error: &[String; 3]| drafts_about(&known, error).all(|state| state.widened_by.is_none());
        let mut errors = Vec::from_iter(findings.iter().filter_map(lasting_error).filter(is_open));
        attempts.retain(|error, _| errors.contains(error));
        errors.sort_by_key(|error| (attempts.get(error).copied(), drafts_about(&known, error).count()));
        errors.truncate(ERRORS_PER_ROUND);
        if errors.is_empty() {
            return Ok(Vec::new());
        }
        attempts.extend(errors.iter().map(|error| (error.clone(), snapshot.wall_now)));
        let query = newest_sessions_with(&errors, &known, settings.lesson_sessions.get(), snapshot.wall_now);
        let sessions: Vec<Session> = self.sql.rows(&query, snapshot)?;
        if sessions.is_empty() {
            return Ok(Vec::new());
        }
        self.draft_from(sessions.into_iter().map(|row| row.session_id), snapshot)
    }

    /// Each agent, tenant, tool and error gets one draft, ever: what a person refused does not come back.
    pub(crate) fn draft_from(
        &mut self,
        sessions: impl IntoIterator<Item = String>,
        snapshot: Snapshot,
    ) -> Result<Vec<Decision>> {
        let corrections: Vec<Correction> =
            self.sql.ask(&Query::new(CORRECTIONS, snapshot).of_sessions(sessions))?.into_rows()?;
        let mut groups: BTreeMap<_, Vec<&Correction>> = BTreeMap::new();
        for one in &corrections {
            if let Some(error) = one.error_signature.clone().filter(|error| error != FAILED_TESTS) {
                groups
                    .entry(([one.agent.clone(), one.tool.clone(), error], one.tenant.as_ref()))
                    .or_default()
                    .push(one);
            }
        }
        let _one_decider = self.catalog.folder().lock_for_deciding()?;
        let (known, min_sessions) =
            (self.catalog.lessons()?, self.config.harness.reflector.lesson_sessions.get() as usize);
        groups.retain(|(error, tenant), _| !is_drafted(&known, error, *tenant));
        let drafts = groups.values().filter_map(|group| lesson::draft(group, min_sessions));
        let mut drafts = Vec::from_iter(drafts.filter(|draft| draft.check().is_ok()));
        drafts.sort_by_key(|draft| std::cmp::Reverse(draft.sources.len()));
        let waiting =
            known.iter().filter(|state| state.status == LessonStatus::Waiting && state.source == SOURCE).count();
        let mut decisions = Vec::new();
        for draft in drafts.into_iter().take(MOST_WAITING.saturating_sub(waiting)) {
            let candidate = self.prepare(Proposal::from_outside(draft.into_suggestion(), SOURCE))?;
            decisions.push(self.regulate(candidate)?);
        }
        Ok(decisions)
    }
}

/// Of a few tenants that have no draft yet, from a place in their order that the clock picks.
fn newest_sessions_with(errors: &[[String; 3]], known: &[LessonState], min_sessions: u32, round: Time) -> String {
    let condition = |error: &[String; 3]| {
        let drafted = drafts_about(known, error).map(|state| state.lesson.scope.tenant.as_deref().unwrap_or_default());
        let drafted = Vec::from_iter(drafted.map(quoted)).join(", ");
        let others = if drafted.is_empty() { drafted } else { format!("AND coalesce(tenant, '') NOT IN ({drafted})") };
        let [agent, tool, error] = error.each_ref().map(|text| quoted(text));
        format!("(agent = {agent} AND tool = {tool} AND error_signature = {error} {others})")
    };
    format!(
        "WITH met AS (
             SELECT agent, tool, error_signature, tenant, session_id,
                    row_number() OVER (PARTITION BY agent, tool, error_signature, tenant ORDER BY max(ts) DESC, session_id) AS place
             FROM failed_calls WHERE non_production IS NULL AND ts >= $findings_since AND ({})
             GROUP BY agent, tool, error_signature, tenant, session_id
         ), newest AS (
             SELECT *, count(*) OVER (PARTITION BY agent, tool, error_signature, tenant) AS sessions
             FROM met WHERE place <= {SESSIONS_PER_ERROR}
         ), numbered AS (
             SELECT *, CAST(dense_rank() OVER (PARTITION BY agent, tool, error_signature ORDER BY tenant) AS BIGINT) AS number
             FROM newest WHERE sessions >= {min_sessions}
         ), in_turn AS (
             SELECT session_id, (number + {}) % max(number) OVER (PARTITION BY agent, tool, error_signature) AS turn
             FROM numbered
         )
         SELECT DISTINCT session_id FROM in_turn WHERE turn < {TENANTS_PER_ERROR}",
        Vec::from_iter(errors.iter().map(condition)).join(" OR "),
        round.0
    )
}
