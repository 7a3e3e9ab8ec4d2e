//! A planned view or metric, as the dataflow and a query run it.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray, new_null_array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::arrow::json::WriterBuilder;
use datafusion::arrow::json::writer::JsonArray;
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::{Result, plan_err};
use foldhash::HashMap;
use rrsi_model::Label;
use rrsi_model::pane::Additive;
use rrsi_model::pane::views::{Encoded, Partials};
use rrsi_operators::own_views::{Definition, Group, Input, Program, ProgramResult, Role};
use serde_json::{Map, Value};
use xxhash_rust::xxh3::xxh3_128;

use super::batches::batch_of;
use super::chain::Chain;
use super::row_wise::{RowWise, Tagged};
use super::stage::Stage;
use crate::answer::for_others;
use crate::fault::{describe, external};

/// Names a row whose view does not show all that it groups by.
const HIDDEN_KEY: &str = "_key";

pub struct LiveView {
    definition: Definition,
    chain: Chain,
    row_converter: RowConverter,
    /// The column that shows each key of the last stage, if all of them are shown.
    key_columns: Option<Vec<usize>>,
    empty_value: Option<f64>,
}

fn in_words<T>(result: Result<T>) -> ProgramResult<T> {
    result.map_err(|error| describe(&error).problem)
}

impl LiveView {
    pub fn new(name: &str, file: String, role: Role, fingerprint: i64, chain: Chain) -> Result<Self> {
        let Some(last) = chain.stages.last() else {
            return plan_err!("it has no GROUP BY and no aggregate, so it would keep every row");
        };
        if chain.rest.iter().any(|operator| matches!(operator, RowWise::Join(join) if join.multiplies())) {
            return plan_err!("after its last GROUP BY, a lookup table gives one group several rows");
        }
        let unstorable = |kind: &DataType| matches!(kind, DataType::Binary | DataType::FixedSizeBinary(_));
        if let Some(column) = chain.stored.fields().iter().find(|column| unstorable(column.data_type())) {
            return plan_err!("it reads the stored column `{}`", column.name());
        }
        let column_of = |key| chain.key_of_column.iter().position(|shown| *shown == Some(key));
        let definition = Definition {
            name: name.to_owned(),
            file,
            role,
            fingerprint,
            input: chain.input,
            columns: chain.stored.fields().iter().map(|column| column.name().clone()).collect(),
            is_rolling: chain.is_rolling,
            reach: chain.reach,
            is_global: chain.stages.iter().map(|stage| stage.keys.is_empty()).collect(),
        };
        let row_converter = RowConverter::new(
            chain.schema.fields().iter().map(|column| SortField::new(column.data_type().clone())).collect(),
        )?;
        let key_columns = (0..last.keys.len()).map(column_of).collect();
        let view = Self { definition, chain, row_converter, key_columns, empty_value: None };
        if role == Role::View { Ok(view) } else { view.into_metric() }
    }

    fn into_metric(self) -> Result<Self> {
        let chain = &self.chain;
        let shows_session = chain.key_of_column[chain.schema.index_of("session_id")?].is_some();
        if !(chain.input == Input::Records && chain.stages.len() == 1 && chain.is_by_session && shows_session)
            || chain.is_rolling
        {
            return plan_err!("it is not of the form `SELECT session_id, … AS value FROM steps … GROUP BY session_id`");
        }
        let kind = chain.schema.field_with_name("value")?.data_type();
        if !kind.is_numeric() && *kind != DataType::Boolean {
            return plan_err!("its `value` is {kind}, and must be a number or a boolean");
        }
        // One that divides by its count has no value over no rows.
        let empty_value = self.values_of(&[("", &Partials::default())], true).ok().and_then(|values| values[0]);
        Ok(Self { empty_value, ..self })
    }

    /// A metric's value for a session that has no row in it, in which counts and sums are zero.
    pub fn empty_value(&self) -> Option<f64> {
        self.empty_value
    }

    fn last_stage(&self) -> &Stage {
        &self.chain.stages[self.chain.stages.len() - 1]
    }

    fn finish(&self, stage: usize, groups: &[(&Encoded, &Partials)]) -> Result<RecordBatch> {
        let stage = &self.chain.stages[stage];
        let keys = stage.key_columns(groups.iter().map(|(group, _)| *group))?;
        stage.finish(keys, &Vec::from_iter(groups.iter().map(|(_, sums)| *sums)), false)
    }

    /// Whether these are the one group of a stage with no `GROUP BY`, and it has only the row that counts for nothing.
    /// An error in it, such as a division by a count of zero, means that there is nothing to show yet.
    fn is_blank(&self, stage: usize, groups: &[(&Encoded, &Partials)]) -> bool {
        self.definition.is_global[stage] && groups.iter().all(|(_, sums)| sums.rows <= 1)
    }

    fn next_sums(&self, stage: usize, groups: &[(&Encoded, &Partials)]) -> Result<Vec<Group>> {
        match self.chain.stages[stage + 1].fold(self.finish(stage, groups)?) {
            Err(_) if self.is_blank(stage, groups) => Ok(Vec::new()),
            folded => folded,
        }
    }

    /// The rows of the view, each tagged with the place of its group.
    fn output(&self, finished: RecordBatch) -> Result<(RecordBatch, Vec<usize>)> {
        let places = Arc::new(Int64Array::from_iter_values(0..finished.num_rows() as i64));
        let Tagged { rows, tags } = Tagged { rows: finished, tags: Some(places) }.through(&self.chain.rest)?;
        let places =
            tags.iter().flat_map(|tags| tags.as_primitive::<Int64Type>().values()).map(|place| *place as usize);
        Ok((batch_of(&self.chain.schema, rows.columns().to_vec(), rows.num_rows())?, places.collect()))
    }

    fn last_output(&self, groups: &[(&Encoded, &Partials)]) -> Result<(RecordBatch, Vec<usize>)> {
        let last = self.chain.stages.len() - 1;
        match self.output(self.finish(last, groups)?) {
            Err(_) if self.is_blank(last, groups) => {
                Ok((RecordBatch::new_empty(self.chain.schema.clone()), Vec::new()))
            }
            output => output,
        }
    }

    /// From all the groups of the first stage, as the dataflow would go on from them.
    pub fn table(&self, mut groups: HashMap<Encoded, Partials>) -> Result<RecordBatch> {
        let mut stage = 0;
        loop {
            if self.definition.is_global[stage] {
                groups.entry(Encoded::new()).or_default().rows += 1;
            }
            let present = Vec::from_iter(groups.iter().filter(|(_, sums)| sums.rows > 0));
            if stage + 1 == self.chain.stages.len() {
                return Ok(self.last_output(&present)?.0);
            }
            groups = self.next_sums(stage, &present)?.into_iter().map(|(group, _, sums)| (group, sums)).collect();
            stage += 1;
        }
    }

    fn fold_stored(&self, stored: &RecordBatch) -> Result<Vec<Group>> {
        let column = |field: &Arc<datafusion::arrow::datatypes::Field>| {
            stored
                .column_by_name(field.name())
                .cloned()
                .unwrap_or_else(|| new_null_array(field.data_type(), stored.num_rows()))
        };
        let schema = &self.chain.stored;
        self.chain.stages[0].fold(batch_of(schema, schema.fields().iter().map(column).collect(), stored.num_rows())?)
    }

    fn values_of(&self, sessions: &[(&str, &Partials)], is_empty_sum_zero: bool) -> Result<Vec<Option<f64>>> {
        let ids: ArrayRef = Arc::new(StringArray::from_iter_values(sessions.iter().map(|(id, _)| id)));
        let sums = Vec::from_iter(sessions.iter().map(|(_, sums)| *sums));
        let (rows, places) = self.output(self.last_stage().finish(vec![ids], &sums, is_empty_sum_zero)?)?;
        let numbers = cast(rows.column(rows.schema_ref().index_of("value")?), &DataType::Float64)?;
        let mut values = vec![None; sessions.len()];
        for (place, number) in places.into_iter().zip(numbers.as_primitive::<Float64Type>()) {
            values[place] = number.filter(|number| number.is_finite());
        }
        Ok(values)
    }

    /// `columns` are those of the view at these places.
    fn as_json(&self, places: &[usize], columns: Vec<ArrayRef>, rows: usize) -> Result<Vec<Map<String, Value>>> {
        if places.is_empty() || rows == 0 {
            return Ok(vec![Map::new(); rows]);
        }
        let mut writer = WriterBuilder::new().with_explicit_nulls(true).build::<_, JsonArray>(Vec::new());
        writer.write(&for_others(&batch_of(&self.chain.schema.project(places)?.into(), columns, rows)?)?)?;
        writer.finish()?;
        serde_json::from_slice(&writer.into_inner()).map_err(external)
    }
}

impl Program for LiveView {
    fn definition(&self) -> &Definition {
        &self.definition
    }

    fn fold(&self, rows: &RecordBatch) -> ProgramResult<Vec<Group>> {
        in_words(self.fold_stored(rows))
    }

    fn refold(&self, stage: usize, groups: &[(&Encoded, &Partials)]) -> ProgramResult<Vec<Group>> {
        in_words(self.next_sums(stage, groups))
    }

    fn rows(&self, groups: &[(&Encoded, &Partials)]) -> ProgramResult<Vec<Option<Encoded>>> {
        let (rows, places) = in_words(self.last_output(groups))?;
        let encoded = self.row_converter.convert_columns(rows.columns()).map_err(|error| error.to_string())?;
        let mut by_group = vec![None; groups.len()];
        places.into_iter().zip(encoded.iter()).for_each(|(place, row)| by_group[place] = Some(row.data().to_vec()));
        Ok(by_group)
    }

    fn keys_as_json(&self, groups: &[&Encoded]) -> ProgramResult<Vec<Map<String, Value>>> {
        let Some(places) = &self.key_columns else {
            let key = |group: &&Encoded| {
                Map::from_iter([(HIDDEN_KEY.to_owned(), format!("{:032x}", xxh3_128(group)).into())])
            };
            return Ok(groups.iter().map(key).collect());
        };
        in_words(
            self.last_stage()
                .key_columns(groups.iter().copied())
                .and_then(|keys| self.as_json(places, keys, groups.len())),
        )
    }

    fn rows_as_json(&self, rows: &[&Encoded]) -> ProgramResult<Vec<Map<String, Value>>> {
        let parser = self.row_converter.parser();
        let columns = self
            .row_converter
            .convert_rows(rows.iter().map(|row| parser.parse(row)))
            .map_err(|error| error.to_string())?;
        in_words(self.as_json(&Vec::from_iter(0..columns.len()), columns, rows.len()))
    }

    fn fold_by_session(&self, rows: &RecordBatch) -> ProgramResult<Vec<(Label, Partials)>> {
        let groups = self.fold(rows)?;
        let ids = in_words(self.last_stage().key_columns(groups.iter().map(|(group, ..)| group)))?;
        Ok(ids[0]
            .as_string::<i32>()
            .iter()
            .zip(groups)
            .filter_map(|(id, (.., sums))| Some((id?.into(), sums)))
            .collect())
    }

    fn values(&self, sessions: &[(&str, &Partials)]) -> ProgramResult<Vec<Option<f64>>> {
        let with_rows = Vec::from_iter(sessions.iter().copied().filter(|(_, sums)| !sums.is_zero()));
        let mut values = in_words(self.values_of(&with_rows, false))?.into_iter();
        Ok(sessions
            .iter()
            .map(|(_, sums)| if sums.is_zero() { self.empty_value } else { values.next().flatten() })
            .collect())
    }
}
