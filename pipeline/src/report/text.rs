//! The report as a screenful. Each section shows its top rows, and where the rest are.

use std::fmt::{self, Formatter, Result};

use rrsi_judge::drift::DriftStatus;
use rrsi_model::time::Time;
use rrsi_support::encoding::{clip, printable};

use super::{CallSummary, Report};
use crate::output::{columns, count, counted, dollars, duration, percent};

pub(super) const ROWS: usize = 3;
/// A tool with fewer calls than this has no P95 to speak of, and is listed last.
const MIN_TELLING_CALLS: i64 = 20;
pub(super) const LINE: usize = 112;
pub(super) const NAME: usize = 40;

impl fmt::Display for Report {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        writeln!(
            out,
            "Read {} in {:.1} s: {} accepted, {}, {} rejected.",
            counted(self.accepted + self.duplicates + self.rejected, "record"),
            self.seconds,
            count(self.accepted),
            counted(self.duplicates, "resend"),
            count(self.rejected),
        )?;
        if self.steps > 0 {
            self.overview(out)?;
            self.top_findings(out)?;
            self.compared(out)?;
            self.model_calls(out)?;
            self.slowest_tools(out)?;
            self.spend(out)?;
            self.drift(out)?;
            self.decisions(out)?;
            self.drafts(out)?;
        }
        self.unusable_records(out)?;
        self.warnings.iter().try_for_each(|warning| writeln!(out, "\nWarning: {}", clip(warning, 4 * LINE)))
    }
}

impl Report {
    fn overview(&self, out: &mut Formatter<'_>) -> Result {
        let minute = |time: Time| format!("{:.16}", time.to_string().replace('T', " "));
        write!(out, "{} to {} UTC: ", minute(self.since), minute(self.now))?;
        write!(out, "{} in {}", counted(self.steps, "step"), counted(self.sessions, "session"))?;
        for (callee, summaries) in [("tool", &self.tools), ("model", &self.models)] {
            let (calls, failures) = summaries.iter().fold((0, 0), |sum, one| (sum.0 + one.steps, sum.1 + one.failures));
            if calls > 0 {
                write!(out, "; {} of {callee} calls failed", percent(failures as f64 / calls as f64))?;
            }
        }
        writeln!(out, ".")
    }

    /// Those that fail most come first.
    fn model_calls(&self, out: &mut Formatter<'_>) -> Result {
        let mut models: Vec<_> =
            self.models.iter().filter(|model| model.failures > 0 || model.p95_ms.is_some()).collect();
        models.sort_by_key(|model| std::cmp::Reverse((model.failures, model.steps)));
        if !models.is_empty() {
            writeln!(out, "\nModel calls{}", more(ROWS, models.len(), "model_health"))?;
            out.write_str(&call_table("model", &models))?;
        }
        Ok(())
    }

    fn slowest_tools(&self, out: &mut Formatter<'_>) -> Result {
        let mut timed: Vec<_> = self.tools.iter().filter(|tool| tool.p95_ms.is_some()).collect();
        timed.sort_by_key(|tool| tool.steps < MIN_TELLING_CALLS);
        if timed.is_empty() {
            return writeln!(out, "\nSlowest tools: unknown. No call has a duration_ms.");
        }
        writeln!(out, "\nSlowest tools{}", more(ROWS, timed.len(), "tool_health"))?;
        out.write_str(&call_table("tool", &timed))
    }

    fn spend(&self, out: &mut Formatter<'_>) -> Result {
        if self.cost.is_empty() {
            return writeln!(out, "\nCost: unknown. No step has tokens or a cost_usd.");
        }
        let priced: Vec<_> = self.cost.iter().filter_map(|row| Some((row, row.cost_usd?))).collect();
        let total = priced.iter().map(|(_, cost)| *cost).reduce(|sum, cost| sum + cost).map(dollars);
        match &total {
            Some(total) => write!(out, "\nCost: {total} since {:.10}", self.since.to_string())?,
            None => write!(out, "\nCost: unknown")?,
        }
        if let Some(month) = self.live.month_cost_usd.map(dollars).filter(|month| total.as_ref() != Some(month)) {
            write!(out, "; {month} in {:.7}", self.now.to_string())?;
        }
        writeln!(out, "{}", more(ROWS, priced.len(), "cost_ledger"))?;
        let model = |row: &super::CostSummary| clip(row.model.as_deref().unwrap_or("no model"), NAME);
        for (row, cost) in priced.iter().take(ROWS) {
            writeln!(out, "  {:>9}  {} with {}", dollars(*cost), clip(&row.agent, NAME), model(row))?;
        }
        if let Some(worst) = self.cost.iter().filter(|row| row.unpriced_steps > 0).max_by_key(|row| row.unpriced_steps)
        {
            let unpriced = counted(self.cost.iter().map(|row| row.unpriced_steps).sum::<i64>(), "step");
            writeln!(
                out,
                "  Left out: {unpriced} with tokens but no price in prices.yaml, most of them with {}.",
                model(worst)
            )?;
        }
        Ok(())
    }

    fn drift(&self, out: &mut Formatter<'_>) -> Result {
        if self.live.drift.is_empty() {
            return writeln!(out, "\nDrift: unknown. No session has an eval_score.");
        }
        let with = |status| self.live.drift.iter().filter(move |row| row.drift.status == status);
        let counts = [DriftStatus::Drifting, DriftStatus::Stable, DriftStatus::Learning]
            .map(|status| (with(status).count(), status));
        let counts: Vec<_> =
            counts.iter().filter(|(rows, _)| *rows > 0).map(|(rows, status)| format!("{rows} {status}")).collect();
        writeln!(
            out,
            "\nDrift, by agent and capability: {}{}",
            counts.join(", "),
            more(ROWS, with(DriftStatus::Drifting).count(), "drift")
        )?;
        for row in with(DriftStatus::Drifting).take(ROWS) {
            writeln!(
                out,
                "  {}/{} scores {:.2} against a baseline of {:.2}, over {} in the last {}",
                clip(&row.key.agent, NAME),
                clip(&row.key.capability, NAME),
                row.drift.recent.unwrap_or_default(),
                row.drift.baseline.unwrap_or_default(),
                counted(row.drift.sessions, "session"),
                row.drift.period,
            )?;
        }
        Ok(())
    }

    fn decisions(&self, out: &mut Formatter<'_>) -> Result {
        if self.suggestions.is_empty() && self.standing_suggestions.is_empty() {
            let why = match (self.findings.is_empty(), self.declares_agents) {
                (true, _) => "",
                (false, true) => " No declared parameter answers a finding of the last 24 hours.",
                (false, false) => " They change only what is declared: start with `rrsi init DIR --from SOURCE`.",
            };
            return writeln!(out, "\nSuggestions: none.{why}");
        }
        writeln!(out, "\nSuggestions")?;
        for summary in &self.suggestions {
            writeln!(out, "  {}", summary.headline())?;
            writeln!(out, "     why: {}", clip(&summary.trigger, LINE))?;
            writeln!(out, "          {}", clip(&summary.justification, 2 * LINE))?;
            writeln!(out, "     {}", clip(&summary.reason, 2 * LINE))?;
            summary.outlook().iter().try_for_each(|outlook| writeln!(out, "     {outlook}"))?;
        }
        self.standing_suggestions
            .iter()
            .try_for_each(|summary| writeln!(out, "  {}  (made earlier)", summary.headline()))
    }

    fn drafts(&self, out: &mut Formatter<'_>) -> Result {
        if !self.lessons.is_empty() {
            writeln!(out, "\nLessons drafted (`rrsi lessons list` shows them whole)")?;
        }
        self.lessons
            .iter()
            .take(ROWS)
            .try_for_each(|summary| writeln!(out, "  {}\n     {}", summary.headline(), clip(&summary.trigger, LINE)))
    }

    fn unusable_records(&self, out: &mut Formatter<'_>) -> Result {
        if self.rejected > 0 {
            writeln!(out, "\nRejected{}", more(ROWS, self.rejections.len(), "rejected"))?;
        }
        for summary in self.rejections.iter().take(ROWS) {
            let place = format!("{}:{}", summary.source.rsplit('/').next().unwrap_or_default(), summary.position);
            writeln!(
                out,
                "  {} like {}: {}",
                count(summary.count),
                clip(&place, NAME),
                clip(&summary.reason, 2 * LINE)
            )?;
        }
        for source in self.sources.iter().filter(|source| source.error.is_none()) {
            if let Some(advice) = &source.advice {
                writeln!(out, "\nMost of {} was rejected. {}", printable(&source.source), printable(advice))?;
            }
        }
        if self.skipped > 0 {
            writeln!(out, "\nSkipped: {} of the spans and log records, which are no agent work.", count(self.skipped))?;
        }
        if self.future_timestamps > 0 {
            let records = counted(self.future_timestamps, "record");
            writeln!(
                out,
                "\nCounted at arrival: {records} dated over 5 minutes ahead. Check the sender's clock and zone."
            )?;
        }
        Ok(())
    }
}

fn call_table(callee: &str, calls: &[&CallSummary]) -> String {
    let rows = calls.iter().take(ROWS).map(|calls| {
        let names = [calls.agent.as_str(), calls.tool.as_ref().or(calls.model.as_ref()).map_or("", String::as_str)]
            .map(|name| clip(name, NAME));
        let times = [calls.p50_ms, calls.p95_ms, calls.p99_ms].map(|time| time.map(duration).unwrap_or_default());
        [&names[..], &[count(calls.steps), percent(calls.failures as f64 / calls.steps as f64)], &times].concat()
    });
    columns(&["agent", callee, "calls", "failed", "P50", "P95", "P99"], rows, 2)
}

pub(super) fn more(shown: usize, all: usize, table: &str) -> String {
    if all > shown { format!("  ({shown} of {all}; see the table {table})") } else { String::new() }
}
