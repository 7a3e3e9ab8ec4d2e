//! DataFusion with rrsi's settings and functions, and no way to read anything but the tables that it is given.

use std::sync::Arc;

use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList, MemorySchemaProvider,
};
use datafusion::common::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::prelude::SessionConfig;
use rrsi_config::Config;
use rrsi_model::session::RoutineBlanks;
use rrsi_store::columns::TIME_ZONE;

use crate::functions;
use crate::statement::{Literal, Literals};

/// Planning recurses over the query, in unoptimized code. Untouched stack costs nothing.
pub const STACK_BYTES: usize = 64 << 20;
/// Operators spill at this share of the memory limit; the rest is for what they do not count.
const POOL_SHARE: f64 = 0.5;

pub fn base_state(config: &Arc<Config>, runtime: RuntimeEnvBuilder) -> Result<SessionState> {
    let memory_bytes = (config.harness.sql.memory_mib.get() as usize) << 20;
    let runtime = runtime.with_memory_limit(memory_bytes, POOL_SHARE).build_arc()?;
    runtime.deregister_object_store(ObjectStoreUrl::local_filesystem().as_ref())?;
    let mut settings = SessionConfig::new().with_information_schema(true);
    settings.options_mut().execution.time_zone = Some(TIME_ZONE.into());
    settings.options_mut().sql_parser.collect_spans = true;
    let builder = SessionStateBuilder::new().with_config(settings).with_runtime_env(runtime);
    let mut state = builder.with_default_features().build();
    datafusion_functions_json::register_all(&mut state)?;
    state.register_function_rewrite(Arc::new(functions::IdsAsText))?;
    for function in
        [functions::health(), functions::percentile(), functions::usual_percentiles(), functions::approx_distinct()]
    {
        state.register_udaf(Arc::new(function))?;
    }
    for function in [
        functions::price_nanos(Arc::clone(config)),
        functions::charge_nanos(Arc::clone(config)),
        functions::needs_price(),
        functions::provider_of(Arc::clone(config)),
        functions::is_failed_call(),
        functions::words(),
        functions::show(),
        functions::json_texts(),
        functions::kept_share(),
        functions::one_line(),
    ] {
        state.register_udf(Arc::new(function))?;
    }
    Ok(state)
}

/// A copy for one query, with the place for its tables, which is empty.
pub fn for_one_query(
    base: &SessionState,
    config: &Config,
    routine_blanks: &RoutineBlanks,
) -> Result<(SessionState, Arc<MemorySchemaProvider>)> {
    let mut state = base.clone();
    let names = &state.config_options().catalog;
    let tables = Arc::new(MemorySchemaProvider::new());
    let schemas = MemoryCatalogProvider::new();
    let catalogs = MemoryCatalogProviderList::new();
    schemas.register_schema(&names.default_schema, Arc::clone(&tables) as _)?;
    catalogs.register_catalog(names.default_catalog.clone(), Arc::new(schemas));
    state.register_catalog_list(Arc::new(catalogs));
    for function in functions::outcome_tests(config.harness.classes.low_score.0, routine_blanks.clone()) {
        state.register_udf(Arc::new(function))?;
    }
    Ok((state, tables))
}

/// The `$` parameters that do not depend on the time.
pub fn thresholds(config: &Config) -> Literals {
    let low_score = ("classes_low_score".to_owned(), config.harness.classes.low_score.0.into());
    config
        .regularization
        .parameters()
        .into_iter()
        .chain([low_score])
        .map(|(name, value)| (name, Literal::Json(value)))
        .collect()
}
