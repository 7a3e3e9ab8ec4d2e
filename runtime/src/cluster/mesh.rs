//! Connects every process of an epoch with every other. Each calls those before it.

use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rrsi_operators::network::Network;

use super::listener::{Connection, Listener, Purpose, TIMEOUT};
use super::messages::Epoch;

const POLL: Duration = Duration::from_millis(50);

/// `earlier` are the listeners of the processes before this one. Fails if one of them cannot be called,
/// and gives `None` if a later one does not call.
pub fn connect(
    epoch: &Epoch,
    earlier: &[SocketAddr],
    listener: &Listener,
    is_aborted: impl Fn() -> bool,
) -> Result<Option<Network>> {
    let process = earlier.len();
    let credentials = listener.credentials.lock().clone();
    let mut sockets: Vec<Option<TcpStream>> = Vec::from_iter((0..=epoch.listeners.len()).map(|_| None));
    for (socket, address) in sockets.iter_mut().zip(earlier) {
        let called = Connection::make(*address, |_| Ok(credentials.clone()));
        let stated = called.and_then(|(call, _)| call.state(Purpose::Mesh { epoch: epoch.id, process }));
        *socket = Some(stated.with_context(|| format!("cannot reach the process at {address}"))?);
    }
    let deadline = Instant::now() + 2 * TIMEOUT;
    while sockets[process + 1..].iter().any(Option::is_none) {
        if is_aborted() || Instant::now() > deadline {
            return Ok(None);
        }
        if let Ok((id, caller, socket)) = listener.mesh_calls.lock().recv_timeout(POLL)
            && let Some(place) = sockets.get_mut(caller).filter(|_| id == epoch.id && caller > process)
        {
            *place = Some(socket);
        }
    }
    // A worker may be silent for as long as storage keeps it waiting.
    sockets.iter().flatten().try_for_each(|socket| socket.set_read_timeout(None))?;
    Ok(Some(Network::new(sockets)))
}
