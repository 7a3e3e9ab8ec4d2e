//! Where the processes of a cluster connect, and prove to each other that they can read the
//! key in shared storage. That keeps out strangers, and a process whose files nobody would find.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use parking_lot::Mutex;
use ring::hmac;
use rrsi_store::location::{Location, NAME_BYTES};
use socket2::{SockRef, TcpKeepalive};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub const TIMEOUT: Duration = Duration::from_secs(10);
const MAGIC: [u8; 8] = *b"rrsijoin";
/// More callers than this at once are turned away, and try again.
const MAX_UNPROVEN: usize = 256;

type Nonce = [u8; 16];
type Proof = [u8; 32];

#[derive(Clone)]
pub struct Credentials {
    pub location: Location,
    key: hmac::Key,
    build: Build,
}

/// Messages and the owner of each key differ between builds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Build([u8; 8]);

impl Build {
    /// Taken at the start: after an upgrade in place, a running process no longer has a file.
    pub fn current() -> Result<Self> {
        let program_bytes = std::env::current_exe()?.metadata()?.len();
        Ok(Self(xxh3_64_with_seed(env!("CARGO_PKG_VERSION").as_bytes(), program_bytes).to_le_bytes()))
    }
}

impl Credentials {
    pub fn read(location: Location, build: Build) -> Result<Self> {
        Ok(Self { key: hmac::Key::new(hmac::HMAC_SHA256, &location.expect_key()?), location, build })
    }

    fn prove(&self, side: &[u8], nonces: &[Nonce; 2]) -> hmac::Tag {
        hmac::sign(&self.key, &[side, nonces.as_flattened()].concat())
    }

    fn check(&self, side: &[u8], nonces: &[Nonce; 2], proof: &Proof) -> Result<()> {
        let signed = [side, nonces.as_flattened()].concat();
        hmac::verify(&self.key, &signed, proof).map_err(|_| anyhow!("it does not have the cluster's key"))
    }
}

#[derive(Clone, Copy)]
pub enum Purpose {
    /// With the port of the caller's own listener.
    Join(u16),
    Mesh {
        epoch: NonZeroU64,
        process: usize,
    },
}

/// A connection for the dataflow, with its epoch and its caller.
pub type MeshCall = (NonZeroU64, usize, TcpStream);

pub struct Listener {
    pub address: SocketAddr,
    pub credentials: Arc<Mutex<Credentials>>,
    pub mesh_calls: Mutex<mpsc::Receiver<MeshCall>>,
}

impl Listener {
    /// `on_join` gets each new member's connection, and the address of its listener.
    pub fn open(
        address: SocketAddr,
        credentials: Credentials,
        on_join: impl Fn(TcpStream, SocketAddr) + Send + Sync + 'static,
    ) -> Result<Self> {
        let listener = TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
        let address = listener.local_addr()?;
        let credentials = Arc::new(Mutex::new(credentials));
        let (calls, mesh_calls) = mpsc::channel();
        let current = Arc::clone(&credentials);
        let admit = move |mut socket: TcpStream| {
            let credentials = current.lock().clone();
            match answer(&mut socket, &credentials)? {
                Purpose::Join(port) => socket.peer_addr().map(|caller| on_join(socket, (caller.ip(), port).into()))?,
                Purpose::Mesh { epoch, process } => calls.send((epoch, process, socket))?,
            }
            anyhow::Ok(())
        };
        std::thread::spawn(move || accept(&listener, admit));
        Ok(Self { address, credentials, mesh_calls: Mutex::new(mesh_calls) })
    }
}

fn accept(listener: &TcpListener, admit: impl Fn(TcpStream) -> Result<()> + Sync) {
    let unproven = &AtomicUsize::new(0);
    let admit = &admit;
    std::thread::scope(|scope| {
        for socket in listener.incoming() {
            match socket {
                Ok(socket) if unproven.load(Ordering::Relaxed) < MAX_UNPROVEN => {
                    unproven.fetch_add(1, Ordering::Relaxed);
                    // A real member says for itself why it was refused, and a stranger must not fill the log.
                    scope.spawn(move || drop((admit(socket), unproven.fetch_sub(1, Ordering::Relaxed))));
                }
                _ => std::thread::sleep(Duration::from_millis(10)),
            }
        }
    });
}

fn receive<const N: usize>(socket: &mut TcpStream) -> std::io::Result<[u8; N]> {
    let mut bytes = [0; N];
    socket.read_exact(&mut bytes).map(|()| bytes)
}

/// A host that vanishes closes nothing, so the kernel is asked to notice.
fn prepare(socket: &TcpStream) -> std::io::Result<()> {
    socket.set_nodelay(true)?;
    SockRef::from(socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(TIMEOUT / 2).with_interval(TIMEOUT / 5))?;
    #[cfg(target_os = "linux")]
    SockRef::from(socket).set_tcp_user_timeout(Some(2 * TIMEOUT))?;
    socket.set_read_timeout(Some(TIMEOUT))
}

fn answer(socket: &mut TcpStream, credentials: &Credentials) -> Result<Purpose> {
    prepare(socket)?;
    let ours: Nonce = rand::random();
    socket.write_all(&[&MAGIC, &credentials.build.0, credentials.location.name.as_bytes(), &ours].concat())?;
    let nonces = [ours, receive(socket)?];
    credentials.check(b"caller", &nonces, &receive(socket)?)?;
    socket.write_all(credentials.prove(b"door", &nonces).as_ref())?;
    let epoch = u64::from_le_bytes(receive(socket)?);
    let number = u16::from_le_bytes(receive(socket)?);
    Ok(NonZeroU64::new(epoch).map_or(Purpose::Join(number), |epoch| Purpose::Mesh { epoch, process: number.into() }))
}

/// A connection whose two ends have proven themselves.
pub struct Connection(pub TcpStream);

impl Connection {
    /// `credentials_for` gets the name that the cluster's files have in shared storage.
    pub fn make(
        address: SocketAddr,
        credentials_for: impl FnOnce(&str) -> Result<Credentials>,
    ) -> Result<(Self, Credentials)> {
        let mut socket = TcpStream::connect_timeout(&address, TIMEOUT)?;
        prepare(&socket)?;
        ensure!(receive(&mut socket)? == MAGIC, "that is not the --cluster address of an rrsi");
        let (build, name): ([u8; 8], [u8; NAME_BYTES]) = (receive(&mut socket)?, receive(&mut socket)?);
        let nonces = [receive(&mut socket)?, rand::random()];
        let credentials = credentials_for(&String::from_utf8_lossy(&name))?;
        ensure!(Build(build) == credentials.build, "it runs another build of rrsi; every process needs the same");
        socket.write_all(&[&nonces[1], credentials.prove(b"caller", &nonces).as_ref()].concat())?;
        credentials.check(
            b"door",
            &nonces,
            &receive(&mut socket).context("it did not accept the key in storage.shared")?,
        )?;
        Ok((Self(socket), credentials))
    }

    pub fn state(mut self, purpose: Purpose) -> Result<TcpStream> {
        let (epoch, number) = match purpose {
            Purpose::Join(port) => (0, port),
            Purpose::Mesh { epoch, process } => (epoch.get(), process.try_into()?),
        };
        self.0.write_all(&[&epoch.to_le_bytes()[..], &number.to_le_bytes()].concat())?;
        Ok(self.0)
    }
}
