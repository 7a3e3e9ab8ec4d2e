//! What failed and what succeeded, by the same code as the dataflow.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, BooleanArray, RecordBatch};
use datafusion::arrow::datatypes::DataType::{Boolean, Utf8};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use rrsi_model::record::FailureClass;
use rrsi_model::session::{RoutineBlanks, SessionOutcome, Standards};
use rrsi_store::files::FileKind;
use rrsi_store::files::sessions::{OUTCOME_COLUMNS, outcomes};

use crate::fault::external;

/// `is_failed_call(failure_class)`. NULL is the stored form of `OK`.
pub fn is_failed_call() -> ScalarUDF {
    let function = |arguments: &[ColumnarValue]| {
        let classes = ColumnarValue::values_to_arrays(arguments)?;
        let has_failed =
            |class: Option<&str>| class.and_then(FailureClass::from_name).is_some_and(FailureClass::is_failed_call);
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::from_iter(
            classes[0].as_string::<i32>().iter().map(has_failed),
        ))))
    };
    create_udf("is_failed_call", vec![Utf8], Boolean, Volatility::Immutable, Arc::new(function))
}

/// `outcome_succeeded`, `outcome_failure_free` and `outcome_ends_in_failure`. Each takes the [`OUTCOME_COLUMNS`] of a summary.
pub fn outcome_tests(low_score: f64, routine_blanks: RoutineBlanks) -> [ScalarUDF; 3] {
    type Test = fn(&SessionOutcome<'_>, Standards<'_>) -> bool;
    let routine_blanks = Arc::new(routine_blanks);
    let schema = FileKind::SessionSummaries.schema();
    let types =
        OUTCOME_COLUMNS.map(|name| schema.field_with_name(name).expect("it is a stored column").data_type().clone());
    let tests: [(&str, Test); 3] = [
        ("outcome_succeeded", |outcome, standards| outcome.succeeded(standards)),
        ("outcome_failure_free", |outcome, standards| outcome.is_failure_free(standards)),
        ("outcome_ends_in_failure", |outcome, standards| outcome.ends_in_failure(standards)),
    ];
    tests.map(|(name, test)| {
        let routine_blanks = Arc::clone(&routine_blanks);
        let function = move |arguments: &[ColumnarValue]| {
            let summaries = RecordBatch::try_from_iter(
                OUTCOME_COLUMNS.into_iter().zip(ColumnarValue::values_to_arrays(arguments)?),
            )?;
            let outcome = outcomes(&summaries).map_err(external)?;
            let standards = Standards { low_score, routine_blanks: &routine_blanks };
            let results = BooleanArray::from_iter((0..summaries.num_rows()).map(|row| test(&outcome(row), standards)));
            Ok(ColumnarValue::Array(Arc::new(results)))
        };
        create_udf(name, types.to_vec(), Boolean, Volatility::Immutable, Arc::new(function))
    })
}
