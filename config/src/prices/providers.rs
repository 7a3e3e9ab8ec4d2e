//! `providers` in `prices.yaml`: who serves which models and tools, and how much they allow.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use rrsi_model::named_enum;

use crate::{Prices, section};

named_enum! {
    /// Of one minute.
    pub enum LoadMeasure {
        Requests = "requests",
        Tokens = "tokens",
        InputTokens = "input_tokens",
        OutputTokens = "output_tokens",
        Concurrency = "concurrency",
    }
}

impl LoadMeasure {
    pub fn is_part_of_tokens(self) -> bool {
        matches!(self, Self::InputTokens | Self::OutputTokens)
    }
}

section! {
    /// All its models and tools share its limits. A name may end in `*`.
    Provider {
        models: Vec<String> = Vec::new(),
        tools: Vec<String> = Vec::new(),
        requests_per_minute: Option<NonZeroU64> = None,
        tokens_per_minute: Option<NonZeroU64> = None,
        input_tokens_per_minute: Option<NonZeroU64> = None,
        output_tokens_per_minute: Option<NonZeroU64> = None,
        concurrency: Option<NonZeroU64> = None,
    }
}

impl Provider {
    pub fn limit(&self, measure: LoadMeasure) -> Option<f64> {
        let limit = match measure {
            LoadMeasure::Requests => self.requests_per_minute,
            LoadMeasure::Tokens => self.tokens_per_minute,
            LoadMeasure::InputTokens => self.input_tokens_per_minute,
            LoadMeasure::OutputTokens => self.output_tokens_per_minute,
            LoadMeasure::Concurrency => self.concurrency,
        };
        limit.map(|limit| limit.get() as f64)
    }
}

/// The higher the closer: a whole name, then the longest start of one.
fn closeness(pattern: &str, name: &str) -> Option<usize> {
    match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start).then_some(start.len()),
        None => (pattern == name).then_some(usize::MAX),
    }
}

impl Prices {
    /// Of the model, or else of the tool.
    pub fn provider_of(&self, model: Option<&str>, tool: Option<&str>) -> Option<&str> {
        let names = model.map(|model| [model, self.own_name(model)]).or(tool.map(|tool| [tool; 2]))?;
        let fits = self.providers.iter().filter_map(|(name, provider)| {
            let patterns = if model.is_some() { &provider.models } else { &provider.tools };
            Some((patterns.iter().flat_map(|pattern| names.map(|name| closeness(pattern, name))).max()??, name))
        });
        fits.max().map(|(_, name)| name.as_str())
    }

    pub(crate) fn check_providers(&self) -> Result<(), String> {
        let mut owners = BTreeMap::new();
        for (name, Provider { models, tools, .. }) in &self.providers {
            if models.is_empty() && tools.is_empty() {
                return Err(format!("providers.{name} needs `models` or `tools`"));
            }
            for member in models.iter().map(|model| ("model", model)).chain(tools.iter().map(|tool| ("tool", tool))) {
                if let Some(other) = owners.insert(member, name).filter(|other| *other != name) {
                    return Err(format!("the {} `{}` has two providers, {other} and {name}", member.0, member.1));
                }
            }
        }
        Ok(())
    }
}
