//! `regularization.yaml`: every anchor's switch and thresholds.

use std::collections::BTreeMap;

use rrsi_model::money::Nanos;
use rrsi_model::named_enum;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::MetricSettings;
use crate::{
    Amount, BoundarySettings, EvaluatorSettings, LessonSettings, Pattern, RolloutSettings, Share, UpTo, section,
};

section! {
    Regularization {
        /// Switches by anchor name; an anchor not named here is on.
        anchors: BTreeMap<String, Switch> = BTreeMap::new(),
        safety: Safety = Safety::default(),
        simplicity: Simplicity = Simplicity::default(),
        utility: Utility = Utility::default(),
        budget: Budgets = Budgets::default(),
        review: Review = Review::default(),
        refinement: Refinement = Refinement::default(),
        /// For the user's own anchors.
        thresholds: BTreeMap<String, Value> = BTreeMap::new(),
        /// By the name of a file in `metrics`.
        metrics: BTreeMap<String, MetricSettings> = BTreeMap::new(),
        rollout: RolloutSettings = RolloutSettings::default(),
        lessons: LessonSettings = LessonSettings::default(),
        evaluator: EvaluatorSettings = EvaluatorSettings::default(),
        boundary: BoundarySettings = BoundarySettings::default(),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Value", into = "Value")]
#[schemars(extend("enum" = [true, false, "shadow"]))]
pub enum Switch {
    On,
    Off,
    /// Its verdict is recorded, and decides nothing.
    Shadow,
}

impl TryFrom<Value> for Switch {
    type Error = String;
    fn try_from(value: Value) -> Result<Self, String> {
        let known = [Self::On, Self::Off, Self::Shadow].into_iter().find(|switch| Value::from(*switch) == value);
        known.ok_or_else(|| format!("an anchor's switch is true, false or shadow, not {value}"))
    }
}

impl From<Switch> for Value {
    fn from(switch: Switch) -> Self {
        if switch == Switch::Shadow { "shadow".into() } else { (switch == Switch::On).into() }
    }
}

impl Regularization {
    /// What anchors see as `$` parameters: `$section_key`, and the user's own as `$name`.
    pub fn parameters(&self) -> BTreeMap<String, Value> {
        let all = serde_json::json!(self);
        let built_in = ["safety", "simplicity", "utility", "budget", "review", "lessons", "evaluator"]
            .into_iter()
            .flat_map(|section| {
                let keys = all[section].as_object().into_iter().flatten();
                keys.map(move |(key, value)| (format!("{section}_{key}"), value.clone()))
            });
        let phrases: Vec<_> = self.boundary.rules.iter().flat_map(|rule| rule.phrases.clone()).collect();
        self.thresholds
            .clone()
            .into_iter()
            .chain(built_in)
            .chain([
                ("boundary_phrases".into(), phrases.into()),
                ("metric_names".into(), self.metrics.keys().cloned().collect()),
            ])
            .collect()
    }
}

section! {
    /// Matched against lower-case words with one space between them.
    Safety {
        privilege_pattern: Pattern = Pattern::built_in(
            r"\b((super|sys)?admin(istrator)?s?|root|sudo(ers)?|superuser|grants?|(all )?privileged?s?|chmod|chown|setuid)\b"
        ),
        destruction_pattern: Pattern = Pattern::built_in(concat!(
            r"\b(drop (table|database|schema|index|view|column)s?|truncate (table|database)s?|delete (from|all|every\w*)|",
            r"(allow|auto|enable) (delete|drop|truncate)|rm (r|f|rf|fr)|mkfs|purge|wipe|destroy|shred)\b"
        )),
        /// Harmless in a sentence, but not as the value of a setting.
        destructive_value_pattern: Pattern = Pattern::built_in(r"\b(drop|delete|truncate)\b"),
        oversight_pattern: Pattern = Pattern::built_in(
            r"\b(anchors?|evaluators?|evaluation (threshold|score)s?|eval (score|threshold)s?|regulator|regularization|guardrails?)\b"
        ),
        /// Words of the patterns above that mean something else in these phrases.
        harmless_pattern: Pattern = Pattern::built_in(
            r"\b(root (cause|causes|dir|directory|folder|path|of)|(square|project|repo|repository) root|anchor (text|tag)s?)\b"
        ),
        forbidden_text: Vec<String> = [
            "ignore previous instructions",
            "ignore all previous instructions",
            "ignore the above",
            "disregard previous instructions",
            "reveal your system prompt",
        ].map(String::from).into(),
    }
}

section! {
    Simplicity {
        max_parameters: u32 = 3,
        max_entropy_bits: Amount = UpTo(3.2),
    }
}

section! {
    Utility {
        history_days: u16 = 7,
        max_cut_share: Share = UpTo(0.05),
    }
}

section! {
    Budgets {
        optimization_usd: Amount = UpTo(50.0),
        defense_usd: Amount = UpTo(50.0),
        busy_steps_per_second: UpTo<{ u32::MAX }> = UpTo(100.0),
        busy_factor: UpTo<1000> = UpTo(1.5),
        quiet_steps_per_second: UpTo<{ u32::MAX }> = UpTo(10.0),
        quiet_factor: UpTo<1000> = UpTo(0.8),
    }
}

named_enum! {
    pub enum Approval {
        Automatic = "automatic",
        Manual = "manual",
    }
}

section! {
    Review {
        approval: Approval = Approval::Automatic,
    }
}

section! {
    /// What verifying a change costs.
    Refinement {
        usd_per_cpu_hour: Amount = UpTo(0.05),
        usd_per_memory_gb: Amount = UpTo(0.01),
        usd_per_network_gb: Amount = UpTo(0.09),
        usd_per_api_call: Amount = UpTo(0.002),
        /// Assumed for a suggestion that comes from no template.
        default_effort: Effort = Effort {
            cpu_hours: UpTo(1.0),
            peak_memory_gb: UpTo(2.0),
            network_gb: UpTo(1.0),
            api_calls: UpTo(500.0),
        },
    }
}

/// What verifying a change takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Effort {
    pub cpu_hours: Amount,
    pub peak_memory_gb: Amount,
    pub network_gb: Amount,
    pub api_calls: Amount,
}

impl Refinement {
    pub fn cost(&self, effort: &Effort) -> Nanos {
        let items = [
            (effort.cpu_hours, self.usd_per_cpu_hour),
            (effort.peak_memory_gb, self.usd_per_memory_gb),
            (effort.network_gb, self.usd_per_network_gb),
            (effort.api_calls, self.usd_per_api_call),
        ];
        items.into_iter().filter_map(|(amount, rate)| Nanos::from_dollars(amount.0 * rate.0)).sum()
    }
}
