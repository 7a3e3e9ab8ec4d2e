//! Which files are history, and the offsets that they cover. Both change in one transaction, so after a crash
//! reading resumes just where history ends.

mod claims;
mod commits;
mod files;
mod folding;
mod locations;
mod traces;
mod views;

use super::Catalog;

pub(crate) use self::claims::Claims;
pub use self::views::KeptView;

pub struct Manifest<'c> {
    pub(super) db: &'c Catalog,
}
