//! The part of the report that says what is wrong, and how models and versions compare.

use std::fmt::{Formatter, Result};

use rrsi_findings::{Finding, Variant};
use rrsi_model::record::FailureClass;
use rrsi_support::encoding::clip;

use super::Report;
use super::text::{LINE, NAME, ROWS, more};
use crate::output::{counted, dollars, percent};

const FINDINGS: usize = 5;
/// A model or version with fewer sessions is too uncertain to be called the best or the worst.
const MIN_TELLING_SESSIONS: i64 = 20;

impl Report {
    pub(super) fn top_findings(&self, out: &mut Formatter<'_>) -> Result {
        if self.findings.is_empty() {
            return writeln!(out, "\nFindings: none. No failure keeps coming back.");
        }
        // Low scores say that something is wrong, failed calls and loops say what: neither may crowd the other out.
        let (low_scores, causes): (Vec<_>, Vec<_>) =
            self.findings.iter().enumerate().partition(|(_, finding)| finding.failure_class == FailureClass::ScoreLow);
        let low_score_rows = low_scores.len().min(2.max(FINDINGS.saturating_sub(causes.len())));
        let mut shown: Vec<_> = low_scores.iter().take(low_score_rows).chain(&causes).take(FINDINGS).collect();
        shown.sort_by_key(|(rank, _)| *rank);
        writeln!(out, "\nFindings, by harm{}", more(shown.len(), self.findings.len(), "findings"))?;
        shown.into_iter().try_for_each(|(rank, finding)| one_finding(out, rank + 1, finding))
    }

    /// The widest gaps first.
    pub(super) fn compared(&self, out: &mut Formatter<'_>) -> Result {
        let quality = |variant: &Variant| variant.score.unwrap_or(variant.success_rate);
        let groups = self.comparisons.chunk_by(|a, b| (&a.agent, &a.dimension) == (&b.agent, &b.dimension));
        let mut ranges = Vec::from_iter(groups.filter_map(|group| {
            let mut telling = Vec::from_iter(group.iter().filter(|variant| variant.sessions >= MIN_TELLING_SESSIONS));
            telling.sort_by(|a, b| quality(a).total_cmp(&quality(b)));
            (telling.len() > 1).then(|| (telling[0], telling[telling.len() - 1], telling.len()))
        }));
        ranges.sort_by(|a, b| (quality(b.1) - quality(b.0)).total_cmp(&(quality(a.1) - quality(a.0))));
        if !ranges.is_empty() {
            writeln!(out, "\nCompared (all are in the table comparisons)")?;
        }
        for (worst, best, count) in ranges.into_iter().take(ROWS) {
            let describe = |variant: &Variant| {
                let figure = variant.score.map_or_else(
                    || format!("{} succeed", percent(variant.success_rate)),
                    |score| format!("score {score:.2}"),
                );
                let lead = variant
                    .success_vs_others
                    .map(|lead| format!(", {:+.0} points of success on the same work", 100.0 * lead));
                let cost = variant.cost_per_success_usd.map(|usd| format!(", {} a success", dollars(usd)));
                let name = clip(&variant.name, NAME);
                let sessions = counted(variant.sessions, "session");
                format!("{name}: {figure} in {sessions}{}{}", lead.unwrap_or_default(), cost.unwrap_or_default())
            };
            writeln!(
                out,
                "  {}, {}",
                clip(&best.agent, NAME),
                counted(count as u64, &best.dimension.replace('_', " "))
            )?;
            writeln!(out, "     best:  {}\n     worst: {}", describe(best), describe(worst))?;
        }
        Ok(())
    }
}

fn one_finding(out: &mut Formatter<'_>, rank: usize, finding: &Finding) -> Result {
    let place = [&finding.tool, &finding.capability, &finding.model].into_iter().flatten().next();
    let place = place.map(|place| format!("/{}", clip(place, NAME))).unwrap_or_default();
    let extent = match (finding.failure_class, &finding.model) {
        (FailureClass::ScoreLow, Some(model)) => format!("with {}", clip(model, NAME)),
        (FailureClass::ScoreLow, None) => "with any model".to_owned(),
        (class, None) if class == FailureClass::Loop || finding.tool.is_none() => {
            format!("{} of its sessions", percent(finding.share))
        }
        _ => format!("{} ({} of its calls)", counted(finding.steps, "call"), percent(finding.share)),
    };
    let environment = finding.environment.as_ref().filter(|_| finding.non_production);
    let environment = environment.map(|name| format!(", in {}", clip(name, NAME))).unwrap_or_default();
    let sessions = counted(finding.sessions, "session");
    let class = finding.failure_class;
    writeln!(out, "{rank:>3}. {sessions}: {class} in {}{place}, {extent}{environment}", clip(&finding.agent, NAME))?;
    writeln!(out, "     {}  [{}]", clip(&finding.example, LINE), clip(&finding.example_session, LINE))?;
    writeln!(out, "     harm: {}", harm(finding))?;
    let concentration = finding.concentrated_in.as_ref().map(|place| format!("concentrated in {place}"));
    for line in concentration.iter().chain(&finding.comparison) {
        writeln!(out, "     {}", clip(line, 2 * LINE))?;
    }
    writeln!(out, "     next: {}", clip(&finding.next_step, 2 * LINE))
}

fn harm(finding: &Finding) -> String {
    let failed = finding.failed_sessions.round() as i64;
    let parts = [
        (failed > 0).then(|| counted(failed, "more failed session")),
        finding.wasted_usd.filter(|usd| *usd > 0.0).map(|usd| format!("{} wasted", dollars(usd))),
        finding.score.zip(finding.score_without).map(|(with, without)| format!("score {with:.2} against {without:.2}")),
    ];
    let figures = Vec::from_iter(parts.into_iter().flatten()).join(", ");
    match (finding.harm > 0.0, figures.is_empty()) {
        (_, true) => "none measured".into(),
        (true, _) => figures,
        (false, _) => format!("none beyond chance ({figures})"),
    }
}
