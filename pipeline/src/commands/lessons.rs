//! `rrsi lessons`.

use std::num::NonZeroU32;

use anyhow::{Context, Result};
use rrsi_control::people;
use rrsi_model::lesson::{Lesson, LessonStatus};
use rrsi_model::query::quoted;
use rrsi_sql::FileType;
use rrsi_store::catalog::Catalog;

use super::{export, propose};
use crate::cli::{Export, Lessons, OnSuggestion, Upkeep};
use crate::report::LessonSummary;
use crate::site::Site;

const EXPORT_SECONDS: NonZeroU32 = NonZeroU32::new(3600).unwrap();

pub fn run(command: Lessons) -> Result<()> {
    match command {
        Lessons::List { all, upkeep } => list(all, &upkeep),
        Lessons::Propose(arguments) => propose::propose(&arguments, |text| {
            let object = serde_json::from_str(text).context("a lesson must be one JSON object")?;
            Ok(Lesson::from_object(object).map_err(anyhow::Error::msg)?.into_suggestion())
        }),
        Lessons::Widen(OnSuggestion { id, signed }) => {
            let settings = Site::load(&signed.folders)?.config.regularization.lessons;
            let summary = LessonSummary::of(people::widen(&signed.catalog()?, &id, &signed.person(), &settings)?);
            signed.format.print(&summary, &summary.to_string())
        }
        Lessons::Export { file, agent, tenant, overwrite, upkeep } => {
            let filters = [("agent", agent), ("tenant", tenant)];
            let filters =
                filters.iter().filter_map(|(column, name)| Some(format!(" AND {column} = {}", quoted(name.as_ref()?))));
            let query = format!(
                "SELECT * EXCEPT (succeeded) FROM corrections WHERE succeeded{} ORDER BY ts, session_id, step_id",
                String::from_iter(filters)
            );
            export::run(&Export {
                query,
                file,
                file_type: Some(FileType::JsonLines),
                overwrite,
                seconds: EXPORT_SECONDS,
                upkeep,
            })
        }
    }
}

fn list(all: bool, upkeep: &Upkeep) -> Result<()> {
    let mut lessons = Catalog::open_to_read(Site::unconfigured(&upkeep.folders)?.expect_data()?)?.lessons()?;
    lessons.retain(|state| all || state.is_served() || state.status == LessonStatus::Waiting);
    let summaries = Vec::from_iter(lessons.into_iter().map(LessonSummary::of));
    let text = Vec::from_iter(summaries.iter().map(ToString::to_string)).join("\n");
    upkeep.format.print(&summaries, if text.is_empty() { "No lesson waits or is served." } else { &text })
}
