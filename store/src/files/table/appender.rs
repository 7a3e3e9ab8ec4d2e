//! Adds rows to a table, one column after another. A table has the columns that its first rows named.

use arrow_schema::{DataType, Field, TimeUnit};
use rrsi_model::dictionary::{ABSENT, Dictionary, LabelNumber, Renumbering};
use rrsi_model::money::Nanos;
use rrsi_model::record::Fingerprint;
use rrsi_model::time::Time;

use super::column::{Column, Layout, push_text};
use crate::columns::{NANOS, TIME_ZONE};

pub struct Appender<'t, 'r, R> {
    pub(super) columns: &'t mut Vec<Column>,
    pub(super) rows: &'r [R],
    pub(super) next: usize,
    pub(super) only: Option<&'t [String]>,
}

impl<'r, R> Appender<'_, 'r, R> {
    /// `push` gets each value that is present.
    #[inline(always)]
    fn column<V>(
        &mut self,
        described: impl FnOnce() -> (Field, Layout),
        value: impl Fn(&'r R) -> Option<V>,
        mut push: impl FnMut(&mut Vec<i64>, &mut Vec<u8>, &mut Dictionary, V),
    ) -> &mut Self {
        let rows = self.rows;
        let Some(Column { present, integers, bytes, dictionary, .. }) = self.next_column(described) else {
            return self;
        };
        present
            .extend(rows.iter().map(|row| value(row).map(|value| push(integers, bytes, dictionary, value)).is_some()));
        self
    }

    /// `None` for one that is left out.
    fn next_column(&mut self, described: impl FnOnce() -> (Field, Layout)) -> Option<&mut Column> {
        if self.next == self.columns.len() {
            let (field, layout) = described();
            self.columns.push(Column::new(field, layout));
        }
        self.next += 1;
        Some(&mut self.columns[self.next - 1])
            .filter(|column| self.only.is_none_or(|only| only.contains(column.field.name())))
    }

    pub fn text<'v, T: Into<Option<&'v str>>>(&mut self, name: &str, value: impl Fn(&'r R) -> T) -> &mut Self {
        let described = || (Field::new(name, DataType::Utf8, true), Layout::Plain);
        self.column(described, |row| value(row).into(), |_, bytes, _, text| push_text(bytes, text))
    }

    /// `write` adds the bytes of one row to the end of those it is given.
    pub fn bytes(&mut self, name: &str, write: impl Fn(&R, &mut Vec<u8>)) -> &mut Self {
        let described = || (Field::new(name, DataType::Binary, true), Layout::Plain);
        self.column(described, Some, |_, bytes, _, row| {
            let start = bytes.len() + size_of::<u32>();
            bytes.resize(start, 0);
            write(row, bytes);
            let length = (bytes.len() - start) as u32;
            bytes[start - size_of::<u32>()..start].copy_from_slice(&length.to_le_bytes());
        })
    }

    /// Text that repeats.
    pub fn label<'v, T: Into<Option<&'v str>>>(&mut self, name: &str, value: impl Fn(&'r R) -> T) -> &mut Self {
        let described = || (Field::new(name, DataType::Utf8, true), Layout::Labels);
        self.column(
            described,
            |row| value(row).into(),
            |numbers, _, dictionary, label| {
                numbers.push(dictionary.number(Some(label)).into());
            },
        )
    }

    /// Labels that already have numbers.
    pub fn numbered(&mut self, name: &str, labels: &Dictionary, number: impl Fn(&R) -> LabelNumber) -> &mut Self {
        let rows = self.rows;
        let Some(column) = self.next_column(|| (Field::new(name, DataType::Utf8, true), Layout::Labels)) else {
            return self;
        };
        let mut numbers = Renumbering::new(labels, &mut column.dictionary);
        let integers = &mut column.integers;
        let mut push = |number| integers.push(numbers.of(number).into());
        column.present.extend(rows.iter().map(number).map(|number| (number != ABSENT).then(|| push(number)).is_some()));
        self
    }

    pub fn integer<T: Into<Option<i64>>>(&mut self, name: &str, value: impl Fn(&R) -> T) -> &mut Self {
        let described = || (Field::new(name, DataType::Int64, true), Layout::Deltas);
        self.column(described, |row| value(row).into(), |integers, _, _, integer| integers.push(integer))
    }

    pub fn time<T: Into<Option<Time>>>(&mut self, name: &str, value: impl Fn(&R) -> T) -> &mut Self {
        let kind = || DataType::Timestamp(TimeUnit::Microsecond, Some(TIME_ZONE.into()));
        let described = || (Field::new(name, kind(), true), Layout::Deltas);
        self.column(described, |row| value(row).into(), |integers, _, _, time| integers.push(time.0))
    }

    pub fn flag<T: Into<Option<bool>>>(&mut self, name: &str, value: impl Fn(&R) -> T) -> &mut Self {
        let described = || (Field::new(name, DataType::Boolean, true), Layout::Flags);
        self.column(described, |row| value(row).into(), |flags, _, _, flag| flags.push(flag.into()))
    }

    pub fn number<T: Into<Option<f64>>>(&mut self, name: &str, value: impl Fn(&R) -> T) -> &mut Self {
        self.fixed(name, DataType::Float64, Layout::Plain, |row| value(row).into().map(f64::to_le_bytes))
    }

    pub fn nanos(&mut self, name: &str, value: impl Fn(&R) -> Nanos) -> &mut Self {
        self.fixed(name, NANOS, Layout::Plain, |row| Some(value(row).0.to_be_bytes()))
    }

    pub fn fingerprint(&mut self, name: &str, value: impl Fn(&R) -> Fingerprint) -> &mut Self {
        let kind = DataType::FixedSizeBinary(size_of::<Fingerprint>() as i32);
        self.fixed(name, kind, Layout::Incompressible, |row| Some(value(row).0.to_le_bytes()))
    }

    fn fixed<const N: usize>(
        &mut self,
        name: &str,
        kind: DataType,
        layout: Layout,
        value: impl Fn(&R) -> Option<[u8; N]>,
    ) -> &mut Self {
        let described = || (Field::new(name, kind, true), layout);
        self.column(described, value, |_, bytes, _, value| bytes.extend_from_slice(&value))
    }
}
