use bytes::Bytes;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rrsi_model::money::Nanos;
use rrsi_model::time::Time;

use super::*;
use crate::columns::{Cells, Columns};

struct Row {
    integer: Option<i64>,
    label: Option<String>,
    text: Option<String>,
}

/// Each column is always, sometimes or never there, with values of any width.
fn rows(count: usize, random: &mut StdRng) -> Vec<Row> {
    let shares = [(); 3].map(|()| *[0.0, 0.03, 0.5, 1.0, 1.0].choose(random).unwrap());
    let (shift, labels) = (*[0, 0, 1, 13, 31, 32, 55, 63].choose(random).unwrap(), random.random_range(1..600usize));
    let row = |_| {
        let [integer, label, text] = shares.map(|share| random.random_bool(share));
        Row {
            integer: integer.then(|| random.random::<i64>() >> shift),
            label: label.then(|| "é".repeat(random.random_range(0..labels))),
            text: text.then(|| "word ".repeat(random.random_range(0..60))),
        }
    };
    (0..count).map(row).collect()
}

macro_rules! shared_columns {
    ($columns:expr) => {
        $columns
            .integer("integer", |row| row.integer)
            .time("ts", |row| row.integer.map(Time))
            .number("number", |row| row.integer.map(|integer| integer as f64 / 3.0))
            .flag("flag", |row| row.integer.map(|integer| integer % 2 == 0))
            .text("text", |row| row.text.as_deref())
    };
}

#[test]
fn the_parquet_library_reads_back_what_was_written() {
    let sizes = [1, 2, 7, 8, 9, 64, 65, 66, 256, 257, 258, 513, 3000];
    for (seed, count) in (0..).zip(sizes.repeat(12).into_iter().chain([ROW_GROUP_ROWS + 500])) {
        let mut random = StdRng::seed_from_u64(seed);
        let rows = rows(count, &mut random);
        let nanos = |row: &Row| Nanos(i128::from(row.integer.unwrap_or(0)) << 40);
        let mut table = Table::new("ts", *[Effort::Least, Effort::Usual].choose(&mut random).unwrap()).unwrap();
        for part in rows.chunks(random.random_range(1..400)) {
            let append = |rows: &mut Rows| {
                shared_columns!(rows.append(part)).label("label", |row| row.label.as_deref()).nanos("nanos", nanos);
            };
            table.write(append).unwrap();
        }
        let (_, content) = table.finish().unwrap();

        let reader = ParquetRecordBatchReaderBuilder::try_new(Bytes::from(content)).unwrap();
        assert_eq!(reader.metadata().num_row_groups() > 1, count > ROW_GROUP_ROWS);
        let found = reader.with_batch_size(count).build().unwrap().next().unwrap().unwrap();
        let expected = shared_columns!(Columns::of(&rows)).text("label", |row| row.label.as_deref()).finish();
        assert!(found.columns()[..6] == *expected.columns(), "seed {seed}");
        assert!(Cells::rows(&found).map(|row| row.nanos("nanos").unwrap()).eq(rows.iter().map(nanos)), "seed {seed}");
    }
}
