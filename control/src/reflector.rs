//! Chooses which suggestions to make: one open per parameter, and none soon after a failed one.

use std::time::Duration;

use rrsi_model::config::{Config, ConfigVersion};
use rrsi_model::decision::{Decision, Outcome, RolloutStatus};
use rrsi_model::finding::Finding;
use rrsi_model::suggestion::{Candidate, Suggestion};
use rrsi_model::time::Time;
use rrsi_store::journal::Standing;

use crate::candidate::{Proposal, current_version, prepare};
use crate::day_figures::DayFigures;
use crate::templates::{TemplateError, fill, fits};

const SOURCE: &str = "reflector";

#[derive(Default)]
pub struct Round {
    /// High-risk ones first, then by the sessions that their findings touch.
    pub candidates: Vec<Candidate>,
    pub standing: Vec<Decision>,
    pub template_errors: Vec<TemplateError>,
}

pub fn can_answer(finding: &Finding, config: &Config) -> bool {
    finding.recent && config.templates.values().any(|template| fits(template, finding, config))
}

/// `standings` gives the earlier decisions on changes to a config.
pub fn suggest<E>(
    findings: &[Finding],
    day: &DayFigures,
    config: &Config,
    now: Time,
    standings: impl Fn(&ConfigVersion) -> Result<Vec<Standing>, E>,
) -> Result<Round, E> {
    let wait = Duration::from_hours(config.harness.reflector.wait_after_failure_hours.into());
    let mut round = Round::default();
    for finding in findings.iter().filter(|finding| can_answer(finding, config)) {
        let current = current_version(&finding.agent, config);
        let Some((current, figures)) = current.zip(day.of(&finding.agent, finding.module())) else { continue };
        for (name, template) in config.templates.iter().filter(|(_, template)| fits(template, finding, config)) {
            let suggestion = match fill((name, template), finding, figures, &current, config) {
                Ok(Some(suggestion)) => suggestion,
                Ok(None) => continue,
                Err(error) => {
                    round.note_error(error);
                    continue;
                }
            };
            let earlier = standings(&current)?.into_iter().rfind(|earlier| {
                overlap(&earlier.decision.candidate.suggestion, &suggestion) && is_in_the_way(earlier, now, wait)
            });
            match earlier {
                Some(earlier) if round.standing.contains(&earlier.decision) => {}
                Some(earlier) => round.standing.push(earlier.decision),
                None if round.candidates.iter().any(|made| overlap(&made.suggestion, &suggestion)) => {}
                None => {
                    let proposal = Proposal { suggestion, source: SOURCE.into(), effort: template.effort };
                    round.candidates.push(prepare(proposal, config, day));
                }
            }
        }
    }
    round.candidates.sort_by_key(|candidate| !candidate.high_risk);
    Ok(round)
}

impl Round {
    fn note_error(&mut self, error: TemplateError) {
        if self.template_errors.iter().all(|known| known.template != error.template) {
            self.template_errors.push(error);
        }
    }
}

fn overlap(a: &Suggestion, b: &Suggestion) -> bool {
    (&a.agent, &a.target_module) == (&b.agent, &b.target_module)
        && a.parameters.keys().any(|name| b.parameters.contains_key(name))
}

/// Whether an earlier suggestion is still open, or failed too recently to try again.
fn is_in_the_way(Standing { decision, rollout }: &Standing, now: Time, wait: Duration) -> bool {
    let is_recent = now < decision.snapshot.now + wait;
    match decision.outcome {
        Outcome::Approve | Outcome::Canary => matches!(rollout, Some(RolloutStatus::Waiting | RolloutStatus::Running)),
        Outcome::Queue => {
            decision.objections().filter_map(|verdict| verdict.retry_at).max().map_or(is_recent, |at| now < at)
        }
        Outcome::Hold => is_recent || decision.objections().any(|verdict| !verdict.failed),
        // An outsider's bad idea says nothing about ours, and must not be able to silence us.
        Outcome::Reject => is_recent && decision.candidate.source == SOURCE,
    }
}
