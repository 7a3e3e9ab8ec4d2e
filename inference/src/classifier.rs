//! The chance that a text has the good label.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use crate::hub::ModelFiles;
use crate::network::OnnxNetwork;

#[derive(Default, Deserialize)]
struct Labels {
    #[serde(default)]
    id2label: BTreeMap<usize, String>,
}

pub struct TextClassifier {
    network: OnnxNetwork,
    /// `None` for the last.
    good: Option<usize>,
}

impl TextClassifier {
    /// `good_label` is a name from the model's config.json, or a number from 0.
    pub fn load(files: &ModelFiles, good_label: Option<&str>) -> Result<Self> {
        let read = |path| anyhow::Ok(serde_json::from_slice::<Labels>(&std::fs::read(path)?)?);
        let Labels { id2label } =
            files.config.as_ref().map(read).transpose().context("config.json")?.unwrap_or_default();
        let place_of = |label: &str| {
            let named = id2label.iter().find(|(_, name)| name.eq_ignore_ascii_case(label)).map(|(place, _)| *place);
            named
                .or(label.parse().ok())
                .with_context(|| format!("it has no label `{label}`; it has {:?}", id2label.values()))
        };
        Ok(Self { good: good_label.map(place_of).transpose()?, network: OnnxNetwork::load(files)? })
    }

    /// The graph gives logits: one for each label, or just that of the good one.
    pub fn score(&self, text: &str) -> Result<f64> {
        let logits = match self.network.run(text)? {
            (shape, _) if shape.len() > 2 => bail!("its output has the shape {shape:?}, so it is no classifier"),
            (_, only) if only.len() == 1 => vec![0.0, only[0]],
            (_, logits) => logits,
        };
        let good =
            logits.get(self.good.unwrap_or(logits.len() - 1)).context("it has fewer labels than good_label needs")?;
        Ok(logits.iter().map(|logit| f64::from(logit - good).exp()).sum::<f64>().recip())
    }
}
