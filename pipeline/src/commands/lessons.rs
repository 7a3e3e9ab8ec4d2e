//! `rrsi lessons`.

use std::num::NonZeroU32;

use anyhow::{Context, Result};
use rrsi_memory::lesson::{self, Lesson, LessonStatus, LessonSummary};
use rrsi_sql::FileType;
use rrsi_store::catalog::Catalog;
use serde_json::Map;

use super::{export, propose};
use crate::cli::{Export, Lessons, OnSuggestion, Upkeep};

const EXPORT_SECONDS: NonZeroU32 = NonZeroU32::new(3600).unwrap();

pub fn run(command: Lessons) -> Result<()> {
    match command {
        Lessons::List { all, upkeep } => list(all, &upkeep),
        Lessons::Propose(arguments) => propose::propose(&arguments, |text| {
            let object = serde_json::from_str(text).context("a lesson must be one JSON object")?;
            Ok(Lesson::from_object(object).map_err(anyhow::Error::msg)?.into_suggestion())
        }),
        Lessons::Widen(OnSuggestion { id, signed }) => {
            let settings = signed.folders.load()?.config.regularization.lessons;
            let summary = LessonSummary::of(lesson::widen(&signed.catalog()?, &id, &signed.person(), &settings)?);
            signed.format.print(&summary, &summary.to_string())
        }
        Lessons::Export { file, agent, tenant, overwrite, upkeep } => {
            let query = "SELECT * EXCEPT (succeeded) FROM corrections
                         WHERE succeeded AND ($agent IS NULL OR agent = $agent) AND ($tenant IS NULL OR tenant = $tenant)
                         ORDER BY ts, session_id, step_id";
            let parameters = Map::from_iter([("agent".into(), agent.into()), ("tenant".into(), tenant.into())]);
            let file_type = Some(FileType::JsonLines);
            export::run(
                &Export { query: query.into(), file, file_type, overwrite, seconds: EXPORT_SECONDS, upkeep },
                parameters,
            )
        }
    }
}

fn list(all: bool, upkeep: &Upkeep) -> Result<()> {
    let mut lessons = lesson::all(&Catalog::open_to_read(upkeep.folders.unconfigured()?.expect_data()?)?)?;
    lessons.retain(|state| all || state.is_served() || state.status == LessonStatus::Waiting);
    let summaries = Vec::from_iter(lessons.into_iter().map(LessonSummary::of));
    let text = Vec::from_iter(summaries.iter().map(ToString::to_string)).join("\n");
    upkeep.format.print(&summaries, if text.is_empty() { "No lesson waits or is served." } else { &text })
}
