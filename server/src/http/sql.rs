//! `POST /v1/sql` and `GET /v1/tables`, and the query runners that all routes share.

use std::sync::Arc;

use axum::extract::{Query as Options, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use parking_lot::Mutex;
use rrsi_config::Config;
use rrsi_decisions::query::{Answer, Query, Snapshot, Sql};
use rrsi_model::text::value_text;
use rrsi_sql::{Runner, reference};
use rrsi_store::catalog::Catalog;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::body::JsonBody;
use super::limits::{ConcurrencyLimit, QUERIES};
use super::{ApiError, Shared};
use crate::Server;

const GRID_ROWS: usize = 1000;

pub struct Runners {
    limit: ConcurrencyLimit,
    /// With the config that each was started under.
    idle: Mutex<Vec<(Arc<Config>, Runner)>>,
}

impl Default for Runners {
    fn default() -> Self {
        Self { limit: ConcurrencyLimit::new(QUERIES), idle: Mutex::default() }
    }
}

impl Runners {
    /// The answer is rendered there too, since a large one would hold up other requests.
    pub async fn run<Reply: IntoResponse>(
        self: Arc<Self>,
        server: Arc<Server>,
        work: impl FnOnce(&mut Runner, &Config, Snapshot) -> anyhow::Result<Reply> + Send + 'static,
    ) -> Result<Response, ApiError> {
        Arc::clone(&self)
            .limit
            .run(move || {
                let context = server.context();
                let snapshot = Catalog::open_to_read(&context.folder)?.snapshot()?;
                let idle = self.idle.lock().pop().filter(|(config, _)| Arc::ptr_eq(config, &context.config));
                let mut runner = idle.map_or_else(|| context.query_runner(), |(_, runner)| runner);
                let reply = work(&mut runner, &context.config, snapshot);
                self.idle.lock().push((context.config, runner));
                Ok(([(header::X_CONTENT_TYPE_OPTIONS, "nosniff")], reply.map_err(ApiError::bad_request)?)
                    .into_response())
            })
            .await
    }
}

#[derive(Deserialize, utoipa::ToSchema)]
#[schema(as = Query)]
pub struct Body {
    query: String,
    /// A value for each `$name` in the query. None can be read as SQL.
    #[serde(default)]
    #[schema(value_type = Object)]
    parameters: Map<String, Value>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    #[default]
    Json,
    Csv,
    Grid,
}

#[derive(Deserialize)]
pub struct Form {
    #[serde(default)]
    format: Format,
}

/// Run read-only SQL on the last commit
#[utoipa::path(
    post,
    path = "/v1/sql",
    params(("format" = Option<String>, Query, description = "json, csv, or grid: the columns, and the first rows as text")),
    request_body = Body,
    responses((status = 200, description = "Its rows", body = [Object]))
)]
pub async fn query(
    State(server): Shared,
    Extension(runners): Extension<Arc<Runners>>,
    Options(Form { format }): Options<Form>,
    JsonBody(Body { query, parameters }): JsonBody<Body>,
) -> Result<Response, ApiError> {
    let answer = move |runner: &mut Runner, _: &Config, snapshot| {
        let answer = runner.ask(&Query { parameters, ..Query::new(query, snapshot) })?;
        Ok(match format {
            Format::Json => Json(answer.rows).into_response(),
            Format::Csv => ([(header::CONTENT_TYPE, "text/csv; charset=utf-8")], rrsi_sql::spreadsheet::csv(&answer))
                .into_response(),
            Format::Grid => Json(grid(&answer)).into_response(),
        })
    };
    runners.run(server, answer).await
}

/// JavaScript would reorder columns that are named by numbers, and round large integers.
fn grid(Answer { columns, rows }: &Answer) -> Value {
    let shown = &rows[..rows.len().min(GRID_ROWS)];
    let described =
        columns.iter().map(|name| json!({"name": name, "is_number": shown.iter().any(|row| row[name].is_number())}));
    let texts =
        shown.iter().map(|row| Vec::from_iter(row.values().map(|value| (!value.is_null()).then(|| value_text(value)))));
    json!({"columns": Value::from_iter(described), "rows": Value::from_iter(texts), "row_count": rows.len()})
}

/// The tables and their columns
#[utoipa::path(get, path = "/v1/tables", responses((status = 200, description = "With what each holds", body = [Object])))]
pub async fn tables(State(server): Shared, Extension(runners): Extension<Arc<Runners>>) -> Result<Response, ApiError> {
    runners.run(server, |runner, _, _| Ok(Json(reference::read(runner)?))).await
}
