//! What the journal records. A [`suggestion`] goes before the anchors, each a [`query`], and their verdicts make a
//! [`decision`]. The JSON of these types is stored for ever, so a new field needs a default.

pub mod alert;
pub mod decision;
pub mod query;
pub mod suggestion;
pub mod tuning;
