//! `provider_of(model, tool)`: the declared provider that serves it, or else its own name.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, StringArray};
use datafusion::arrow::datatypes::DataType::Utf8;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use foldhash::HashMap;
use rrsi_config::Config;

pub fn provider_of(config: Arc<Config>) -> ScalarUDF {
    let find = move |arguments: &[ColumnarValue]| {
        let columns = ColumnarValue::values_to_arrays(arguments)?;
        let mut known = HashMap::default();
        let names = columns[0].as_string::<i32>().iter().zip(columns[1].as_string::<i32>());
        let providers = names.map(|(model, tool)| {
            *known.entry((model, tool)).or_insert_with(|| config.prices.provider_of(model, tool).or(model).or(tool))
        });
        Ok(ColumnarValue::Array(Arc::new(providers.collect::<StringArray>())))
    };
    create_udf("provider_of", vec![Utf8, Utf8], Utf8, Volatility::Immutable, Arc::new(find))
}
