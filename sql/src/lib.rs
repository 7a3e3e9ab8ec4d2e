//! SQL over the store, on DataFusion.
//!
//! DataFusion can abort its process on legal input, so it runs only in a child: [`Runner`]
//! starts one, and the child's `main` calls [`serve_queries`].

mod answer;
mod check;
mod child;
pub mod cost;
mod engine;
mod export;
mod fault;
mod functions;
mod json_operators;
pub mod live;
mod lookup;
pub mod planning;
pub mod reference;
mod runner;
mod session;
pub mod spend;
pub mod spreadsheet;
mod statement;
mod tables;
mod views;

pub use check::Checked;
pub use child::serve_queries;
pub use export::FileType;
pub use lookup::check_lookup;
pub use runner::Runner;
pub use statement::split_statements;
pub use tables::is_built_in_table;

/// By path in the config folder.
pub const BUILT_IN_ANCHORS: [(&str, &str); 6] = [
    ("anchors/schema.sql", include_str!("../anchors/schema.sql")),
    ("anchors/safety.sql", include_str!("../anchors/safety.sql")),
    ("anchors/simplicity.sql", include_str!("../anchors/simplicity.sql")),
    ("anchors/utility.sql", include_str!("../anchors/utility.sql")),
    ("anchors/budget.sql", include_str!("../anchors/budget.sql")),
    ("anchors/review.sql", include_str!("../anchors/review.sql")),
];

/// The test cases of each, by its name.
pub const BUILT_IN_CASES: [(&str, &str); 6] = [
    ("schema", include_str!("../anchors/schema.test.yaml")),
    ("safety", include_str!("../anchors/safety.test.yaml")),
    ("simplicity", include_str!("../anchors/simplicity.test.yaml")),
    ("utility", include_str!("../anchors/utility.test.yaml")),
    ("budget", include_str!("../anchors/budget.test.yaml")),
    ("review", include_str!("../anchors/review.test.yaml")),
];

pub fn is_built_in_anchor(sql: &str) -> bool {
    BUILT_IN_ANCHORS.iter().any(|(_, built_in)| *built_in == sql)
}
