//! One `GROUP BY` of a live view, with the operators that lead up to it.

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{Int64Type, SchemaRef};
use datafusion::arrow::row::RowConverter;
use datafusion::common::Result;
use foldhash::HashMap;
use rrsi_model::pane::views::{Encoded, Partials};
use rrsi_model::time::Time;
use rrsi_operators::own_views::{Group, NEVER};

use super::aggregate::{Aggregate, Grouping};
use super::batches::{Expression, batch_of, evaluate_all};
use super::row_wise::{RowWise, Tagged};

pub struct Stage {
    pub before: Vec<RowWise>,
    pub keys: Vec<Expression>,
    pub key_converter: RowConverter,
    pub aggregates: Vec<Aggregate>,
    /// The keys, and then the aggregates.
    pub schema: SchemaRef,
}

impl Stage {
    pub fn fold(&self, rows: RecordBatch) -> Result<Vec<Group>> {
        let Tagged { rows, tags } = Tagged { rows, tags: None }.through(&self.before)?;
        if rows.num_rows() == 0 {
            return Ok(Vec::new());
        }
        let expiries = tags.as_ref().map(|tags| tags.as_primitive::<Int64Type>().values());
        let keys = (!self.keys.is_empty())
            .then(|| {
                Ok::<_, datafusion::error::DataFusionError>(
                    self.key_converter.convert_columns(&evaluate_all(&self.keys, &rows)?)?,
                )
            })
            .transpose()?;
        let mut groups: Vec<Group> = Vec::new();
        let mut places = HashMap::default();
        let mut of_row = Vec::with_capacity(rows.num_rows());
        for row in 0..rows.num_rows() {
            let key = keys.as_ref().map_or(&[][..], |keys| keys.row(row).data());
            let expiry = expiries.map_or(NEVER, |expiries| Time(expiries[row]));
            let place = *places.entry((key, expiry)).or_insert_with(|| {
                groups.push((
                    key.to_vec(),
                    expiry,
                    Partials { rows: 0, parts: Vec::with_capacity(self.aggregates.len()) },
                ));
                groups.len() as u32 - 1
            });
            groups[place as usize].2.rows += 1;
            of_row.push(place);
        }
        let grouping = Grouping { of_row, expiries: groups.iter().map(|(_, expiry, _)| expiry.0).collect() };
        for aggregate in &self.aggregates {
            groups
                .iter_mut()
                .zip(aggregate.fold(&rows, &grouping)?)
                .for_each(|((.., sums), part)| sums.parts.push(part));
        }
        Ok(groups)
    }

    pub fn key_columns<'g>(&self, groups: impl Iterator<Item = &'g Encoded>) -> Result<Vec<ArrayRef>> {
        if self.keys.is_empty() {
            return Ok(Vec::new());
        }
        let parser = self.key_converter.parser();
        Ok(self.key_converter.convert_rows(groups.map(|group| parser.parse(group)).collect::<Vec<_>>())?)
    }

    /// One row for each group.
    pub fn finish(
        &self,
        mut columns: Vec<ArrayRef>,
        sums: &[&Partials],
        is_empty_sum_zero: bool,
    ) -> Result<RecordBatch> {
        for (place, aggregate) in self.aggregates.iter().enumerate() {
            columns.push(aggregate.finish(sums.iter().map(|sums| sums.parts.get(place)), is_empty_sum_zero)?);
        }
        batch_of(&self.schema, columns, sums.len())
    }
}
