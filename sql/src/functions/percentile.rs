//! `percentile(value, fraction [, weight])`: nearest rank over the buckets of the live views,
//! so it gives the same figure from `steps`, from `panes` and in `tool_health`.
//!
//! `usual_percentiles(value, weight)` is the list of P50, P95 and P99, for the time of one of them.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Float64Type, Int64Type};
use datafusion::common::{Result, ScalarValue, exec_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature, TypeSignature, Volatility};
use foldhash::HashMap;
use rrsi_model::pane::calls::{Bucket, MAX_DURATION_MS, nearest_rank};

const USUAL_FRACTIONS: [f64; 3] = [0.5, 0.95, 0.99];

pub fn percentile() -> AggregateUDF {
    use DataType::{Float64, Int64};
    let forms = [vec![Float64, Float64], vec![Float64, Float64, Int64]].map(TypeSignature::Exact);
    AggregateUDF::from(Percentile {
        signature: Signature::one_of(forms.into(), Volatility::Immutable),
        is_usual: false,
    })
}

pub fn usual_percentiles() -> AggregateUDF {
    let signature = Signature::exact(vec![DataType::Float64, DataType::Int64], Volatility::Immutable);
    AggregateUDF::from(Percentile { signature, is_usual: true })
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Percentile {
    signature: Signature,
    is_usual: bool,
}

impl AggregateUDFImpl for Percentile {
    fn name(&self) -> &str {
        if self.is_usual { "usual_percentiles" } else { "percentile" }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(if self.is_usual { DataType::new_list(DataType::Float64, true) } else { DataType::Float64 })
    }

    fn accumulator(&self, arguments: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        if arguments.is_distinct {
            return exec_err!("percentile does not take DISTINCT");
        }
        Ok(Box::new(Counts { is_usual: self.is_usual, ..Counts::default() }))
    }

    fn state_fields(&self, arguments: StateFieldsArgs<'_>) -> Result<Vec<FieldRef>> {
        let field = |part, kind| Arc::new(Field::new(format!("{}[{part}]", arguments.name), kind, true));
        Ok(vec![field("fraction", DataType::Float64), field("counts", DataType::Binary)])
    }
}

#[derive(Debug, Default)]
struct Counts {
    is_usual: bool,
    fraction: Option<f64>,
    by_bucket: HashMap<Bucket, i64>,
}

pub fn bucket_of(value: f64, weight: i64) -> Result<Bucket> {
    if !(0.0..=2.0 * MAX_DURATION_MS).contains(&value) || weight < 0 {
        return exec_err!("percentile takes values from 0 to {MAX_DURATION_MS:e}, and no negative weight");
    }
    Ok(Bucket::of(value))
}

impl Counts {
    fn set_fraction(&mut self, fraction: Option<f64>) -> Result<()> {
        match fraction {
            Some(new) if !(0.0..=1.0).contains(&new) || *self.fraction.get_or_insert(new) != new => {
                exec_err!("the fraction of a percentile must be one number from 0 to 1, such as 0.95; it is {new}")
            }
            _ => Ok(()),
        }
    }

    fn add(&mut self, value: f64, weight: i64) -> Result<()> {
        let count = self.by_bucket.entry(bucket_of(value, weight)?).or_default();
        *count = count.saturating_add(weight);
        Ok(())
    }
}

impl Accumulator for Counts {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        let mut fractions = arguments[1].as_primitive_opt::<Float64Type>().into_iter().flatten();
        fractions.try_for_each(|fraction| self.set_fraction(fraction))?;
        let weights = arguments[arguments.len() - 1].as_primitive_opt::<Int64Type>();
        for (row, value) in arguments[0].as_primitive::<Float64Type>().iter().enumerate() {
            let weight = weights.map_or(Some(1), |weights| weights.is_valid(row).then(|| weights.value(row)));
            if let Some((value, weight)) = value.zip(weight) {
                self.add(value, weight)?;
            }
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let pairs =
            self.by_bucket.iter().flat_map(|(bucket, count)| [bucket.middle_ms().to_le_bytes(), count.to_le_bytes()]);
        Ok(vec![self.fraction.into(), ScalarValue::Binary(Some(pairs.flatten().collect()))])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        states[0].as_primitive::<Float64Type>().iter().try_for_each(|fraction| self.set_fraction(fraction))?;
        for bytes in states[1].as_binary::<i32>().iter().flatten() {
            for [value, count] in bytes.as_chunks::<8>().0.as_chunks::<2>().0 {
                self.add(f64::from_le_bytes(*value), i64::from_le_bytes(*count))?;
            }
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut counts: Vec<_> = self.by_bucket.iter().map(|(bucket, count)| (*bucket, *count)).collect();
        counts.sort_unstable();
        let at = |fraction| nearest_rank(counts.iter().copied(), fraction).map(Bucket::middle_ms);
        Ok(match self.is_usual {
            true => ScalarValue::List(ScalarValue::new_list_nullable(
                &USUAL_FRACTIONS.map(|fraction| at(fraction).into()),
                &DataType::Float64,
            )),
            false => self.fraction.and_then(at).into(),
        })
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.by_bucket.len() * 2 * size_of::<(Bucket, i64)>()
    }
}
