//! The user's views and metrics as tables.
//!
//! A view's SQL is what defines it. The panes of a live one give the same rows sooner, and are read whenever they
//! cover the query's commit.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::catalog::TableProvider;
use datafusion::common::Result;
use datafusion::datasource::ViewTable;
use foldhash::HashMap;
use rrsi_config::{METRIC_TABLE_PREFIX, SqlKind};
use rrsi_model::pane::Additive;
use rrsi_model::pane::views::{Encoded, Partials};
use rrsi_model::time::Time;
use rrsi_operators::own_views::{Definition, Program};
use rrsi_store::files::FileKind;
use rrsi_store::files::panes::decode_views_if;

use super::{Need, QueryContext, in_memory};
use crate::fault::external;
use crate::live::{LiveView, at_time};
use crate::statement::Literal;

pub async fn build(context: &QueryContext<'_>, name: &str, need: Need) -> Result<Option<Arc<dyn TableProvider>>> {
    let as_table = |plan| Ok(Some(Arc::new(ViewTable::new(plan, None)) as _));
    if !context.config.views.contains_key(name) {
        return match name.strip_prefix(METRIC_TABLE_PREFIX).filter(|name| context.config.metrics.contains_key(*name)) {
            Some(metric) => as_table(context.plan_file(SqlKind::Metric, metric).await?),
            None => Ok(None),
        };
    }
    let live = match need {
        Need::Rows => context.live_view(SqlKind::View, name).await.ok(),
        Need::Columns => None,
    };
    let Some(view) = live else { return as_table(context.plan_file(SqlKind::View, name).await?) };
    match from_panes(context, &view).await? {
        Some(rows) => in_memory(rows),
        None => as_table(at_time(context.plan_file(SqlKind::View, name).await?, context.query.snapshot.now)?),
    }
}

async fn from_panes(context: &QueryContext<'_>, view: &LiveView) -> Result<Option<RecordBatch>> {
    let Some(id) = covering_panes(context, view.definition()).map_err(external)? else { return Ok(None) };
    let now = context.query.snapshot.now;
    let mut groups = HashMap::<Encoded, Partials>::default();
    let sql = "SELECT * FROM view_panes WHERE view_id = $id AND expires_at > $now";
    context
        .scan(sql, &[("id", Literal::Json(id.into())), ("now", Literal::Time(now))], |batch| {
            let (panes, _) = decode_views_if(batch, |_, _| true)?;
            panes.into_iter().for_each(|pane| groups.entry(pane.key.group).or_default().add(&pane.value));
            Ok(())
        })
        .await?;
    // The compactor drops the panes of a view that is no longer kept, and may have done so before they were listed.
    let is_still_kept = covering_panes(context, view.definition()).map_err(external)? == Some(id);
    is_still_kept.then(|| view.table(groups)).transpose()
}

/// The number of the view in the catalog, if its panes are all that this query would see.
fn covering_panes(context: &QueryContext<'_>, view: &Definition) -> rrsi_store::Result<Option<i64>> {
    let query = context.query;
    let manifest = context.catalog.manifest();
    let kept = manifest.kept_views()?.into_iter().find(|kept| {
        (&kept.file, kept.fingerprint) == (&view.file, view.fingerprint)
            && kept.failure.is_none()
            && kept.filled_commit.is_some_and(|filled| filled <= query.snapshot.commit)
    });
    // The compactor drops expired panes by a clock that is no later than this.
    let oldest_clock = manifest
        .checkpoint()?
        .newest_step
        .unwrap_or_default()
        .min(Time::now() - context.config.harness.sql.longest_snapshot());
    let can_be_read = (!view.is_rolling || query.snapshot.now >= oldest_clock)
        && manifest.files(FileKind::ViewPanes, query.snapshot.commit).is_ok();
    Ok(kept.filter(|_| query.sees_all_history() && can_be_read).map(|kept| kept.id))
}
