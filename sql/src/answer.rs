//! A query's result as JSON: numbers as numbers, NULL as null, times as RFC 3339.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::Field;
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::arrow::json::WriterBuilder;
use datafusion::arrow::json::writer::JsonArray;
use datafusion::common::{Result, exec_err};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs};
use datafusion_functions_json::JSON_UNION_DATA_TYPE;
use datafusion_functions_json::udfs::json_union_to_text_udf;
use futures::TryStreamExt;
use rrsi_store::columns::TIME_ZONE;
use serde_json::value::RawValue;

use crate::fault::external;

pub async fn to_json(mut batches: SendableRecordBatchStream, limit_mib: u32) -> Result<Box<RawValue>> {
    let names = distinct_names(&batches.schema());
    let opening = format!(r#"{{"columns":{},"rows":"#, serde_json::json!(names)).into_bytes();
    let mut writer = WriterBuilder::new().with_explicit_nulls(true).build::<_, JsonArray>(opening);
    while let Some(batch) = batches.try_next().await? {
        writer.write(&for_others(&batch)?)?;
        if writer.get_ref().len() >> 20 >= limit_mib as usize {
            return exec_err!("the result passed its limit of {limit_mib} MiB (sql.result_mib in harness_config.yaml)");
        }
    }
    writer.finish()?;
    RawValue::from_string(String::from_utf8(writer.into_inner()).map_err(external)? + "}").map_err(external)
}

/// With a name of its own for each column, a zone for each time, and JSON values as their text.
pub fn for_others(batch: &RecordBatch) -> Result<RecordBatch> {
    let columns = batch.columns().iter().map(exportable).collect::<Result<Vec<_>>>()?;
    let named = distinct_names(&batch.schema()).into_iter().zip(columns).map(|(name, column)| (name, column, true));
    Ok(RecordBatch::try_from_iter_with_nullable(named)?)
}

/// A join can give two columns one name, and a JSON object would keep only one of them.
fn distinct_names(schema: &Schema) -> Vec<String> {
    let mut taken = BTreeSet::new();
    let distinct = |name: &String| {
        let mut numbered = std::iter::once(name.clone()).chain((2..).map(|number| format!("{name}:{number}")));
        numbered.find(|candidate| taken.insert(candidate.clone())).expect("the numbers do not run out")
    };
    schema.fields().iter().map(|field| field.name()).map(distinct).collect()
}

fn exportable(column: &ArrayRef) -> Result<ArrayRef> {
    Ok(match column.data_type() {
        DataType::Timestamp(unit, None) => cast(column, &DataType::Timestamp(*unit, Some(TIME_ZONE.into())))?,
        // What `->` returns.
        kind if *kind == *JSON_UNION_DATA_TYPE => {
            let arguments = ScalarFunctionArgs {
                args: vec![ColumnarValue::Array(Arc::clone(column))],
                arg_fields: vec![Field::new("json", kind.clone(), true).into()],
                number_rows: column.len(),
                return_field: Field::new("text", DataType::Utf8View, true).into(),
                config_options: Default::default(),
            };
            cast(&json_union_to_text_udf().invoke_with_args(arguments)?.into_array(column.len())?, &DataType::Utf8)?
        }
        _ => Arc::clone(column),
    })
}
