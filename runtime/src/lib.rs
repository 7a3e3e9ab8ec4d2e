//! Runs the dataflow. The [`Driver`] starts it, feeds it from the sources, and starts it again from the last commit
//! whenever it must. With a [`cluster`], the driver's process is the leader, and members share each epoch.

pub mod cluster;
mod driver;
mod epoch;
pub mod own_views;
mod recovery;

pub use self::driver::{Driver, DriverOptions, INTAKE, RunOutcome};
