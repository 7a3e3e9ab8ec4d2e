//! The operators that need only one row at a time.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch};
use datafusion::arrow::compute::{FilterBuilder, is_not_null};
use datafusion::arrow::datatypes::{SchemaRef, TimestampMicrosecondType};
use datafusion::common::Result;
use rrsi_model::time::Time;

use super::batches::{Expression, batch_of, evaluate, evaluate_all};
use super::join::LookupJoin;
use super::period::RollingPeriod;

pub enum RowWise {
    Filter(Expression),
    Project(Vec<Expression>, SchemaRef),
    Join(Box<LookupJoin>),
    /// Tags each row with when this time leaves the period.
    Expire(Expression, RollingPeriod),
}

pub struct Tagged {
    pub rows: RecordBatch,
    /// A number that stays with each row, and with every row that is made from it.
    pub tags: Option<ArrayRef>,
}

impl Tagged {
    pub fn through(self, operators: &[RowWise]) -> Result<Self> {
        operators.iter().try_fold(self, Self::apply)
    }

    fn apply(self, operator: &RowWise) -> Result<Self> {
        match operator {
            RowWise::Filter(condition) => {
                let is_kept = evaluate(condition, &self.rows)?;
                self.filter(is_kept.as_boolean())
            }
            RowWise::Project(columns, schema) => {
                Ok(Self { rows: batch_of(schema, evaluate_all(columns, &self.rows)?, self.rows.num_rows())?, ..self })
            }
            RowWise::Join(join) => {
                let (rows, origins) = join.apply(&self.rows)?;
                let tags = self.tags.map(|tags| datafusion::arrow::compute::take(&tags, &origins, None)).transpose()?;
                Ok(Self { rows, tags })
            }
            RowWise::Expire(time, period) => {
                let times = evaluate(time, &self.rows)?;
                let expiries: Int64Array =
                    times.as_primitive::<TimestampMicrosecondType>().unary(|time| period.expiry_of(Time(time)).0);
                Self { tags: Some(Arc::new(expiries)), ..self }.filter(&is_not_null(&times)?)
            }
        }
    }

    fn filter(self, is_kept: &BooleanArray) -> Result<Self> {
        let filter = FilterBuilder::new(is_kept).optimize().build();
        let tags = self.tags.map(|tags| filter.filter(&tags)).transpose()?;
        Ok(Self { rows: filter.filter_record_batch(&self.rows)?, tags })
    }
}
