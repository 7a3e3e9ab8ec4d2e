//! `rrsi prices import`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rrsi_config::litellm::PriceList;
use rrsi_config::{Config, IMPORTED_PRICES_FILE, ModelPrice, ModelPrices, in_force};
use rrsi_decisions::query::Sql;
use rrsi_model::time::Time;
use rrsi_server::DEFAULT_CONFIG;
use rrsi_store::catalog::Catalog;
use rrsi_support::encoding::{clip, read_text};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::cli::ImportPrices;
use crate::output::{count, counted};

const MAX_FILE_BYTES: u64 = 64 << 20;
const UNPRICED: &str =
    "SELECT model, sum(unpriced_steps) AS steps FROM cost_ledger WHERE unpriced_steps > 0 AND model IS NOT NULL
                        GROUP BY model ORDER BY steps DESC, model LIMIT 10";

#[derive(Default, Serialize)]
struct Summary {
    added: u64,
    changed: u64,
    unchanged: u64,
    refused: BTreeMap<String, String>,
    /// The models in history with the most steps that still have no price.
    unpriced: Vec<Unpriced>,
}

#[derive(Serialize, Deserialize)]
struct Unpriced {
    model: String,
    steps: i64,
}

pub fn import(arguments: &ImportPrices) -> Result<()> {
    let mut context = arguments.upkeep.folders.unconfigured()?;
    let folder = context.config_path.get_or_insert(DEFAULT_CONFIG.into()).clone();
    let today = Time::now().utc().date_naive();
    let entries = read_entries(&arguments.file).with_context(|| arguments.file.display().to_string())?;
    let mut list = PriceList::read(&entries, arguments.from.unwrap_or(today));
    ensure!(
        !list.models.is_empty(),
        "{} has no model with an input_cost_per_token; expected LiteLLM's model_prices_and_context_window.json",
        arguments.file.display()
    );

    let mut files =
        rrsi_config::folder::read(Some(&*folder).filter(|folder| folder.exists()), &rrsi_sql::BUILT_IN_ANCHORS)?;
    let known = files.get(IMPORTED_PRICES_FILE).map(|text| serde_json::from_str(text)).transpose();
    let mut known: ModelPrices = known.context(IMPORTED_PRICES_FILE)?.unwrap_or_default();
    let mut summary = Summary { refused: std::mem::take(&mut list.refused), ..Summary::default() };
    for (name, price) in list.models {
        let dated = known.entry(name).or_default();
        let standing = in_force(Some(dated), price.from, |price| price.from);
        if standing.is_some_and(|standing| *standing == ModelPrice { from: standing.from, ..price.clone() }) {
            summary.unchanged += 1;
        } else if dated.is_empty() {
            // Its steps so far had no price at all.
            dated.push(ModelPrice { from: arguments.from.unwrap_or_default(), ..price });
            summary.added += 1;
        } else {
            dated.retain(|other| other.from != price.from);
            dated.insert(dated.partition_point(|other| other.from < price.from), price);
            summary.changed += 1;
        }
    }
    let text = one_model_a_line(&known);
    files.insert(IMPORTED_PRICES_FILE.into(), text.clone());
    let context = context
        .with_files(files)
        .with_context(|| format!("nothing is imported, since the config in {} would be wrong", folder.display()))?;
    replace(&folder, &text).with_context(|| format!("cannot write {IMPORTED_PRICES_FILE} in {}", folder.display()))?;

    if context.folder.has_catalog()? {
        summary.unpriced =
            context.query_runner().rows(UNPRICED, Catalog::open_to_read(&context.folder)?.snapshot()?)?;
    }
    arguments.upkeep.format.print(&summary, &summary.text(&folder, &context.config))
}

fn read_entries(path: &Path) -> Result<Map<String, Value>> {
    let text = match path == Path::new("-") {
        true => read_text(std::io::stdin(), MAX_FILE_BYTES),
        false => read_text(File::open(path)?, MAX_FILE_BYTES),
    };
    serde_json::from_str(&text?).context("it is not a JSON object of models")
}

/// So that a diff shows which prices changed.
fn one_model_a_line(models: &ModelPrices) -> String {
    let line = |(name, dated)| {
        let mut dated = json!(dated);
        let prices = dated.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut);
        prices.for_each(|price| price.retain(|_, value| !value.is_null()));
        format!("{}: {dated}", json!(name))
    };
    format!("{{\n{}\n}}\n", Vec::from_iter(models.iter().map(line)).join(",\n"))
}

/// In one step, since `serve` may be watching the folder.
fn replace(folder: &Path, text: &str) -> Result<()> {
    std::fs::create_dir_all(folder)?;
    let mut partial = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o666)).tempfile_in(folder)?;
    partial.write_all(text.as_bytes())?;
    partial.as_file().sync_all()?;
    Ok(partial.persist(folder.join(IMPORTED_PRICES_FILE)).map(drop)?)
}

impl Summary {
    fn text(&self, folder: &Path, config: &Config) -> String {
        let added = counted(self.added, "new model");
        let changed = counted(self.changed, "changed price");
        let unchanged = count(self.unchanged);
        let mut lines = vec![format!(
            "{}: {added}, {changed}, {unchanged} as before.",
            folder.join(IMPORTED_PRICES_FILE).display()
        )];
        lines.extend(self.refused.iter().map(|(model, problem)| format!("Left out {}: {problem}", clip(model, 80))));
        for Unpriced { model, steps } in &self.unpriced {
            let remedy = match config.prices.of_model(model) {
                Some(_) => "its price lacks a kind of token or a date; give it a whole one under `models`",
                None => "name its model under `aliases`, or give it a price under `models`",
            };
            lines.push(format!(
                "No price for {} of {}: {remedy} in prices.yaml.",
                counted(*steps, "step"),
                clip(model, 80)
            ));
        }
        lines.join("\n")
    }
}
