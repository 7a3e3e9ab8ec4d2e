//! `anchors/NAME.test.yaml`: rows in, verdict out.

use std::collections::BTreeMap;

use rrsi_config::{Tasks, yaml};
use rrsi_decisions::decision::Outcome;
use rrsi_decisions::suggestion::Stage;
use rrsi_model::time::Time;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

type Row = Map<String, Value>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cases {
    /// What every case has, unless it says otherwise.
    #[serde(default)]
    defaults: Case,
    cases: Vec<Case>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Case {
    pub name: String,
    /// Its texts are filled in if they are left out.
    pub suggestion: Row,
    /// The values in force, where they are not the declared defaults.
    pub old: Row,
    pub stage: Option<Stage>,
    pub source: Option<String>,
    pub approved_by: Option<String>,
    pub high_risk: Option<bool>,
    #[schemars(with = "Option<chrono::DateTime<chrono::Utc>>")]
    pub now: Option<Time>,
    /// In place of `task_config.yaml`.
    pub tasks: Option<Tasks>,
    /// Over `regularization.yaml`.
    pub regularization: Row,
    /// A lookup table that is not here has its file's rows, and any other has none.
    pub tables: BTreeMap<String, Vec<Row>>,
    pub expect: Option<Outcome>,
    /// The verdict's whole reason.
    pub reason: Option<String>,
    /// All that the anchor returns, in any order, with just the columns that matter.
    pub rows: Option<Vec<Row>>,
}

/// Objects are merged key by key, and anything else is replaced.
pub fn overlay(base: &mut Row, over: &Row) {
    for (key, value) in over {
        match (base.get_mut(key), value) {
            (Some(Value::Object(base)), Value::Object(over)) => overlay(base, over),
            _ => drop(base.insert(key.clone(), value.clone())),
        }
    }
}

impl Cases {
    /// Each with the defaults filled in, and with what it expects.
    pub fn parse(text: &str) -> Result<Vec<(Case, Outcome)>, String> {
        let Self { defaults, cases } = yaml(text)?;
        if cases.is_empty() {
            return Err("it has no cases".into());
        }
        let complete = |(number, case): (usize, Case)| {
            let case = case.over(defaults.clone());
            let name = if case.name.is_empty() { format!("case {number}") } else { case.name.clone() };
            let expected = case.expect.ok_or_else(|| format!("{name} needs `expect`, such as `expect: reject`"))?;
            Ok((Case { name, ..case }, expected))
        };
        (1..).zip(cases).map(complete).collect()
    }
}

impl Case {
    fn over(self, mut base: Self) -> Self {
        base.suggestion.extend(self.suggestion);
        base.old.extend(self.old);
        base.tables.extend(self.tables);
        overlay(&mut base.regularization, &self.regularization);
        Self {
            name: self.name,
            stage: self.stage.or(base.stage),
            source: self.source.or(base.source),
            approved_by: self.approved_by.or(base.approved_by),
            high_risk: self.high_risk.or(base.high_risk),
            now: self.now.or(base.now),
            tasks: self.tasks.or(base.tasks),
            expect: self.expect.or(base.expect),
            reason: self.reason.or(base.reason),
            rows: self.rows.or(base.rows),
            ..base
        }
    }
}
