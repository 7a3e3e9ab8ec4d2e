//! What follows the end of an epoch. It is a pure function of the facts, so each case can be tested.

use rrsi_operators::DataflowError;
use rrsi_sources::Mode;

#[derive(Clone, Copy)]
pub struct EpochEnd<'e> {
    pub mode: Mode,
    pub error: Option<&'e DataflowError>,
    /// By a new config, a new baseline, a new member, or a disk at its reserve.
    pub was_interrupted: bool,
    /// A member was lost, or did not finish its share.
    pub was_aborted: bool,
    /// What came from a pipe cannot be read again, so its writer must learn of a fault.
    pub reads_a_pipe: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Recovery {
    Finish,
    /// From the last commit, at once.
    Restart,
    /// Take no steps for a while, and then restart. Config is still served meanwhile.
    Pause,
    Fail,
}

pub fn decide(end: EpochEnd<'_>) -> Recovery {
    match (end.error, end.mode) {
        (None, Mode::ToEnd) if end.was_aborted => Recovery::Restart,
        (None, Mode::Follow) if end.was_interrupted => Recovery::Restart,
        (None, _) => Recovery::Finish,
        (Some(DataflowError::Lost), _) => Recovery::Restart,
        (Some(DataflowError::History(_)), Mode::Follow) if !end.reads_a_pipe => Recovery::Pause,
        (Some(_), _) => Recovery::Fail,
    }
}

#[cfg(test)]
mod tests {
    use super::Recovery::*;
    use super::*;

    const CLEAN: EpochEnd<'_> =
        EpochEnd { mode: Mode::Follow, error: None, was_interrupted: false, was_aborted: false, reads_a_pipe: false };

    /// Under `serve`, and under `ingest`.
    fn in_both_modes(end: EpochEnd<'_>) -> [Recovery; 2] {
        [Mode::Follow, Mode::ToEnd].map(|mode| decide(EpochEnd { mode, ..end }))
    }

    #[test]
    fn only_serve_outlasts_a_storage_fault_and_only_if_its_sources_can_be_read_again() {
        let fault = DataflowError::History("the bucket is away".into());
        assert_eq!(in_both_modes(EpochEnd { error: Some(&fault), ..CLEAN }), [Pause, Fail]);
        assert_eq!(in_both_modes(EpochEnd { error: Some(&fault), reads_a_pipe: true, ..CLEAN }), [Fail, Fail]);
        let bug = DataflowError::Worker("it panicked".into());
        assert_eq!(in_both_modes(EpochEnd { error: Some(&bug), ..CLEAN }), [Fail, Fail]);
    }

    #[test]
    fn a_lost_member_restarts_the_epoch_but_never_delays_a_stop() {
        assert_eq!(in_both_modes(CLEAN), [Finish, Finish]);
        assert_eq!(in_both_modes(EpochEnd { error: Some(&DataflowError::Lost), ..CLEAN }), [Restart, Restart]);
        assert_eq!(in_both_modes(EpochEnd { was_aborted: true, ..CLEAN }), [Finish, Restart]);
        assert_eq!(in_both_modes(EpochEnd { was_interrupted: true, ..CLEAN }), [Restart, Finish]);
    }
}
