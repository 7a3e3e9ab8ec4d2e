//! The tables and their columns, as the engine has them, with what `reference.txt` says of each.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::LazyLock;

use rrsi_decisions::query::{QueryError, Snapshot, Sql};
use rrsi_model::record::Field;
use rrsi_store::files::FileKind;
use serde::{Deserialize, Serialize};

use crate::tables::built_in_names;

/// In the file's order. A key is a table, `table.column`, or `.column` for that column of any table.
static NOTES: LazyLock<Vec<(&str, &str)>> =
    LazyLock::new(|| include_str!("../reference.txt").lines().filter_map(|line| line.split_once(": ")).collect());

#[derive(Serialize)]
pub struct TableReference {
    pub name: String,
    pub about: &'static str,
    /// It is the stored form of other tables, and may change.
    pub is_internal: bool,
    pub columns: Vec<ColumnReference>,
}

#[derive(Serialize)]
pub struct ColumnReference {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: &'static str,
    pub about: &'static str,
}

#[derive(Deserialize)]
struct Listed {
    table_name: String,
    column_name: String,
    data_type: String,
}

fn note(key: &str) -> Option<&'static str> {
    NOTES.iter().find(|(known, _)| *known == key).map(|(_, note)| *note)
}

fn kind_of(arrow_type: &str) -> &'static str {
    let kinds = [
        ("Utf8", "text"),
        ("Int", "integer"),
        ("Decimal", "integer"),
        ("Float", "number"),
        ("Boolean", "boolean"),
        ("Timestamp", "time"),
        ("Date", "date"),
        ("List", "list"),
    ];
    kinds.into_iter().find(|(start, _)| arrow_type.starts_with(start)).map_or("bytes", |(_, kind)| kind)
}

/// The described tables, then the lookup tables, then the internal ones.
pub fn read(sql: &mut impl Sql) -> Result<Vec<TableReference>, QueryError> {
    let query = "SELECT table_name, column_name, data_type FROM information_schema.columns ORDER BY ordinal_position";
    let mut by_table: BTreeMap<String, Vec<ColumnReference>> = BTreeMap::new();
    for Listed { table_name, column_name, data_type } in sql.rows(query, Snapshot::default())? {
        let about = note(&format!("{table_name}.{column_name}")).or_else(|| note(&format!(".{column_name}")));
        let about =
            about.or_else(|| Field::COLUMNS.iter().find(|(column, _)| *column == column_name).map(|(_, about)| *about));
        let about = about.filter(|_| crate::is_built_in_table(&table_name)).unwrap_or_default();
        by_table.entry(table_name).or_default().push(ColumnReference {
            name: column_name,
            kind: kind_of(&data_type),
            about,
        });
    }
    let table = |(name, columns): (String, _)| {
        let is_built_in = built_in_names().any(|built_in| built_in == name);
        let is_internal = note(&name).is_none() && FileKind::from_name(&name).is_some();
        let about = match is_internal {
            true => "The stored form of other tables. It may change",
            false if is_built_in => note(&name).unwrap_or_default(),
            false => "Your own, from the config folder",
        };
        TableReference { name, about, is_internal, columns }
    };
    let mut tables = Vec::from_iter(by_table.into_iter().map(table));
    let place = |table: &TableReference| NOTES.iter().position(|(key, _)| *key == table.name).unwrap_or(usize::MAX);
    tables.sort_by_key(|table| (table.is_internal, place(table)));
    Ok(tables)
}

pub fn to_markdown(tables: &[TableReference]) -> String {
    let mut page = String::from(
        "# Tables\n\nMade from the schemas by `rrsi schema tables`. [SQL](sql.md) has the dialect and the functions. \
         The other tables\nthat `SHOW TABLES` lists are your [lookup tables](config.md#lookup-tables), and the stored form of these, which may change.\n",
    );
    for TableReference { name, about, columns, .. } in tables.iter().filter(|table| !table.is_internal) {
        let _ = write!(page, "\n## {name}\n\n{about}.\n\n| Column | Type | Holds |\n|---|---|---|\n");
        page.extend(
            columns.iter().map(|column| format!("| `{}` | {} | {} |\n", column.name, column.kind, column.about)),
        );
    }
    page
}
