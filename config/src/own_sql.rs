//! The user's own SQL beside the anchors: views, metrics and monitors, and their settings.

use std::num::NonZeroU32;

use rrsi_model::named_enum;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::{Config, UpTo, positive, section};

pub const MAX_NAME_BYTES: usize = 48;
/// A metric is also the table of this name followed by its own.
pub const METRIC_TABLE_PREFIX: &str = "metric_";

named_enum! {
    /// A kind of `.sql` file, named by its subfolder.
    pub enum SqlKind {
        Anchor = "anchors",
        View = "views",
        Metric = "metrics",
        Monitor = "monitors",
    }
}

impl SqlKind {
    pub fn noun(self) -> &'static str {
        self.name().trim_end_matches('s')
    }

    pub fn path(self, name: &str) -> String {
        format!("{self}/{name}.sql")
    }
}

section! {
    /// A live view that passes either budget fails.
    #[derive(Copy)]
    ViewSettings {
        /// Groups, and the values that `count(DISTINCT)`, `min` and `max` must keep.
        max_keys: NonZeroU32 = positive(250_000),
        max_micros_per_row: NonZeroU32 = positive(200),
        monitor_seconds: NonZeroU32 = positive(5),
    }
}

named_enum! {
    pub enum Better {
        Lower = "lower",
        Higher = "higher",
    }
}

/// What makes `metrics/NAME.sql` a guardrail.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MetricSettings {
    pub better: Better,
    /// How much worse it may be, as a share of the control arm's mean.
    #[serde(default = "default_margin")]
    pub margin: UpTo<1000>,
    /// If false, it counts only for a suggestion that names it as its `verification`.
    #[serde(default = "default_guardrail")]
    pub guardrail: bool,
}

fn default_margin() -> UpTo<1000> {
    UpTo(0.1)
}

fn default_guardrail() -> bool {
    true
}

impl Config {
    /// By name.
    pub fn sql_of(&self, kind: SqlKind) -> &std::collections::BTreeMap<String, String> {
        match kind {
            SqlKind::Anchor => &self.anchors,
            SqlKind::View => &self.views,
            SqlKind::Metric => &self.metrics,
            SqlKind::Monitor => &self.monitors,
        }
    }

    /// Returns the name that it goes by. That of a view or a metric is a table's, and so is in lower case.
    pub fn add_sql(&mut self, kind: SqlKind, name: &str, sql: &str) -> Result<String, String> {
        let is_table = matches!(kind, SqlKind::View | SqlKind::Metric);
        let name = if is_table { name.to_lowercase() } else { name.to_owned() };
        let is_plain = name.chars().all(|character| character.is_alphanumeric() || "_-".contains(character));
        if is_table && !(is_plain && name.len() <= MAX_NAME_BYTES) {
            return Err(format!(
                "the name of a {} is up to {MAX_NAME_BYTES} letters, digits, `_` and `-`",
                kind.noun()
            ));
        }
        let files = match kind {
            SqlKind::Anchor => &mut self.anchors,
            SqlKind::View => &mut self.views,
            SqlKind::Metric => &mut self.metrics,
            SqlKind::Monitor => &mut self.monitors,
        };
        files.insert(name.clone(), sql.to_owned());
        Ok(name)
    }

    /// What a rollout's sums of this metric are stored under. An edit of its SQL starts them anew.
    pub fn metric_id(&self, name: &str) -> Option<u32> {
        let sql = self.metrics.get(name)?;
        Some(xxh3_64_with_seed(sql.as_bytes(), xxh3_64(name.as_bytes())) as u32)
    }

    /// Whether any view or metric has this word in it, and so may read the table or parameter of that name.
    pub fn views_mention(&self, word: &str) -> bool {
        self.views.values().chain(self.metrics.values()).any(|sql| sql.to_lowercase().contains(&word.to_lowercase()))
    }
}
