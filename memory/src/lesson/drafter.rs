//! Looks for what sessions did to get past an error that no retry mends.

use std::collections::{BTreeMap, HashMap};

use rrsi_decisions::query::{Query, Snapshot};
use rrsi_decisions::suggestion::REFLECTOR;
use rrsi_findings::{Finding, MANY_ERRORS};
use rrsi_formats::classify::FAILED_TESTS;
use rrsi_model::record::FailureClass;
use rrsi_model::session::session_hash;
use rrsi_model::time::Time;
use rrsi_store::Workspace;
use rrsi_store::files::FileKind;
use serde::Deserialize;

use super::{Correction, Lesson, LessonState, LessonStatus, stored};
use crate::Result;

const ERRORS_PER_ROUND: usize = 8;
/// A draft is of one tenant, so each is read by itself, and a busy one cannot crowd out the others.
const TENANTS_PER_ERROR: u32 = 4;
pub(crate) const SESSIONS_PER_ERROR: u32 = 60;
/// More drafts than this are not made while they wait, since a person must read each.
const MOST_WAITING: usize = 20;
/// Joins the parts of a key that SQL looks up in a list.
const SEPARATOR: &str = "\u{1f}";
const STEPS_PER_ROUND: u32 = 50_000;
/// Sessions are looked for among about this many of the newest failed calls.
const FAILURES_PER_ROUND: usize = 100_000;
const SAMPLE: &str = "SELECT session_id, at FROM (
         SELECT session_id, min(started_at) AS at, sum(max(steps)) OVER (ORDER BY max(steps), session_id) AS steps_so_far
         FROM session_summaries
         WHERE array_has($hashes, session_hash) AND ended_at >= CAST($since AS TIMESTAMP) GROUP BY session_id
     ) WHERE steps_so_far <= $max_steps";
/// A longer input is a document, and no call to learn from.
const CORRECTIONS: &str =
    "SELECT session_id, agent, tenant, task, tool, error_signature, failed_input, corrected_input,
                                  prior_tool, left(prior_input, 4000) AS prior_input
                           FROM corrections
                           WHERE succeeded AND length(failed_input) + length(corrected_input) <= 8000";

/// A session, and a time no later than its last step.
#[derive(Deserialize)]
pub struct Sighting {
    pub session_id: String,
    pub at: Time,
}

#[derive(Default)]
pub struct Drafter {
    /// When each agent, tool and error was last looked at.
    attempts: HashMap<[String; 3], Time>,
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

impl Drafter {
    /// Errors take turns, and a round waits until new sessions can have finished.
    pub fn sessions_to_read(
        &mut self,
        workspace: &mut Workspace,
        findings: &[Finding],
        snapshot: Snapshot,
    ) -> Result<Vec<Sighting>> {
        let settings = &workspace.config.harness.reflector;
        let rested = snapshot.wall_now - workspace.config.regularization.rollout.settle();
        if !settings.draft_lessons || self.attempts.values().any(|tried| *tried > rested) {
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
        let known = stored::all(&workspace.catalog)?;
        let attempts = &mut self.attempts;
        let is_open = |error: &[String; 3]| drafts_about(&known, error).all(|state| state.widened_by.is_none());
        let mut errors = Vec::from_iter(findings.iter().filter_map(lasting_error).filter(is_open));
        attempts.retain(|error, _| errors.contains(error));
        errors.sort_by_key(|error| (attempts.get(error).copied(), drafts_about(&known, error).count()));
        errors.truncate(ERRORS_PER_ROUND);
        if errors.is_empty() {
            return Ok(Vec::new());
        }
        attempts.extend(errors.iter().map(|error| (error.clone(), snapshot.wall_now)));
        let with_tenants_drafted = |error: &[String; 3]| {
            let tenants =
                drafts_about(&known, error).map(|state| state.lesson.scope.tenant.as_deref().unwrap_or_default());
            Vec::from_iter(tenants.map(|tenant| key_of(error) + SEPARATOR + tenant))
        };
        let manifest = workspace.catalog.manifest();
        let query = Query::new(include_str!("sessions_with_errors.sql"), snapshot)
            .with("first_commit", manifest.first_commit_of_newest(FileKind::FailedCalls, FAILURES_PER_ROUND)?)
            .with("separator", SEPARATOR)
            .with("agents", Vec::from_iter(errors.iter().map(|[agent, ..]| agent)))
            .with("errors", Vec::from_iter(errors.iter().map(key_of)))
            .with("drafted", Vec::from_iter(errors.iter().flat_map(with_tenants_drafted)))
            .with("min_sessions", settings.lesson_sessions)
            .with("max_sessions", SESSIONS_PER_ERROR)
            .with("max_tenants", TENANTS_PER_ERROR)
            .with("round", snapshot.wall_now.0);
        Ok(workspace.rows(query)?)
    }
}

/// What these sessions did to get past their errors. Only the shortest are read, up to a bound on their steps.
pub fn corrections(workspace: &mut Workspace, sessions: &[Sighting], snapshot: Snapshot) -> Result<Vec<Correction>> {
    let earliest = |sessions: &[Sighting]| sessions.iter().map(|session| session.at).min();
    let hashes = Vec::from_iter(sessions.iter().map(|session| session_hash(&session.session_id).cast_signed()));
    let sample = Query::new(SAMPLE, snapshot)
        .with("hashes", hashes)
        .with("since", earliest(sessions))
        .with("max_steps", STEPS_PER_ROUND);
    let sample: Vec<Sighting> = workspace.rows(sample)?;
    if sample.is_empty() {
        return Ok(Vec::new());
    }
    let query = Query { sessions_since: earliest(&sample), ..Query::new(CORRECTIONS, snapshot) };
    Ok(workspace.rows(query.of_sessions(sample.into_iter().map(|session| session.session_id)))?)
}

/// Each agent, tenant, tool and error gets one draft, ever: what a person refused does not come back.
/// The caller holds the decider's lock until it has proposed them.
pub fn draft_from(workspace: &Workspace, corrections: &[Correction]) -> Result<Vec<Lesson>> {
    let mut groups: BTreeMap<_, Vec<&Correction>> = BTreeMap::new();
    for one in corrections {
        if let Some(error) = one.error_signature.clone().filter(|error| error != FAILED_TESTS) {
            groups.entry(([one.agent.clone(), one.tool.clone(), error], one.tenant.as_ref())).or_default().push(one);
        }
    }
    let known = stored::all(&workspace.catalog)?;
    let min_sessions = workspace.config.harness.reflector.lesson_sessions.get() as usize;
    groups.retain(|(error, tenant), _| !is_drafted(&known, error, *tenant));
    let drafts = groups.values().filter_map(|group| super::draft(group, min_sessions));
    let mut drafts = Vec::from_iter(drafts.filter(|draft| draft.check().is_ok()));
    drafts.sort_by_key(|draft| std::cmp::Reverse(draft.sources.len()));
    let waiting =
        known.iter().filter(|state| state.status == LessonStatus::Waiting && state.source == REFLECTOR).count();
    drafts.truncate(MOST_WAITING.saturating_sub(waiting));
    Ok(drafts)
}

fn key_of(error: &[String; 3]) -> String {
    error.join(SEPARATOR)
}
