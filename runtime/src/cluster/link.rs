//! Lines of JSON between the leader and one member. Each side sends an empty line when it
//! has nothing to say, so silence means that the other is gone or frozen.

use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

const BEAT: Duration = Duration::from_secs(1);

/// Sending never waits. The connection ends once the last copy is dropped and all is sent.
pub struct Link<Out>(mpsc::Sender<Out>);

impl<Out> Clone for Link<Out> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<Out: Serialize + Send + 'static> Link<Out> {
    /// Also returns what comes in, until the connection ends or is silent for its read timeout.
    pub fn open<In: DeserializeOwned>(socket: TcpStream) -> std::io::Result<(Self, impl Iterator<Item = In> + Send)> {
        let (link, outgoing) = mpsc::channel();
        let mut writer = socket.try_clone()?;
        std::thread::spawn(move || {
            loop {
                let line = match outgoing.recv_timeout(BEAT) {
                    Ok(message) => serde_json::to_string(&message).expect("every message is JSON") + "\n",
                    Err(RecvTimeoutError::Timeout) => "\n".into(),
                    Err(RecvTimeoutError::Disconnected) => break,
                };
                if writer.write_all(line.as_bytes()).is_err() {
                    break;
                }
            }
            drop(writer.shutdown(Shutdown::Write));
        });
        let lines = BufReader::new(socket).lines().map_while(Result::ok).filter(|line| !line.is_empty());
        Ok((Self(link), lines.map_while(|line| serde_json::from_str(&line).ok())))
    }

    /// A connection that has ended shows in what comes in.
    pub fn send(&self, message: Out) {
        drop(self.0.send(message));
    }
}
