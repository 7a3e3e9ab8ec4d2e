//! The aggregate functions of a live view, as sums that can be added in any order and taken away again.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, Decimal128Array, Float64Array, Int64Array, RecordBatch, UInt64Array, new_null_array,
};
use datafusion::arrow::compute::{SortOptions, cast};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type, UInt64Type};
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::{Result, ScalarValue, exec_err, plan_err};
use datafusion::logical_expr::Expr;
use rrsi_model::pane::calls::nearest_rank;
use rrsi_model::pane::views::Partial;

use super::batches::{Expression, evaluate};
use crate::functions::{bucket_of, distinct};

/// Floats are summed as whole numbers of this fraction, so that a sum does not depend on its order.
const UNITS_PER_ONE: f64 = 1e12;
const MAX_FLOAT: f64 = 1e18;

enum Function {
    Count,
    CountDistinct(RowConverter),
    ApproxDistinct,
    Sum,
    Average,
    Percentile(f64),
    /// `min`, or `max` in the converter's reverse order.
    Least {
        converter: RowConverter,
        keeps_all: bool,
    },
}

pub struct Aggregate {
    function: Function,
    value: Expression,
    /// Of a percentile.
    weight: Option<Expression>,
    filter: Option<Expression>,
    result: DataType,
}

/// Which group each row of a batch is in.
pub struct Grouping {
    pub of_row: Vec<u32>,
    /// When each group expires.
    pub expiries: Vec<i64>,
}

impl Aggregate {
    /// `physical` plans an expression over its input, and gives its type. Rows are taken back one by one if `has_retractions`.
    pub fn new(
        call: &Expr,
        result: &DataType,
        has_retractions: bool,
        physical: impl Fn(&Expr) -> Result<(Expression, DataType)>,
    ) -> Result<Self> {
        let Expr::AggregateFunction(call) = call.clone().unalias_nested().data else {
            return plan_err!("it has `{call}`, which is no aggregate");
        };
        let name = call.func.name();
        let arguments = &call.params.args;
        let Some(first) = arguments.first() else { return plan_err!("{name}() has no argument") };
        let (value, kind) = physical(first)?;
        let converter = |descending| {
            RowConverter::new(vec![SortField::new_with_options(
                kind.clone(),
                SortOptions { descending, nulls_first: false },
            )])
        };
        let least = |descending| {
            Ok::<_, datafusion::error::DataFusionError>(Function::Least {
                converter: converter(descending)?,
                keeps_all: has_retractions,
            })
        };
        let can_be_summed =
            matches!(kind, DataType::Int64 | DataType::UInt64 | DataType::Float64 | DataType::Decimal128(..));
        let function = match (name, call.params.distinct, &arguments[1..]) {
            ("count", false, []) => Function::Count,
            ("count", true, []) => Function::CountDistinct(converter(false)?),
            ("approx_distinct", _, []) => Function::ApproxDistinct,
            ("sum", false, []) if can_be_summed => Function::Sum,
            ("avg", false, []) if kind == DataType::Float64 => Function::Average,
            ("min" | "bool_and", _, []) => least(false)?,
            ("max" | "bool_or", _, []) => least(true)?,
            ("percentile", false, [Expr::Literal(ScalarValue::Float64(Some(fraction @ 0.0..=1.0)), _), ..]) => {
                Function::Percentile(*fraction)
            }
            ("sum" | "avg", false, []) => return plan_err!("it takes {name}() of {kind}; cast that to DOUBLE"),
            _ => {
                return plan_err!(
                    "it uses {name}({}…), and a live view has count, sum, avg, min, max, percentile, approx_distinct, bool_and and bool_or",
                    if call.params.distinct { "DISTINCT " } else { "" }
                );
            }
        };
        let optional =
            |expr: Option<&Expr>| expr.map(|expr| physical(expr).map(|(expression, _)| expression)).transpose();
        Ok(Self {
            function,
            value,
            weight: optional(arguments.get(2))?,
            filter: optional(call.params.filter.as_deref())?,
            result: result.clone(),
        })
    }

    /// One for each group.
    pub fn fold(&self, rows: &RecordBatch, grouping: &Grouping) -> Result<Vec<Partial>> {
        // As in a query, the value is worked out for every row, whatever the filter says.
        let values = evaluate(&self.value, rows)?;
        let mut counted = values.logical_nulls().map(|nulls| nulls.into_inner());
        if let Some(filter) = &self.filter {
            let passes = evaluate(filter, rows)?;
            let passes = passes.as_boolean();
            let passes =
                passes.nulls().map_or_else(|| passes.values().clone(), |nulls| passes.values() & nulls.inner());
            counted = Some(counted.map_or_else(|| passes.clone(), |present| &present & &passes));
        }
        let counted =
            counted.map_or_else(|| Vec::from_iter(0..rows.num_rows()), |counted| counted.set_indices().collect());
        // Each counted row with its group.
        let members = counted.iter().map(|row| (*row, grouping.of_row[*row] as usize));
        let groups = grouping.expiries.len();
        match &self.function {
            Function::Count => sums(groups, members, |_| Ok(0)),
            Function::Sum | Function::Average => sum_values(groups, members, &values),
            Function::ApproxDistinct => {
                let marks = distinct::marks(&values)?;
                histograms(groups, members, |row| Ok(marks[row].map(|mark| (mark, 1))))
            }
            Function::Percentile(_) => {
                let values = values.as_primitive::<Float64Type>();
                let weights = self.weight.as_ref().map(|weight| evaluate(weight, rows)).transpose()?;
                let weights = weights.as_ref().map(|weights| weights.as_primitive::<Int64Type>());
                histograms(groups, members, |row| {
                    let weight = weights.map_or(Some(1), |weights| weights.is_valid(row).then(|| weights.value(row)));
                    // Floats that are not negative sort as their bits do.
                    weight
                        .map(|weight| Ok((bucket_of(values.value(row), weight)?.middle_ms().to_bits(), weight)))
                        .transpose()
                })
            }
            Function::CountDistinct(converter) | Function::Least { converter, keeps_all: true } => {
                let values = converter.convert_columns(&[values])?;
                let mut counts = vec![BTreeMap::<&[u8], i64>::new(); groups];
                members.for_each(|(row, group)| *counts[group].entry(values.row(row).data()).or_default() += 1);
                let owned = |counts: BTreeMap<&[u8], i64>| {
                    counts.into_iter().map(|(value, count)| (value.to_vec(), count)).collect()
                };
                Ok(counts.into_iter().map(owned).map(Partial::Values).collect())
            }
            Function::Least { converter, keeps_all: false } => {
                let values = converter.convert_columns(&[values])?;
                let mut least = vec![None; groups];
                for (row, group) in members {
                    let value = values.row(row).data();
                    let (known, count) = least[group].get_or_insert((value, 0));
                    *known = value.min(known);
                    *count += 1;
                }
                let of_slice = |(least, slice): (Option<(&[u8], i64)>, &i64)| {
                    Partial::Least(least.into_iter().map(|(value, count)| (*slice, (value.to_vec(), count))).collect())
                };
                Ok(least.into_iter().zip(&grouping.expiries).map(of_slice).collect())
            }
        }
    }

    /// `None` is a group that has no rows. Its sum is NULL, as in SQL, unless `is_empty_sum_zero`.
    pub fn finish<'p>(
        &self,
        groups: impl Iterator<Item = Option<&'p Partial>>,
        is_empty_sum_zero: bool,
    ) -> Result<ArrayRef> {
        let sum = |group: Option<&Partial>| match group {
            Some(Partial::Sum { count, total }) => (*count, *total),
            _ => (0, 0),
        };
        let histogram = |group: Option<&'p Partial>| {
            if let Some(Partial::Histogram(counts)) = group { counts.entries() } else { &[] }
        };
        let values: ArrayRef = match &self.function {
            Function::Count => Arc::new(Int64Array::from_iter_values(groups.map(|group| sum(group).0))),
            Function::CountDistinct(_) => {
                Arc::new(Int64Array::from_iter_values(groups.map(|group| group.map_or(0, Partial::entries) as i64)))
            }
            Function::ApproxDistinct => {
                let estimates = groups.map(|group| distinct::estimate(histogram(group).iter().map(|(mark, _)| *mark)));
                Arc::new(UInt64Array::from_iter_values(estimates))
            }
            Function::Percentile(fraction) => {
                let percentiles =
                    groups.map(|group| nearest_rank(histogram(group).iter().copied(), *fraction).map(f64::from_bits));
                Arc::new(Float64Array::from_iter(percentiles))
            }
            Function::Average => {
                let means = groups
                    .map(sum)
                    .map(|(count, total)| (count > 0).then(|| total as f64 / UNITS_PER_ONE / count as f64));
                Arc::new(Float64Array::from_iter(means))
            }
            Function::Sum => {
                let totals = groups.map(sum).map(|(count, total)| (count > 0 || is_empty_sum_zero).then_some(total));
                // Integers wrap, as DataFusion's sums do.
                match &self.result {
                    DataType::Int64 => Arc::new(Int64Array::from_iter(totals.map(|total| Some(total? as i64)))),
                    DataType::UInt64 => Arc::new(UInt64Array::from_iter(totals.map(|total| Some(total? as u64)))),
                    DataType::Float64 => {
                        Arc::new(Float64Array::from_iter(totals.map(|total| Some(total? as f64 / UNITS_PER_ONE))))
                    }
                    decimal => Arc::new(Decimal128Array::from_iter(totals).with_data_type(decimal.clone())),
                }
            }
            Function::Least { converter, .. } => {
                let null = converter.convert_columns(&[new_null_array(&self.result, 1)])?;
                let parser = converter.parser();
                let least = |group: Option<&'p Partial>| match group {
                    Some(Partial::Values(values)) => values.keys().next(),
                    Some(Partial::Least(slices)) => slices.values().map(|(value, _)| value).min(),
                    _ => None,
                };
                converter
                    .convert_rows(
                        groups.map(least).map(|value| value.map_or(null.row(0), |value| parser.parse(value))),
                    )?
                    .remove(0)
            }
        };
        Ok(cast(&values, &self.result)?)
    }
}

fn sums(
    groups: usize,
    members: impl Iterator<Item = (usize, usize)>,
    value: impl Fn(usize) -> Result<i128>,
) -> Result<Vec<Partial>> {
    let mut sums = vec![(0, 0i128); groups];
    for (row, group) in members {
        sums[group] = (sums[group].0 + 1, sums[group].1.wrapping_add(value(row)?));
    }
    Ok(sums.into_iter().map(|(count, total)| Partial::Sum { count, total }).collect())
}

fn sum_values(groups: usize, members: impl Iterator<Item = (usize, usize)>, values: &ArrayRef) -> Result<Vec<Partial>> {
    if let Some(integers) = values.as_primitive_opt::<Int64Type>() {
        sums(groups, members, |row| Ok(integers.value(row).into()))
    } else if let Some(integers) = values.as_primitive_opt::<UInt64Type>() {
        sums(groups, members, |row| Ok(integers.value(row).into()))
    } else if let Some(decimals) = values.as_primitive_opt::<Decimal128Type>() {
        sums(groups, members, |row| Ok(decimals.value(row)))
    } else {
        let floats = values.as_primitive::<Float64Type>();
        sums(groups, members, |row| match floats.value(row) {
            float if float.abs() < MAX_FLOAT => Ok((float * UNITS_PER_ONE).round() as i128),
            float => exec_err!("it cannot sum {float:e}; to leave out a division by zero, divide by nullif(…, 0)"),
        })
    }
}

fn histograms(
    groups: usize,
    members: impl Iterator<Item = (usize, usize)>,
    entry: impl Fn(usize) -> Result<Option<(u64, i64)>>,
) -> Result<Vec<Partial>> {
    let mut entries = vec![Vec::new(); groups];
    for (row, group) in members {
        entries[group].extend(entry(row)?);
    }
    Ok(entries.into_iter().map(|entries| Partial::Histogram(entries.into_iter().collect())).collect())
}
