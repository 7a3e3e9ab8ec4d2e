//! Config files. One that loads must also be usable.

use rrsi_config::*;
use rrsi_formats::classify::Classifier;
use rrsi_judge::rollout::Plan;
use rrsi_model::intake::{Chunk, Framing};
use rrsi_model::pane::ledger::Usage;
use rrsi_model::time::Time;
use rrsi_support::encoding::read_text;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::records::count;

const FILES: [&str; 6] =
    [TASKS_FILE, REGULARIZATION_FILE, HARNESS_FILE, PRICES_FILE, "templates/own.yaml", "tables/own.csv"];
const STEP: &str = r#"{"session_id": 1, "step_id": 1, "agent": "a", "final_output": "Buy now. İt is fine!",
                       "tool_call": {"name": "t", "output": "Error: no", "duration_ms": 70}}"#;

/// The first byte chooses the file, as a digit does.
pub fn load(input: &[u8]) {
    let Some((choice, bytes)) = input.split_first() else { return };
    let Ok(text) = read_text(bytes, 1 << 20) else { return };
    let file = FILES[usize::from(*choice) % FILES.len()];
    let Ok(config) = Config::parse(&[(file.to_owned(), text)].into()) else { return };
    match file {
        REGULARIZATION_FILE => send(&config.regularization),
        HARNESS_FILE => send(&config.harness),
        _ => send(&(config.tasks.clone(), config.prices.clone(), config.templates.clone())),
    }

    let declare =
        |(name, agent): (&String, &AgentConfig)| ConfigVersion::declared(name, agent).after_edit(agent, agent);
    let versions = Vec::from_iter(config.tasks.agents.iter().map(declare));
    versions.iter().for_each(|version| drop(version.as_served()));
    drop(config.regularization.parameters());
    let rollout = &config.regularization.rollout;
    assert!(
        [rollout.lease(), Plan::usual(rollout).deadline(), rollout.watch()]
            .iter()
            .all(|length| Time(0) + *length >= Time(0))
    );
    let much = Usage { steps: 1 << 50, input_tokens: 1 << 60, output_tokens: 1 << 60, ..Usage::default() };
    for model in config.prices.models.keys() {
        let tool = config.prices.tools.keys().next().map(String::as_str);
        assert!(
            config
                .prices
                .cost(Time::from_seconds(1 << 31), Some(model), tool, &much, i64::MAX)
                .is_none_or(|cost| cost.0 >= 0)
        );
    }
    if !config.tasks.agents.is_empty() || !config.regularization.boundary.rules.is_empty() {
        let (line, framing) = (STEP.replace('\n', "").into_bytes(), Framing::Lines { first: 1, count: 1 });
        assert_eq!(count(Chunk::new(0, "fuzz".into(), line, framing, None), &Classifier::new(&config, &versions)), 1);
    }
}

/// Query runners and the processes of a cluster get their config as JSON.
fn send<Part: Serialize + DeserializeOwned>(part: &Part) {
    let json = serde_json::to_string(part).unwrap();
    assert_eq!(serde_json::to_string(&serde_json::from_str::<Part>(&json).unwrap()).unwrap(), json);
}
