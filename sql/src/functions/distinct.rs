//! `approx_distinct(value)`: HyperLogLog, with the estimator of Ertl, arXiv:1702.01284. It takes the place of
//! DataFusion's, whose sketch is private, so that a live view and a query give the same figure.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Int64Type};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility};
use xxhash_rust::xxh3::xxh3_64;

/// The standard error is 0.8%.
const REGISTER_BITS: u32 = 14;
const REGISTERS: usize = 1 << REGISTER_BITS;
const MAX_RANK: usize = (u64::BITS - REGISTER_BITS + 1) as usize;

/// For each value that is not NULL, its register above one byte of its rank. So a register's highest rank sorts last.
pub fn marks(values: &ArrayRef) -> Result<Vec<Option<u64>>> {
    let mark = |bytes: &[u8]| {
        let hash = xxh3_64(bytes);
        let rank = (hash >> REGISTER_BITS | 1 << (MAX_RANK - 1)).trailing_zeros() + 1;
        (hash % REGISTERS as u64) << u8::BITS | u64::from(rank)
    };
    Ok(match values.data_type() {
        DataType::Int64 => {
            values.as_primitive::<Int64Type>().iter().map(|value| Some(mark(&value?.to_le_bytes()))).collect()
        }
        DataType::Binary => values.as_binary::<i32>().iter().map(|value| value.map(mark)).collect(),
        _ => cast(values, &DataType::Utf8)?
            .as_string::<i32>()
            .iter()
            .map(|value| Some(mark(value?.as_bytes())))
            .collect(),
    })
}

/// `marks` are sorted.
pub fn estimate(marks: impl Iterator<Item = u64>) -> u64 {
    let mut marks = marks.peekable();
    let highest = std::iter::from_fn(|| {
        let mut last = marks.next()?;
        while let Some(higher) = marks.next_if(|next| next >> u8::BITS == last >> u8::BITS) {
            last = higher;
        }
        Some(last as u8)
    });
    of_ranks(highest)
}

/// From the highest rank of each register. Those of empty registers may be left out.
fn of_ranks(ranks: impl Iterator<Item = u8>) -> u64 {
    let registers = REGISTERS as f64;
    let mut by_rank = [0.0; MAX_RANK + 1];
    ranks.filter(|rank| *rank > 0).for_each(|rank| by_rank[usize::from(rank)] += 1.0);
    let empty_share = 1.0 - by_rank.iter().sum::<f64>() / registers;
    if empty_share == 1.0 {
        return 0;
    }
    let of_filled: f64 = (0..).zip(by_rank).map(|(rank, count)| count * 0.5f64.powi(rank)).sum();
    // The paper's sigma. Its tau corrects for full registers, which 64 bits of hash never give.
    let terms = (1..40).map(|k| empty_share.powf(2f64.powi(k)) * 2f64.powi(k - 1));
    let of_empty = registers * (empty_share + terms.sum::<f64>());
    (registers * registers / (2.0 * std::f64::consts::LN_2) / (of_filled + of_empty)).round() as u64
}

pub fn approx_distinct() -> AggregateUDF {
    AggregateUDF::from(ApproxDistinct(Signature::any(1, Volatility::Immutable)))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct ApproxDistinct(Signature);

impl AggregateUDFImpl for ApproxDistinct {
    fn name(&self) -> &str {
        "approx_distinct"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::UInt64)
    }

    fn default_value(&self, _: &DataType) -> Result<ScalarValue> {
        Ok(0u64.into())
    }

    fn accumulator(&self, _: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Registers(vec![0; REGISTERS])))
    }

    fn state_fields(&self, arguments: StateFieldsArgs<'_>) -> Result<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new(format!("{}[registers]", arguments.name), DataType::Binary, true))])
    }
}

#[derive(Debug)]
struct Registers(Vec<u8>);

impl Accumulator for Registers {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        for mark in marks(&arguments[0])?.into_iter().flatten() {
            let register = &mut self.0[(mark >> u8::BITS) as usize];
            *register = (mark as u8).max(*register);
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::Binary(Some(self.0.clone()))])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for other in states[0].as_binary::<i32>().iter().flatten() {
            self.0.iter_mut().zip(other).for_each(|(ours, theirs)| *ours = (*ours).max(*theirs));
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(of_ranks(self.0.iter().copied()).into())
    }

    fn size(&self) -> usize {
        size_of::<Self>() + REGISTERS
    }
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::array::Int64Array;

    use super::*;

    #[test]
    fn the_estimate_is_within_three_standard_errors_at_every_size() {
        for count in [0, 1, 10, 1000, 40_000, 300_000] {
            let values: ArrayRef = Arc::new(Int64Array::from_iter_values((0..count).chain(0..count)));
            let mut marks = Vec::from_iter(marks(&values).unwrap().into_iter().flatten());
            marks.sort_unstable();
            let estimate = estimate(marks.into_iter()) as f64;
            assert!((estimate - count as f64).abs() <= 0.025 * count as f64, "{estimate} for {count}");
        }
    }
}
