//! What processes leave for each other: requests and their answers, alerts to deliver, leases and status.
//! None of it is history, and no decision is replayed from it.

mod inbox;
mod leases;
mod outbox;
mod status;

use super::Catalog;

pub use self::inbox::Ticket;
pub use self::outbox::Undelivered;
pub use self::status::FINDINGS_KEPT;

pub struct Mailbox<'c> {
    pub(super) db: &'c Catalog,
}
