//! Connects every process of a round with every other. Each calls those before it.

use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rrsi_operators::network::Network;

use super::door::{Call, Door, PATIENCE, Purpose};
use super::messages::Round;

const POLL: Duration = Duration::from_millis(50);

/// `earlier` are the doors of the processes before this one. Fails if one of them cannot be called,
/// and gives `None` if a later one does not call.
pub fn connect(
    round: &Round,
    earlier: &[SocketAddr],
    door: &Door,
    is_called_off: impl Fn() -> bool,
) -> Result<Option<Network>> {
    let (process, pass) = (earlier.len(), door.pass.lock().clone());
    let mut sockets: Vec<Option<TcpStream>> = Vec::from_iter((0..=round.doors.len()).map(|_| None));
    for (socket, address) in sockets.iter_mut().zip(earlier) {
        let called = Call::make(*address, |_| Ok(pass.clone()));
        let stated = called.and_then(|(call, _)| call.state(Purpose::Mesh { round: round.id, process }));
        *socket = Some(stated.with_context(|| format!("cannot reach the process at {address}"))?);
    }
    let deadline = Instant::now() + 2 * PATIENCE;
    while sockets[process + 1..].iter().any(Option::is_none) {
        if is_called_off() || Instant::now() > deadline {
            return Ok(None);
        }
        if let Ok((id, caller, socket)) = door.mesh_calls.lock().recv_timeout(POLL)
            && let Some(place) = sockets.get_mut(caller).filter(|_| id == round.id && caller > process)
        {
            *place = Some(socket);
        }
    }
    // A worker may be silent for as long as storage keeps it waiting.
    sockets.iter().flatten().try_for_each(|socket| socket.set_read_timeout(None))?;
    Ok(Some(Network::new(sockets)))
}
