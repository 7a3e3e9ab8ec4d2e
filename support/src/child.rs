//! A child process that answers requests, for work that may crash, hang or use too much memory.
//!
//! Each message is one line of JSON: first the setup, then one request and its reply at a time. Whatever happens to
//! the child, only the request under way fails. The next request starts a new child.

use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::parent_id;
use std::process::{Child, Command, ExitStatus, Stdio, exit};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

const EXIT_OUT_OF_MEMORY: i32 = 70;
const EXIT_OUT_OF_TIME: i32 = 71;
const WATCH_EVERY: Duration = Duration::from_millis(10);
/// A child that is silent this long past its time limit is frozen, and so is its own watchdog.
const FROZEN_AFTER: Duration = Duration::from_secs(10);

/// Why a request got no reply.
#[derive(Debug)]
pub enum Failure {
    OutOfMemory,
    OutOfTime,
    Exited(ExitStatus),
    Io(io::Error),
}

/// The parent's side. The child starts at the first request.
pub struct ChildRunner {
    command: Command,
    time_limit: Duration,
    process: Option<Process>,
}

struct Process {
    child: Child,
    /// The child's standard input and output. Unlike a pipe, a socket can time out.
    socket: BufReader<UnixStream>,
}

impl ChildRunner {
    /// `command` must call [`serve`].
    pub fn new(command: Command, time_limit: Duration) -> Self {
        Self { command, time_limit, process: None }
    }

    /// `setup` is called if a new child is needed.
    pub fn request<Setup: Serialize, Reply: DeserializeOwned>(
        &mut self,
        setup: impl FnOnce() -> io::Result<Setup>,
        request: &impl Serialize,
    ) -> Result<Reply, Failure> {
        // A child that was killed while idle must not fail this request.
        self.process.take_if(|process| !matches!(process.child.try_wait(), Ok(None)));
        let mut process = self.process.take().map_or_else(|| self.start(&setup()?), Ok).map_err(Failure::Io)?;
        let mut reply = String::new();
        match write_line(process.socket.get_ref(), request).and_then(|()| process.socket.read_line(&mut reply)) {
            Ok(_) if reply.ends_with('\n') => {
                self.process = Some(process);
                serde_json::from_str(&reply).map_err(|error| Failure::Io(error.into()))
            }
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
                Err(Failure::OutOfTime)
            }
            _ => Err(match process.child.wait().map_err(Failure::Io)? {
                status if status.code() == Some(EXIT_OUT_OF_MEMORY) => Failure::OutOfMemory,
                status if status.code() == Some(EXIT_OUT_OF_TIME) => Failure::OutOfTime,
                status => Failure::Exited(status),
            }),
        }
    }

    fn start(&mut self, setup: &impl Serialize) -> io::Result<Process> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(self.time_limit + FROZEN_AFTER))?;
        ours.set_write_timeout(Some(self.time_limit + FROZEN_AFTER))?;
        let spawned = self.command.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs)).spawn();
        // While the command holds the child's end, the socket would stay open after the child has died.
        self.command.stdin(Stdio::null()).stdout(Stdio::null());
        let process = Process { child: spawned?, socket: BufReader::new(ours) };
        write_line(process.socket.get_ref(), setup)?;
        Ok(process)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if the child has already been waited for.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn write_line(output: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut output = BufWriter::new(output);
    serde_json::to_writer(&mut output, message)?;
    writeln!(output)?;
    output.flush()
}

/// The child's side. `start` takes the setup, and returns what answers each request. It ends when the input does.
pub fn serve<Setup: DeserializeOwned, Request: DeserializeOwned, Reply: Serialize, Answer>(
    start: impl FnOnce(Setup) -> io::Result<Answer>,
) -> io::Result<()>
where
    Answer: FnMut(serde_json::Result<Request>) -> Reply,
{
    let mut lines = io::stdin().lines();
    let mut answer = start(serde_json::from_str(&lines.next().ok_or(ErrorKind::UnexpectedEof)??)?)?;
    lines.try_for_each(|line| write_line(io::stdout().lock(), &answer(serde_json::from_str(&line?))))
}

/// Ends the child if its work passes a limit or its parent dies, since that work cannot be interrupted.
pub struct Watchdog(mpsc::Sender<Option<Instant>>, Duration);

impl Watchdog {
    /// Memory is that of the whole process, since a library's own accounting misses some allocations.
    pub fn start(time_limit: Duration, max_bytes: usize) -> Self {
        let (sender, deadlines) = mpsc::channel::<Option<Instant>>();
        let parent = parent_id();
        std::thread::spawn(move || {
            while let Ok(Some(deadline)) = deadlines.recv() {
                while deadlines.recv_timeout(WATCH_EVERY) == Err(RecvTimeoutError::Timeout) {
                    if memory_stats::memory_stats().is_some_and(|usage| usage.physical_mem > max_bytes) {
                        exit(EXIT_OUT_OF_MEMORY);
                    }
                    if Instant::now() > deadline || parent_id() != parent {
                        exit(EXIT_OUT_OF_TIME);
                    }
                }
            }
        });
        Self(sender, time_limit)
    }

    pub fn watch<T>(&self, work: impl FnOnce() -> T) -> T {
        // Sending cannot fail: the thread lives as long as the sender.
        let _ = self.0.send(Some(Instant::now() + self.1));
        let outcome = work();
        let _ = self.0.send(None);
        outcome
    }
}
