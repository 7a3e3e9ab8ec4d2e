//! `records` for a query about a few sessions. Their summaries tell which commits, and so which files, have them.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::Result;
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::logical_expr::{LogicalPlanBuilder, col, lit};
use rrsi_model::session::session_hash;
use rrsi_model::time::Time;
use rrsi_store::files::FileKind;
use serde::Deserialize;

use super::QueryContext;
use super::parquet::ParquetTable;
use crate::fault::external;
use crate::statement::time_sql;

#[derive(Deserialize)]
struct Commit {
    commit_id: i64,
}

/// On summaries: that they are of these sessions.
pub fn condition(ids: &BTreeSet<String>, since: Option<Time>) -> String {
    let hashes = Vec::from_iter(ids.iter().map(|id| session_hash(id).cast_signed().to_string())).join(", ");
    let is_recent = since.map(|since| format!(" AND ended_at >= {}", time_sql(since))).unwrap_or_default();
    if ids.is_empty() { "false".into() } else { format!("session_hash IN ({hashes}){is_recent}") }
}

async fn commits_of(context: &QueryContext<'_>, ids: &BTreeSet<String>) -> Result<BTreeSet<i64>> {
    let sql = format!("SELECT commit_id FROM session_summaries WHERE {}", condition(ids, context.query.sessions_since));
    Ok(context.rows::<Commit>(&sql, &[]).await?.into_iter().map(|row| row.commit_id).collect())
}

pub async fn records(context: &QueryContext<'_>, sessions: &BTreeSet<String>) -> Result<Arc<dyn TableProvider>> {
    let commits = commits_of(context, sessions).await?;
    let last_commit = context.query.snapshot.commit;
    let files = context.catalog.manifest().files(FileKind::Records, last_commit).map_err(external)?;
    let table = ParquetTable::new(context, FileKind::Records, files)?.of_commits(&commits).filtering_early(true);
    let is_theirs = col("session_id").in_list(sessions.iter().map(lit).collect(), false);
    let scan = LogicalPlanBuilder::scan(FileKind::Records.name(), provider_as_source(Arc::new(table)), None)?;
    Ok(Arc::new(ViewTable::new(scan.filter(is_theirs.and(col("commit_id").lt_eq(lit(last_commit))))?.build()?, None)))
}
