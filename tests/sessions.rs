//! `sessions` and `episodes` read only the steps that a query needs, and give what reading all would.

use serde_json::json;

use crate::site::{START, Site, step, with};

/// Three runs, an hour apart. Session 0 has a step in the first and in the last.
fn three_runs() -> Site {
    let site = Site::new(&[]);
    for run in 0..3 {
        let numbers = (200 * run..200 * run + 200).chain((run == 2).then_some(0));
        site.ingest(numbers.map(|number| {
            let own = json!({"step_id": run, "timestamp": START + 3600 * run, "cost_usd": 0.5, "eval_score": u8::from(number != 599)});
            with(step(number, "query", "[1]", 10), own)
        }));
    }
    site
}

#[test]
fn a_filter_or_a_limit_gives_the_rows_that_reading_everything_does() {
    let site = three_runs();
    let last_run = format!("to_timestamp({})", START + 7200);
    for table in ["sessions", "episodes"] {
        for (condition, rows) in [
            ("session_id IN ('s0', 's300', 'none')".to_owned(), 2),
            (format!("ended_at >= {last_run}"), 201),
            (format!("started_at >= {last_run} AND succeeded"), 199),
            ("NOT succeeded".to_owned(), 1),
        ] {
            // A filter cannot be moved below a limit.
            let [narrow, whole] = [table.to_owned(), format!("(SELECT * FROM {table} LIMIT 9999)")]
                .map(|from| site.sql(&format!("SELECT * FROM {from} WHERE {condition} ORDER BY session_id")));
            assert_eq!((narrow.as_array().unwrap().len(), &narrow), (rows, &whole), "{table}, {condition}");
            let first = site.sql(&format!("SELECT * FROM {table} WHERE {condition} LIMIT 3"));
            let first = first.as_array().unwrap();
            assert_eq!(first.len(), rows.min(3), "{table}, {condition}");
            assert!(first.iter().all(|row| whole.as_array().unwrap().contains(row)), "{table}, {condition}");
        }
    }
}

#[test]
fn the_records_of_other_commits_are_not_read() {
    let site = three_runs();
    std::fs::remove_file(site.files_in("data/history/records").into_keys().nth(1).unwrap()).unwrap();
    for table in ["sessions", "episodes"] {
        assert_eq!(site.one(&format!("SELECT steps FROM {table} WHERE session_id = 's0'")), 2);
        assert_eq!(
            site.one(&format!("SELECT sum(steps) FROM {table} WHERE ended_at > to_timestamp({})", START + 3601)),
            202
        );
        site.error(&["sql", &format!("SELECT sum(steps) FROM {table}")]);
    }
}
