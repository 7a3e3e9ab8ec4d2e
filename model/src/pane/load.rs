//! What each minute asked of each model and each tool.

use std::time::Duration;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{Additive, LoadPane, PaneSums};
use crate::Label;
use crate::dictionary::{ABSENT, Dictionary, LabelNumber};
use crate::record::{Facts, TimeSource, UNKNOWN_MODEL};
use crate::time::Time;

const MINUTE: Duration = Duration::from_mins(1);
/// Only so much of a call's end counts, which bounds the panes of one step.
const LONGEST_CALL_MS: f64 = 3_600_000.0;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum LoadKey {
    Model(Label),
    Tool(Label),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Load {
    pub requests: i64,
    pub input_tokens: i64,
    pub output_tokens: i64,
    /// Spent in calls during this minute, wherever they ended.
    pub busy_micros: i64,
    /// They have no time of their own, so a log that is read in a minute would look like a peak.
    pub untimed_requests: i64,
}

impl Additive for Load {
    fn add(&mut self, other: &Self) {
        self.requests += other.requests;
        self.input_tokens += other.input_tokens;
        self.output_tokens += other.output_tokens;
        self.busy_micros += other.busy_micros;
        self.untimed_requests += other.untimed_requests;
    }

    fn negate(&mut self) {
        let Self { requests, input_tokens, output_tokens, busy_micros, untimed_requests } = self;
        [requests, input_tokens, output_tokens, busy_micros, untimed_requests].into_iter().for_each(|sum| *sum = -*sum);
    }
}

/// By tool, by model if one was called, and by minute. So a step that calls both takes one lookup.
#[derive(Default)]
pub struct LoadFold(HashMap<(LabelNumber, Option<LabelNumber>, Time), Load>);

impl LoadFold {
    #[inline]
    pub fn add(&mut self, tool: LabelNumber, model: LabelNumber, facts: &Facts) {
        let [input_tokens, output_tokens] =
            [facts.tokens.input, facts.tokens.output].map(|count| i64::from(count.unwrap_or(0)));
        let model = (input_tokens + output_tokens > 0 || (model != ABSENT && tool == ABSENT)).then_some(model);
        let mut minute = facts.ts.floor(MINUTE);
        let load = self.0.entry((tool, model, minute)).or_default();
        if facts.ts_source != TimeSource::Record {
            load.untimed_requests += 1;
            return;
        }
        let began = facts.ts.0 - (facts.duration_ms.unwrap_or(0.0).min(LONGEST_CALL_MS) * 1000.0) as i64;
        let busy_micros = facts.ts.0 - began.max(minute.0);
        load.add(&Load { requests: 1, input_tokens, output_tokens, busy_micros, untimed_requests: 0 });
        while began < minute.0 {
            let earlier = minute - MINUTE;
            self.0.entry((tool, model, earlier)).or_default().busy_micros += minute.0 - began.max(earlier.0);
            minute = earlier;
        }
    }

    /// A step's duration is its tool's if it has one, and its tokens are its model's.
    pub fn into_panes(self, labels: &Dictionary) -> Vec<LoadPane> {
        let mut sums = PaneSums::<LoadKey, Load>::default();
        for ((tool, model, minute), load) in self.0 {
            if let Some(tool) = labels.label(tool) {
                sums.at(LoadKey::Tool(tool.into()), minute).add(&Load { input_tokens: 0, output_tokens: 0, ..load });
            }
            if let Some(model) = model.map(|model| labels.label(model).unwrap_or(UNKNOWN_MODEL)) {
                let busy_micros = if tool == ABSENT { load.busy_micros } else { 0 };
                sums.at(LoadKey::Model(model.into()), minute).add(&Load { busy_micros, ..load });
            }
        }
        sums.into_panes()
    }
}
