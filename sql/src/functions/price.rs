//! Prices in SQL, by the same code as the live ledger.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Decimal128Array};
use datafusion::arrow::datatypes::DataType::{self, Boolean, Int64, Timestamp, Utf8};
use datafusion::arrow::datatypes::{Decimal128Type, Int64Type, TimeUnit, TimestampMicrosecondType};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use rrsi_config::Config;
use rrsi_model::money::Nanos;
use rrsi_model::pane::ledger::{Billing, Pricing, Usage};
use rrsi_model::time::Time;
use rrsi_store::columns::{NANOS, TIME_ZONE};

/// How many arguments the two functions of cost share: `time, model, tool, steps, input, cache_read, cache_write, output`.
const SHARED: usize = 8;

/// One row of those.
struct Steps<'a> {
    day: Time,
    model: Option<&'a str>,
    tool: Option<&'a str>,
    usage: Usage,
}

fn integer(column: &ArrayRef, row: usize) -> Option<i64> {
    column.is_valid(row).then(|| column.as_primitive::<Int64Type>().value(row))
}

/// `cost` is given the steps of a row, the further arguments, and the row's number.
fn cost_function(
    name: &str,
    further: &[DataType],
    cost: impl Fn(Steps<'_>, &[ArrayRef], usize) -> Option<Nanos> + Send + Sync + 'static,
) -> ScalarUDF {
    let function = move |arguments: &[ColumnarValue]| {
        let columns = ColumnarValue::values_to_arrays(arguments)?;
        let times = columns[0].as_primitive::<TimestampMicrosecondType>();
        let names = columns[1].as_string::<i32>().iter().zip(columns[2].as_string::<i32>());
        let counts = [3, 4, 5, 6, 7].map(|at| columns[at].as_primitive::<Int64Type>());
        let costs = times.iter().zip(names).enumerate().map(|(row, (time, (model, tool)))| {
            let [steps, input_tokens, cache_read_tokens, cache_write_tokens, output_tokens] =
                counts.map(|count| if count.is_valid(row) { count.value(row) } else { 0 });
            let usage =
                Usage { steps, input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, ..Usage::default() };
            cost(Steps { day: Time(time?), model, tool, usage }, &columns[SHARED..], row).map(|cost| cost.0)
        });
        Ok(ColumnarValue::Array(Arc::new(costs.collect::<Decimal128Array>().with_data_type(NANOS))))
    };
    let time = Timestamp(TimeUnit::Microsecond, Some(TIME_ZONE.into()));
    let shared: [DataType; SHARED] = [time, Utf8, Utf8, Int64, Int64, Int64, Int64, Int64];
    create_udf(name, [&shared, further].concat(), NANOS, Volatility::Immutable, Arc::new(function))
}

/// `price_nanos(…, prompt)`: the list price of that usage on that day, for prompts of that length. NULL if it has none.
pub fn price_nanos(config: Arc<Config>) -> ScalarUDF {
    cost_function("price_nanos", &[Int64], move |Steps { day, model, tool, usage }, further, row| {
        config.prices.cost(day, model, tool, &usage, integer(&further[0], row).unwrap_or(0))
    })
}

/// `charge_nanos(…, reported_nanos, billing)`: what those steps are charged. `billing` is that of a ledger pane, or
/// NULL for a single step.
pub fn charge_nanos(config: Arc<Config>) -> ScalarUDF {
    cost_function("charge_nanos", &[NANOS, Int64], move |Steps { day, model, tool, usage }, further, row| {
        let reported = further[0].is_valid(row).then(|| Nanos(further[0].as_primitive::<Decimal128Type>().value(row)));
        let usage = Usage { reported: reported.unwrap_or_default(), ..usage };
        let of_pane = integer(&further[1], row).map(|billing| Billing(billing as u16));
        let billing = of_pane.unwrap_or_else(|| Billing::of_step(&usage, reported.is_some()));
        config.prices.charge(billing, &usage, day, model, tool).cost()
    })
}

/// `needs_price(billing)`: whether steps that are charged nothing are unpriced, and not just free.
pub fn needs_price() -> ScalarUDF {
    let function = |arguments: &[ColumnarValue]| {
        let columns = ColumnarValue::values_to_arrays(arguments)?;
        let needs = BooleanArray::from_unary(columns[0].as_primitive::<Int64Type>(), |billing| {
            Billing(billing as u16).needs_price()
        });
        Ok(ColumnarValue::Array(Arc::new(needs)))
    };
    create_udf("needs_price", vec![Int64], Boolean, Volatility::Immutable, Arc::new(function))
}
