//! What a memory is worth keeping.

use rrsi_model::time::{DAY, Time};
use rrsi_store::catalog::memories::Worth;

pub const FORGET_UNDER: f64 = 0.4;
const USED_WITH_SUCCESS: f64 = 0.3;
const JUDGED_USELESS: f64 = -0.2;
/// One that is never used is forgotten after 18 and a half days.
const HALF_LIFE_DAYS: f64 = 14.0;

pub fn initial(now: Time) -> Worth {
    of_amount(1.0, now)
}

pub fn amount_by(worth: Worth, now: Time) -> f64 {
    worth.amount * 0.5f64.powf(now.since(worth.at).div_duration_f64(DAY) / HALF_LIFE_DAYS)
}

/// A memory that is kept stays so.
pub fn after_use(worth: Worth, was_useful: bool, now: Time) -> Worth {
    let change = if was_useful { USED_WITH_SUCCESS } else { JUDGED_USELESS };
    kept_if(worth.fades_at == Time::MAX, of_amount(amount_by(worth, now) + change, now))
}

pub fn kept_if(is_kept: bool, worth: Worth) -> Worth {
    if is_kept { Worth { fades_at: Time::MAX, ..worth } } else { of_amount(worth.amount, worth.at) }
}

/// It fades when it falls under [`FORGET_UNDER`], if nothing more happens.
fn of_amount(amount: f64, at: Time) -> Worth {
    Worth { amount, at, fades_at: at + DAY.mul_f64(HALF_LIFE_DAYS * (amount / FORGET_UNDER).max(1.0).log2()) }
}
