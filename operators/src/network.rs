//! The connections between the processes of one dataflow, under timely's own cluster mode.
//!
//! Timely panics when it loses a peer. Here a loss looks to timely like a peer that has ended,
//! and is noted on the side, so the first process goes on serving while all start again.
//! Cutting one connection cuts all, which is how a fault in any process stops every other.

use std::any::Any;
use std::io::{self, BufReader, Cursor, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::allocator::zero_copy::stream::Stream;
use timely::communication::allocator::{AllocatorBuilder, ProcessBuilder};
use timely::communication::{Config, Hooks};

/// Timely's header is six big-endian words. The fifth is the length of the body, and zero ends the stream.
const HEADER_BYTES: usize = 48;
const LENGTH_AT: usize = 32;
const BUFFER_BYTES: usize = 64 << 10;

pub struct Network {
    /// By process; `None` for this one.
    sockets: Vec<Option<TcpStream>>,
    is_cut: AtomicBool,
    bytes_sent: AtomicU64,
}

/// One process alone.
impl Default for Network {
    fn default() -> Self {
        Self::new(vec![None])
    }
}

impl Network {
    pub fn new(sockets: Vec<Option<TcpStream>>) -> Self {
        Self { sockets, is_cut: false.into(), bytes_sent: 0.into() }
    }

    pub fn process(&self) -> usize {
        self.sockets.iter().take_while(|socket| socket.is_some()).count()
    }

    pub fn processes(&self) -> usize {
        self.sockets.len()
    }

    pub fn bytes_sent(&self) -> u64 {
        self.bytes_sent.load(Ordering::Relaxed)
    }

    /// Nothing that this process sends afterwards reaches another.
    pub fn cut(&self) {
        self.is_cut.store(true, Ordering::SeqCst);
        self.sockets.iter().flatten().for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
    }

    pub fn is_cut(&self) -> bool {
        self.is_cut.load(Ordering::SeqCst)
    }

    /// One for each worker, and what must outlive them.
    pub(crate) fn allocators(
        self: &Arc<Self>,
        workers: usize,
    ) -> Result<(Vec<AllocatorBuilder>, Box<dyn Any + Send>), String> {
        if self.processes() == 1 {
            return Config::Process(workers).try_build();
        }
        let connect = || {
            let hooks = Hooks::default();
            let local = ProcessBuilder::new_typed_vector(workers, hooks.refill.clone(), hooks.spill.clone());
            let wires =
                self.sockets.iter().map(|socket| socket.as_ref().map(|socket| Wire::new(socket, self)).transpose());
            initialize_networking_from_sockets(local, wires.collect::<io::Result<_>>()?, self.process(), workers, hooks)
        };
        let (builders, threads) = connect().map_err(|error| error.to_string())?;
        Ok((builders.into_iter().map(AllocatorBuilder::Tcp).collect(), Box::new(threads)))
    }
}

/// Never fails, and gives timely only whole messages.
struct Wire {
    socket: BufReader<TcpStream>,
    network: Arc<Network>,
    message: Cursor<Vec<u8>>,
}

impl Wire {
    fn new(socket: &TcpStream, network: &Arc<Network>) -> io::Result<Self> {
        let socket = BufReader::with_capacity(BUFFER_BYTES, socket.try_clone()?);
        Ok(Self { socket, network: Arc::clone(network), message: Cursor::default() })
    }

    fn receive(&mut self) -> io::Result<()> {
        let message = self.message.get_mut();
        message.resize(HEADER_BYTES, 0);
        self.socket.read_exact(message)?;
        let length = u64::from_be_bytes(std::array::from_fn(|byte| message[LENGTH_AT + byte]));
        match (&mut self.socket).take(length).read_to_end(message)? as u64 {
            read if read == length => Ok(()),
            _ => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }
}

impl Read for Wire {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.message.get_ref().len();
        let has_ended = length == HEADER_BYTES;
        if self.message.position() == length as u64 && !has_ended {
            self.message.set_position(0);
            if self.receive().is_err() {
                self.network.cut();
                self.message = Cursor::new(vec![0; HEADER_BYTES]);
            }
        }
        self.message.read(buffer)
    }
}

impl Write for Wire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.socket.get_mut().write_all(bytes) {
            Ok(()) => drop(self.network.bytes_sent.fetch_add(bytes.len() as u64, Ordering::Relaxed)),
            Err(_) => self.network.cut(),
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stream for Wire {
    fn try_clone(&self) -> io::Result<Self> {
        Self::new(self.socket.get_ref(), &self.network)
    }

    fn set_nonblocking(&self, nonblocking: bool) -> io::Result<()> {
        self.socket.get_ref().set_nonblocking(nonblocking)
    }

    /// It may already have been cut.
    fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.socket.get_ref().shutdown(how).or(Ok(()))
    }
}
