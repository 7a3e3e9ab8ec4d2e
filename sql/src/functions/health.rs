//! `health(failure_class, duration_ms, steps)`: the figures of some panes as a struct, by the same code as the live views.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Float64Array, Int64Array, StructArray};
use datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{Accumulator, AggregateUDF, Volatility, create_udaf};
use foldhash::HashMap;
use rrsi_model::pane::calls::{Calls, Cell, Health, MAX_DURATION_MS};
use rrsi_model::record::FailureClass;

use crate::fault::external;

pub fn health() -> AggregateUDF {
    let arguments = vec![DataType::Utf8, DataType::Float64, DataType::Int64];
    let result = Arc::new(as_struct(&Health::default()).data_type());
    let start = Arc::new(|_: datafusion::logical_expr::function::AccumulatorArgs<'_>| Ok(Box::<Cells>::default() as _));
    create_udaf("health", arguments, result, Volatility::Immutable, start, Arc::new(vec![DataType::Binary]))
}

fn as_struct(health: &Health) -> ScalarValue {
    let counts = health.counts().map(|(name, count)| (name, Arc::new(Int64Array::from(vec![count])) as ArrayRef));
    let times = health.percentiles().map(|(name, ms)| (name, Arc::new(Float64Array::from(vec![ms])) as ArrayRef));
    let columns = counts.into_iter().chain(times);
    let fields = columns.map(|(name, column)| {
        (Arc::new(datafusion::arrow::datatypes::Field::new(name, column.data_type().clone(), true)), column)
    });
    ScalarValue::Struct(Arc::new(StructArray::from(Vec::from_iter(fields))))
}

#[derive(Debug, Default)]
struct Cells(HashMap<Cell, i64>);

impl Cells {
    fn add(&mut self, cell: Cell, steps: i64) {
        let count = self.0.entry(cell).or_default();
        *count = count.saturating_add(steps);
    }
}

impl Accumulator for Cells {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        let classes = arguments[0].as_string::<i32>().iter();
        let durations = arguments[1].as_primitive::<Float64Type>();
        for ((class, duration_ms), steps) in classes.zip(durations).zip(arguments[2].as_primitive::<Int64Type>()) {
            let class = class.and_then(FailureClass::from_name).unwrap_or_default();
            self.add(Cell::new(class, false, duration_ms.map(|ms| ms.min(2.0 * MAX_DURATION_MS))), steps.unwrap_or(0));
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::Binary(Some(postcard::to_stdvec(&Vec::from_iter(&self.0)).map_err(external)?))])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for state in states[0].as_binary::<i32>().iter().flatten() {
            let cells: Vec<(Cell, i64)> = postcard::from_bytes(state).map_err(external)?;
            cells.into_iter().for_each(|(cell, steps)| self.add(cell, steps));
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut cells = Vec::from_iter(self.0.iter().map(|(cell, steps)| (*cell, *steps)));
        cells.sort_unstable();
        Ok(as_struct(&Health::of(&Calls::from_iter(cells))))
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.0.capacity() * size_of::<(Cell, i64)>()
    }
}
