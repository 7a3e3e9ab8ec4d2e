//! `rrsi models`.

use anyhow::Result;
use rrsi_memory::models::{ModelError, Models as _};
use serde::Serialize;
use serde_json::json;

use crate::cli::{Models, Texts};

pub fn run(command: Models) -> Result<()> {
    match command {
        Models::Embed(texts) => each(&texts, |models, text| models.embed(text)),
        Models::Classify(texts) => each(&texts, |models, text| models.classify(text)),
        Models::Fetch(upkeep) => {
            let context = upkeep.folders.load()?;
            let mut models = context.models();
            let settings = &context.config.harness.models;
            let dimensions = models.embed("A test.")?.len();
            let mut text = format!("{} is ready, with {dimensions} dimensions.", settings.embeddings);
            if let Some(classifier) = &settings.classifier {
                models.classify("A test.")?;
                text += &format!("\n{classifier} is ready.");
            }
            upkeep.format.print(&json!({"embeddings": settings.embeddings, "dimensions": dimensions, "classifier": settings.classifier}), &text)
        }
    }
}

fn each<T: Serialize>(
    Texts { texts, upkeep }: &Texts,
    ask: impl Fn(&mut rrsi_inference::Runner, &str) -> Result<T, ModelError>,
) -> Result<()> {
    let mut models = upkeep.folders.load()?.models();
    let answers: Vec<T> = texts.iter().map(|text| ask(&mut models, text)).collect::<Result<_, _>>()?;
    let lines: Vec<_> = answers.iter().map(serde_json::to_string).collect::<Result<_, _>>()?;
    upkeep.format.print(&answers, &lines.join("\n"))
}
