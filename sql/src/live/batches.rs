//! Expressions over Arrow batches, and batches from their results.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::{DFSchema, Result};
use datafusion::physical_expr::PhysicalExpr;

pub type Expression = Arc<dyn PhysicalExpr>;

pub fn evaluate(expression: &Expression, rows: &RecordBatch) -> Result<ArrayRef> {
    expression.evaluate(rows)?.into_array(rows.num_rows())
}

pub fn evaluate_all(expressions: &[Expression], rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
    expressions.iter().map(|expression| evaluate(expression, rows)).collect()
}

pub fn nullable(schema: &DFSchema) -> SchemaRef {
    Arc::new(Schema::new(Vec::from_iter(schema.fields().iter().map(|field| Field::clone(field).with_nullable(true)))))
}

/// It may have no columns.
pub fn batch_of(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows)).with_match_field_names(false);
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
}
