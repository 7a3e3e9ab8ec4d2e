//! A join to rows that do not change, which are hashed once.

use datafusion::arrow::array::{Array, RecordBatch, UInt32Array};
use datafusion::arrow::compute::take_arrays;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::{Result, plan_err};
use foldhash::HashMap;

use super::batches::{Expression, batch_of, evaluate_all};

/// More would let one chunk of steps fill a worker's memory.
const MAX_MATCHES: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    /// A row with no match is kept.
    Outer,
    /// A row with a match is kept, once and as it is.
    Semi,
}

pub struct LookupJoin {
    kind: JoinKind,
    is_lookup_first: bool,
    keys: Vec<Expression>,
    converter: RowConverter,
    lookup: RecordBatch,
    /// The rows of each key that has no NULL in it.
    matches: HashMap<Box<[u8]>, Vec<u32>>,
    schema: SchemaRef,
}

impl LookupJoin {
    /// `keys` has each key of the rows that pass through, and then that of the lookup.
    pub fn new(
        kind: JoinKind,
        is_lookup_first: bool,
        keys: Vec<(Expression, Expression)>,
        lookup: RecordBatch,
        schema: SchemaRef,
    ) -> Result<Self> {
        let (keys, lookup_keys): (Vec<_>, Vec<_>) = keys.into_iter().unzip();
        let columns = evaluate_all(&lookup_keys, &lookup)?;
        let converter =
            RowConverter::new(columns.iter().map(|column| SortField::new(column.data_type().clone())).collect())?;
        let mut matches = HashMap::<_, Vec<u32>>::default();
        for (row, key) in converter.convert_columns(&columns)?.iter().enumerate() {
            if columns.iter().all(|column| column.is_valid(row)) {
                matches.entry(key.data().into()).or_default().push(row as u32);
            }
        }
        if kind == JoinKind::Semi {
            matches.values_mut().for_each(|rows| rows.truncate(1));
        } else if matches.values().any(|rows| rows.len() > MAX_MATCHES) {
            return plan_err!("a key of its lookup table has more than {MAX_MATCHES} rows");
        }
        Ok(Self { kind, is_lookup_first, keys, converter, lookup, matches, schema })
    }

    /// Whether one row can become several.
    pub fn multiplies(&self) -> bool {
        self.matches.values().any(|rows| rows.len() > 1)
    }

    /// How many columns come before those of the rows that pass through.
    pub fn columns_before(&self) -> usize {
        if self.is_lookup_first && self.kind != JoinKind::Semi { self.lookup.num_columns() } else { 0 }
    }

    /// Also returns which of `rows` each result is from.
    pub fn apply(&self, rows: &RecordBatch) -> Result<(RecordBatch, UInt32Array)> {
        let mut origins = Vec::with_capacity(rows.num_rows());
        let mut partners = Vec::with_capacity(rows.num_rows());
        for (row, key) in (0..).zip(self.converter.convert_columns(&evaluate_all(&self.keys, rows)?)?.iter()) {
            match self.matches.get(key.data()) {
                Some(found) => partners.extend(found.iter().copied().map(Some)),
                None if self.kind == JoinKind::Outer => partners.push(None),
                None => {}
            }
            origins.resize(partners.len(), row);
        }
        let origins = UInt32Array::from(origins);
        let mut columns = take_arrays(rows.columns(), &origins, None)?;
        if self.kind != JoinKind::Semi {
            let at = if self.is_lookup_first { 0 } else { columns.len() };
            columns.splice(at..at, take_arrays(self.lookup.columns(), &UInt32Array::from(partners), None)?);
        }
        Ok((batch_of(&self.schema, columns, origins.len())?, origins))
    }
}
