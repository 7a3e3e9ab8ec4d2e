//! The other side of the inbox: asks the regulator of a running `serve`, and waits until a change is served.

use std::time::{Duration, Instant};

use rrsi_decisions::decision::Decision;
use rrsi_store::catalog::Catalog;

use super::requests::{Reply, Request};
use crate::ControlError::{self, Refused};
use crate::Result;

const POLL: Duration = Duration::from_millis(10);
const DECISION_TIMEOUT: Duration = Duration::from_mins(5);
const SERVED_TIMEOUT: Duration = Duration::from_secs(10);
const STILL_WAITS: &str = "the request stays in the inbox, and its decision will be in `suggestions`";

pub fn ask_control(catalog: &Catalog, request: &Request, is_serving: impl Fn() -> bool) -> Result<Decision> {
    let ticket = catalog.mailbox().ask(request)?;
    let deadline = Instant::now() + DECISION_TIMEOUT;
    loop {
        match catalog.mailbox().collect::<Reply>(ticket)? {
            Some(reply) => return reply.map_err(Refused),
            None if !is_serving() => {
                return Err(Refused(format!("rrsi serve stopped before it decided; {STILL_WAITS} once it runs again")));
            }
            None if Instant::now() > deadline => {
                return Err(Refused(format!("there is no decision yet; {STILL_WAITS}")));
            }
            None => std::thread::sleep(POLL),
        }
    }
}

/// Returns once `serve`, if it runs, has confirmed that it serves all that the journal has now. So a session that
/// starts after a promotion or a rollback has returned gets the new config.
pub fn await_served(catalog: &Catalog) -> Result<()> {
    let entry = catalog.snapshot()?.journal;
    let deadline = Instant::now() + SERVED_TIMEOUT;
    while catalog.folder().is_served()? && catalog.mailbox().served_entry()? < entry {
        if Instant::now() > deadline {
            return Err(ControlError::Unconfirmed(SERVED_TIMEOUT.as_secs()));
        }
        std::thread::sleep(POLL);
    }
    Ok(())
}
