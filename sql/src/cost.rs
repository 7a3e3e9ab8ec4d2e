//! A capacity planner's question, as `rrsi cost` and the dashboard ask it, and its answers.

use anyhow::{Result, anyhow, ensure};
use chrono::NaiveDate;
use clap::Args;
use rrsi_config::{Prices, Scenario};
use rrsi_decisions::query::{Answer, Query, Snapshot, Sql};
use rrsi_model::money::Nanos;
use rrsi_model::time::{DAY, Time};
use rrsi_store::files::SAMPLED_ONE_IN;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::planning::{Forecast, Used, WhatIf, history_since, unpriced_share};
use crate::spend::{Dimension, spend_by, usage_by, with_sessions_of};

const DEFAULT_TOP: u32 = 20;
/// Past this many records, sessions are sampled.
const MAX_EXACT_RECORDS: i64 = 1_000_000;

#[derive(Args, Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Question {
    /// Any of agent, tenant, model, tool and day, with commas between them [default: agent]
    #[arg(long, value_name = "LABELS")]
    by: Option<String>,
    /// The first UTC day [default: that of this month]
    #[arg(long, value_name = "YYYY-MM-DD")]
    #[param(value_type = Option<String>, format = Date)]
    since: Option<NaiveDate>,
    /// The last UTC day [default: today]
    #[arg(long, value_name = "YYYY-MM-DD")]
    #[param(value_type = Option<String>, format = Date)]
    until: Option<NaiveDate>,
    /// Only this agent's steps
    #[arg(long)]
    agent: Option<String>,
    /// Only this tenant's steps
    #[arg(long)]
    tenant: Option<String>,
    /// Only this model's steps
    #[arg(long)]
    model: Option<String>,
    /// Only this tool's calls
    #[arg(long)]
    tool: Option<String>,
    /// How many rows to show, the dearest first [default: 20, and all in JSON and CSV]
    #[arg(long, value_name = "N")]
    pub top: Option<u32>,
    /// What if one model's steps went to another: OLD=NEW. Several have commas between them
    #[arg(long, value_name = "OLD=NEW")]
    switch: Option<String>,
    /// What if a model or a tool had another price: NAME=0.8x, or NAME:KIND=DOLLARS, such as large:output=20
    #[arg(long, value_name = "CHANGES")]
    price: Option<String>,
    /// Read every session, where a long history would be sampled
    #[arg(long)]
    #[serde(default)]
    exact: bool,
}

#[derive(Serialize)]
pub struct SpendReport {
    pub since: NaiveDate,
    pub until: NaiveDate,
    pub by: Vec<Dimension>,
    pub total: Total,
    /// With `unpriced_share`.
    pub rows: Vec<Map<String, Value>>,
    pub has_more: bool,
    /// Of this month, whatever days were asked for.
    pub forecast: Forecast,
    pub what_if: Option<WhatIf>,
}

#[derive(Serialize)]
pub struct Total {
    pub steps: i64,
    pub cost_usd: Option<f64>,
    pub unpriced_steps: i64,
    pub unpriced_share: Option<f64>,
}

#[derive(Serialize)]
pub struct PerSuccess {
    /// A session has no one tool, so that is never among them.
    pub by: Vec<Dimension>,
    /// The counts are of the sessions that were read, which may be one in so many.
    pub one_in: u64,
    pub total: Map<String, Value>,
    pub rows: Vec<Map<String, Value>>,
}

fn items(list: Option<&String>) -> impl Iterator<Item = &str> {
    list.into_iter().flat_map(|list| list.split(',')).map(str::trim).filter(|item| !item.is_empty())
}

fn names(by: &[Dimension]) -> String {
    Vec::from_iter(by.iter().map(|label| format!("\"{label}\""))).join(", ")
}

impl Question {
    pub fn with_default_top(self) -> Self {
        Self { top: self.top.or(Some(DEFAULT_TOP)), ..self }
    }

    fn by(&self) -> Result<Vec<Dimension>> {
        let mut by = Vec::new();
        for name in items(self.by.as_ref()) {
            let label = Dimension::from_name(name)
                .ok_or_else(|| anyhow!("`{name}` is not agent, tenant, model, tool or day"))?;
            by.extend((!by.contains(&label)).then_some(label));
        }
        Ok(if by.is_empty() { vec![Dimension::Agent] } else { by })
    }

    /// The first and the last.
    fn days(&self, now: Time) -> Result<(Time, Time)> {
        let until = self.until.map_or(now.floor(DAY), Time::start_of);
        let since = self.since.map_or(until.month().0, Time::start_of);
        ensure!(
            since <= until,
            "the first day, {}, is after the last, {}",
            since.utc().date_naive(),
            until.utc().date_naive()
        );
        Ok((since, until))
    }

    fn labels(&self) -> [(Dimension, &Option<String>); 4] {
        use Dimension::{Agent, Model, Tenant, Tool};
        [(Agent, &self.agent), (Tenant, &self.tenant), (Model, &self.model), (Tool, &self.tool)]
    }

    /// To follow another condition.
    fn and_labels(&self, is_known: impl Fn(Dimension) -> bool) -> String {
        let given = self.labels().into_iter().filter(|(label, name)| name.is_some() && is_known(*label));
        given.map(|(label, _)| format!(" AND {label} = ${label}")).collect()
    }

    fn ask(&self, sql: &mut impl Sql, query: String, snapshot: Snapshot) -> Result<Answer> {
        let (since, until) = self.days(snapshot.now)?;
        let times = [
            ("since", since),
            ("until", until),
            ("history_since", since.min(history_since(snapshot.now))),
            // A session that ended on the first day may have begun on the day before.
            ("records_since", since - DAY),
        ];
        let labels = self.labels().map(|(label, name)| (label.to_string(), name.clone().into()));
        let parameters = times.into_iter().map(|(name, time)| (name.to_owned(), time.to_string().into())).chain(labels);
        Ok(sql.ask(&Query { parameters: parameters.collect(), ..Query::new(query, snapshot) })?)
    }

    /// One more than is shown, to tell whether there are more.
    fn limit(&self) -> String {
        self.top.map(|top| format!("LIMIT {}", u64::from(top) + 1)).unwrap_or_default()
    }

    /// The rows, and whether some were left out.
    pub fn spend_rows(&self, sql: &mut impl Sql, snapshot: Snapshot) -> Result<(Answer, bool)> {
        let by = self.by()?;
        let condition = format!("start BETWEEN $since AND $until{}", self.and_labels(|_| true));
        let days_first = if by[0] == Dimension::Day { "\"day\" DESC, " } else { "" };
        let query = format!(
            "SELECT *, CAST(unpriced_steps AS DOUBLE) / nullif(priced_steps + unpriced_steps, 0) AS unpriced_share FROM ({})
             ORDER BY {days_first}cost_nanos DESC NULLS LAST, unpriced_steps DESC, {} {}",
            spend_by(&by, &condition),
            names(&by),
            self.limit()
        );
        let mut answer = self.ask(sql, query, snapshot)?;
        let has_more = answer.rows.len() > self.top.map_or(usize::MAX, |top| top as usize);
        answer.rows.truncate(answer.rows.len() - usize::from(has_more));
        Ok((answer, has_more))
    }

    pub fn spend(&self, sql: &mut impl Sql, prices: &Prices, snapshot: Snapshot) -> Result<SpendReport> {
        let scenario = Scenario::parse(items(self.switch.as_ref()), items(self.price.as_ref()))
            .map_err(|problem| anyhow!(problem))?;
        let (since, until) = self.days(snapshot.now)?;
        let (answer, has_more) = self.spend_rows(sql, snapshot)?;
        let usage = usage_by(&[], &format!("start >= $history_since{}", self.and_labels(|_| true)));
        let used: Vec<Used> = self.ask(sql, usage, snapshot)?.into_rows()?;
        let forecast = Forecast::of(&used, snapshot.now);
        let what_if = (!scenario.is_empty()).then(|| WhatIf::of(&scenario, &used, &forecast, prices, snapshot.now));
        Ok(SpendReport {
            since: since.utc().date_naive(),
            until: until.utc().date_naive(),
            by: self.by()?,
            total: Total::of(used.iter().filter(|row| (since..=until).contains(&row.start))),
            rows: answer.rows,
            has_more,
            forecast,
            what_if: what_if.transpose().map_err(|problem| anyhow!(problem))?,
        })
    }

    /// Of the sessions that ended on these days.
    pub fn per_success(&self, sql: &mut impl Sql, snapshot: Snapshot) -> Result<PerSuccess> {
        let to_read = "SELECT sum(row_count) AS records FROM files WHERE kind = 'records' AND max_ts >= $records_since";
        let records = self.ask(sql, to_read.into(), snapshot)?.rows[0]["records"].as_i64().unwrap_or(0);
        let is_exact = self.exact || records <= MAX_EXACT_RECORDS;
        let one_in = if is_exact { 1 } else { SAMPLED_ONE_IN };

        let mut by = Vec::from_iter(self.by()?.into_iter().filter(|label| *label != Dimension::Tool));
        by.extend(by.is_empty().then_some(Dimension::Agent));
        let query = format!(
            "{with} SELECT * FROM (
                 SELECT {keys}, grouping(\"{first}\") = 1 AS is_total, sum(sessions) AS sessions,
                        sum(priced_sessions) AS priced_sessions, sum(successes) AS successes,
                        CAST(sum(cost_nanos) AS DOUBLE) / 1e9 / nullif(sum(successes), 0) AS cost_per_success_usd
                 FROM cost_per_success WHERE \"day\" BETWEEN CAST(CAST($since AS TIMESTAMP) AS DATE) AND CAST(CAST($until AS TIMESTAMP) AS DATE){labels}
                 GROUP BY GROUPING SETS (({keys}), ())
             ) ORDER BY is_total DESC, sessions DESC, {keys} {limit}",
            with = with_sessions_of(!is_exact, "$records_since"),
            keys = names(&by),
            first = by[0],
            labels = self.and_labels(|label| label != Dimension::Tool),
            limit = self.limit(),
        );
        let (totals, mut rows): (Vec<_>, Vec<_>) =
            self.ask(sql, query, snapshot)?.rows.into_iter().partition(|row| row["is_total"] == true);
        let mut total = totals.into_iter().next().unwrap_or_default();
        total.retain(|column, _| Dimension::from_name(column).is_none());
        rows.iter_mut().chain([&mut total]).for_each(|row| drop(row.shift_remove("is_total")));
        Ok(PerSuccess { by, one_in, total, rows })
    }
}

impl Total {
    fn of<'u>(used: impl Iterator<Item = &'u Used> + Clone) -> Self {
        let sum = |count: fn(&Used) -> i64| used.clone().map(count).sum();
        let priced_steps = sum(|row| row.priced_steps);
        let unpriced_steps = sum(|row| row.unpriced_steps);
        Self {
            steps: sum(|row| row.steps),
            cost_usd: (priced_steps > 0).then(|| used.clone().filter_map(Used::cost).sum::<Nanos>().dollars()),
            unpriced_steps,
            unpriced_share: unpriced_share(priced_steps, unpriced_steps),
        }
    }
}
