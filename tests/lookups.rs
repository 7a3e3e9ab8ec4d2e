//! Lookup tables, and the other files of the config folder.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array, LargeStringArray, RecordBatch};
use parquet::arrow::ArrowWriter;
use serde_json::json;

use crate::server::suggestion;
use crate::site::{Site, TASKS, assert_has, healthy, with};

#[test]
fn numeric_ids_join_to_labels_from_csv_and_from_parquet() {
    let site =
        Site::new(&[("tables/slas.csv", "tenant,customer,sla_ms\n1001,1001,4000\n1002,1002,\\N\n1003,1003,20000\n")]);
    let columns: [(&str, ArrayRef); 2] = [
        ("Tenant", Arc::new(Int32Array::from(vec![1001]))),
        ("Plan Name", Arc::new(LargeStringArray::from(vec!["NULL"]))),
    ];
    let plans = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), plans.schema(), None).unwrap();
    writer.write(&plans).unwrap();
    site.write("config/tables/plans.parquet", writer.into_inner().unwrap());
    site.ingest(healthy(0..2).zip(["1001", "internal"]).map(|(step, tenant)| with(step, json!({"tenant": tenant}))));

    assert_eq!(site.one("SELECT min(sla_ms) FROM slas"), 4000);
    assert_eq!(
        site.rows("SELECT sla_ms, plan_name FROM steps JOIN slas USING (tenant) JOIN plans USING (tenant)"),
        json!([[4000, "NULL"]])
    );
    assert_eq!(site.one("SELECT count(*) FROM steps JOIN slas ON slas.customer = steps.tenant"), 1);
    site.write("config/tables/plans.parquet", "tenant\n1001\n");
    assert_has(&site.error(&["sql", "SELECT 1"]), &["tables/plans.parquet"]);
}

#[test]
fn the_journal_keeps_each_version_of_a_table_once_and_compressed() {
    let anchor = "SELECT 'reject' AS outcome, concat(count(*), ' customers') AS reason FROM customers";
    let table = |rows| {
        String::from_iter(
            ["tenant,tier\n".to_owned()].into_iter().chain((0..rows).map(|row| format!("tenant-{row},enterprise\n"))),
        )
    };
    let site = Site::new(&[("task_config.yaml", TASKS), ("anchors/counted.sql", anchor)]);
    site.write("s.json", suggestion("query", json!({"timeout_ms": 6000}), "latency").to_string());
    for (threshold, rows) in [20_000, 20_000, 20_001, 20_000].into_iter().enumerate() {
        site.write("config/regularization.yaml", format!("thresholds: {{edit: {threshold}}}"));
        site.write("config/tables/customers.csv", table(rows));
        site.json(&["propose", "s.json"]);
    }
    let sizes = "SELECT count(*), sum(length(content)) + (SELECT sum(length(json)) FROM configs) FROM lookup_tables";
    let (versions, bytes): (i64, i64) = site.catalog().query_row(sizes, [], |row| row.try_into()).unwrap();
    assert!(versions == 2 && (bytes as usize) < table(20_000).len() / 2, "{versions} versions in {bytes} bytes");
    assert_has(&site.json(&["replay", "s3"]).to_string(), &["20001 customers"]);
}

#[test]
fn a_file_that_would_be_ignored_is_reported() {
    let ignored = [
        "view/typo.sql",
        "sla.sql",
        "tables/slas.xlsx",
        "anchors/old.sql.txt",
        "views/deeper/one.sql",
        "views/gone.test.yaml",
    ];
    let quiet = ["README.md", "views/.one.sql.swp", "views/one.test.yaml", "views/NOTES.md", "suite.py"];
    let site = Site::new(&[("views/one.sql", "SELECT 1")]);
    ignored.iter().chain(&quiet).for_each(|name| _ = site.write(&format!("config/{name}"), "x"));
    let warnings = String::from_utf8(site.run(&["sql", "SELECT * FROM one"]).stderr).unwrap();
    ignored.iter().for_each(|name| assert_has(&warnings, &[&format!("config/{name} is ignored")]));
    assert_eq!(warnings.matches("is ignored").count(), ignored.len(), "{warnings}");
}
