//! The rolling periods of the live views, and the range of time that each covers.

use std::time::Duration;

use crate::named_enum;
use crate::time::{DAY, Time, TimeRange};

named_enum! {
    pub enum Period {
        Minute = "1m",
        FiveMinutes = "5m",
        QuarterHour = "15m",
        Hour = "1h",
        Day = "24h",
        Week = "7d",
    }
}

pub const HEALTH_PERIODS: [Period; 4] = [Period::Minute, Period::FiveMinutes, Period::Hour, Period::Day];
pub const DRIFT_PERIODS: [Period; 4] = [Period::QuarterHour, Period::Hour, Period::Day, Period::Week];

impl Period {
    pub const fn length(self) -> Duration {
        Duration::from_mins(match self {
            Self::Minute => 1,
            Self::FiveMinutes => 5,
            Self::QuarterHour => 15,
            Self::Hour => 60,
            Self::Day => 24 * 60,
            Self::Week => 7 * 24 * 60,
        })
    }

    /// How far the range moves at a time: a whole number of the panes that it is summed from.
    pub const fn stride(self) -> Duration {
        match self {
            Self::Minute => Duration::from_secs(10),
            Self::FiveMinutes => Duration::from_secs(30),
            Self::QuarterHour => Duration::from_mins(5),
            Self::Hour => Duration::from_mins(10),
            Self::Day => Duration::from_hours(1),
            Self::Week => DAY,
        }
    }

    /// One period long, ending after the clock by at most one stride.
    pub fn range(self, clock: Time) -> TimeRange {
        let until = clock.floor(self.stride()) + self.stride();
        TimeRange { since: until - self.length(), until }
    }
}
