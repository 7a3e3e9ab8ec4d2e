//! Who has joined, and what each has last said. Any loss aborts the epoch under way.

use std::collections::BTreeMap;
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use rrsi_config::ConfigVersion;
use rrsi_judge::rollout::Trials;
use rrsi_operators::network::Network;
use rrsi_sources::SourceStatus;

use super::link::Link;
use super::messages::{Command, EpochOutcome, MemberReport};

pub struct Member {
    pub link: Link<Command>,
    pub listener: SocketAddr,
    pub is_running: bool,
    pub sources: SourceStatus,
    pub known_versions: usize,
}

#[derive(Default)]
pub struct MembershipState {
    /// In the order of joining.
    pub members: BTreeMap<u64, Member>,
    joins: u64,
    pub versions: Arc<Vec<ConfigVersion>>,
    pub trials: Arc<Trials>,
    /// These are about the epoch under way.
    pub network: Arc<Network>,
    pub is_aborted: bool,
    pub endings: Vec<EpochOutcome>,
}

impl MembershipState {
    pub fn abort(&mut self) {
        self.is_aborted = true;
        self.network.cut();
        self.members.values().filter(|member| member.is_running).for_each(|member| member.link.send(Command::Abort));
    }

    fn hear(&mut self, id: u64, report: MemberReport) {
        let Some(member) = self.members.get_mut(&id) else { return };
        match report {
            MemberReport::Sources(status) => member.sources = status,
            MemberReport::Knows(count) => member.known_versions = count,
            MemberReport::Ended(ending) => {
                member.is_running = false;
                if let Some(fault) = &ending.fault {
                    tracing::error!(member = %member.listener, %fault, "the process at {}: {fault}", member.listener);
                }
                if !ending.is_complete {
                    self.abort();
                }
                if ending.fault.is_some() {
                    self.lose(id);
                }
                self.endings.push(ending);
            }
        }
    }

    pub fn lose(&mut self, id: u64) {
        if let Some(member) = self.members.remove(&id).filter(|member| member.is_running) {
            tracing::warn!(member = %member.listener, "the process at {} is gone; the others go on from the last commit", member.listener);
            self.abort();
        }
    }
}

#[derive(Default)]
pub struct Membership {
    pub state: Mutex<MembershipState>,
    pub has_changed: Condvar,
}

impl Membership {
    pub fn enlist(self: &Arc<Self>, socket: TcpStream, listener: SocketAddr) -> std::io::Result<()> {
        let (link, reports) = Link::open(socket)?;
        let mut state = self.state.lock();
        link.send(Command::Enrol(Arc::clone(&state.trials)));
        link.send(Command::Know(Arc::clone(&state.versions)));
        state.joins += 1;
        let id = state.joins;
        let membership = Arc::clone(self);
        state.members.insert(
            id,
            Member { link, listener, is_running: false, sources: SourceStatus::default(), known_versions: 0 },
        );
        tracing::info!(member = %listener, "a process at {listener} has joined");
        std::thread::spawn(move || {
            reports.for_each(|report| membership.change(|state| state.hear(id, report)));
            membership.change(|state| state.lose(id));
        });
        self.has_changed.notify_all();
        Ok(())
    }

    fn change(&self, change: impl FnOnce(&mut MembershipState)) {
        change(&mut self.state.lock());
        self.has_changed.notify_all();
    }
}
