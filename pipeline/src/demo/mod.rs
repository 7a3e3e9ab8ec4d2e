//! `rrsi demo`: an ordinary `serve`, with simulated agents as its only callers.

mod agents;
mod api;
mod history;
mod story;

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use rrsi_model::time::Time;
use rrsi_server::{AppContext, Server};
use rrsi_sources::Mode;
use serde_json::json;

use self::agents::World;
use self::api::Api;
use self::story::Story;
use crate::cli::{Demo, Folders, Format, ReadOptions};
use crate::output::{print, print_json};

const CONFIG: [(&str, &str); 4] = [
    ("task_config.yaml", include_str!("config/task_config.yaml")),
    ("regularization.yaml", include_str!("config/regularization.yaml")),
    ("harness_config.yaml", include_str!("config/harness_config.yaml")),
    ("prices.yaml", include_str!("config/prices.yaml")),
];
/// Many times what the story takes.
const STORY_TIMEOUT: Duration = Duration::from_mins(10);

pub fn run(arguments: &Demo) -> Result<()> {
    let scratch = tempfile::Builder::new().prefix("rrsi-demo-").tempdir()?;
    let data = unused(arguments.data.as_deref(), scratch.path().join("data"))?;
    let config = unused(arguments.config.as_deref(), scratch.path().join("config"))?;
    std::fs::create_dir_all(&config)?;
    CONFIG.iter().try_for_each(|(name, text)| std::fs::write(config.join(name), text))?;

    // Settings in the environment are for real steps, and may name real storage.
    let variables = [("RRSI_TOKENS__ADMIN".into(), format!("{:032x}", rand::random::<u128>()))].into();
    let context = AppContext { variables, ..Folders { data, config: Some(config) }.unconfigured()? }.reload()?;
    let (ended, ending) = mpsc::channel();
    let (format, stays) = (arguments.format, arguments.stay);
    let options = ReadOptions::default().for_driver(Mode::Follow, &context);
    rrsi_server::run(context, Vec::new(), arguments.listen.as_deref().unwrap_or("127.0.0.1:0"), options, |server| {
        std::thread::spawn(move || {
            let outcome = perform(&server, format, stays);
            // After Ctrl-C, a story that breaks off is no fault.
            let outcome = if server.is_stopping() { Ok(()) } else { outcome };
            if outcome.is_err() || !stays {
                drop(ended.send(outcome));
                server.stop();
            }
        });
        Ok(())
    })?;
    ending.try_recv().unwrap_or(Ok(()))
}

/// Simulated steps must never end up in a real history, nor the demo's config over a real one.
fn unused(given: Option<&Path>, default: PathBuf) -> Result<PathBuf> {
    let Some(path) = given else { return Ok(default) };
    let is_empty = !path.try_exists()? || path.read_dir().with_context(|| path.display().to_string())?.next().is_none();
    ensure!(is_empty, "{} is not empty; the demo needs a new folder", path.display());
    Ok(path.to_owned())
}

fn perform(server: &Server, format: Format, stays: bool) -> Result<()> {
    let api = Api::new(server.url());
    let world = Arc::new(World::default());
    let began = Instant::now();
    api.post::<serde_json::Value>("/v1/steps", &history::records(Time::now()))?;
    // A browser sends no fragment, so the token is in no request line.
    let token = server.context().config.harness.tokens.admin.clone().unwrap_or_default();
    let dashboard = format!("{}/?range=5m#token={token}", server.url());
    if format == Format::Text {
        print(&format!("The dashboard is at {dashboard}\n"))?;
    }
    let (finished, first_to_finish) = mpsc::channel();
    std::thread::spawn({
        let api = api.clone();
        let world = Arc::clone(&world);
        let finished = finished.clone();
        move || finished.send(agents::run(&api, &world).map(|()| Vec::new()))
    });
    std::thread::spawn(move || {
        finished.send(Story { api: &api, world: &world, is_told: format == Format::Text, began }.play())
    });
    let endings = first_to_finish
        .recv_timeout(STORY_TIMEOUT)
        .map_err(|_| anyhow!("the story has not ended in ten minutes"))??;

    let url = server.url();
    let data = server.context().folder.path().display().to_string();
    Ok(match format {
        Format::Json => print_json(
            &json!({"simulated": true, "url": url, "dashboard": dashboard, "seconds": began.elapsed().as_secs_f64(), "suggestions": endings}),
        ),
        Format::Text if stays => print(&format!(
            "\nStill serving, until Ctrl-C. Try:\n  {dashboard}\n  curl -N {url}/v1/events\n  rrsi sql 'SELECT * FROM rollouts' --data {data}\n"
        )),
        Format::Text => print("\nWith --stay it goes on serving, with its dashboard.\n"),
    }?)
}
