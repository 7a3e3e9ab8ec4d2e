//! Who has joined, and what each has last said. Any loss calls off the round under way.

use std::collections::BTreeMap;
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use rrsi_model::config::ConfigVersion;
use rrsi_model::rollout::Trials;
use rrsi_operators::network::Network;

use super::link::Link;
use super::messages::{Ending, Order, Report};
use crate::source::Status;

pub struct Member {
    pub link: Link<Order>,
    pub door: SocketAddr,
    pub is_running: bool,
    pub sources: Status,
    pub known_versions: usize,
}

#[derive(Default)]
pub struct State {
    /// In the order of joining.
    pub members: BTreeMap<u64, Member>,
    joins: u64,
    pub versions: Arc<Vec<ConfigVersion>>,
    pub trials: Arc<Trials>,
    /// These are about the round under way.
    pub network: Arc<Network>,
    pub is_called_off: bool,
    pub endings: Vec<Ending>,
}

impl State {
    pub fn call_off(&mut self) {
        self.is_called_off = true;
        self.network.cut();
        self.members.values().filter(|member| member.is_running).for_each(|member| member.link.send(Order::CallOff));
    }

    fn hear(&mut self, id: u64, report: Report) {
        let Some(member) = self.members.get_mut(&id) else { return };
        match report {
            Report::Sources(status) => member.sources = status,
            Report::Knows(count) => member.known_versions = count,
            Report::Ended(ending) => {
                member.is_running = false;
                ending.fault.iter().for_each(|fault| tracing::error!("the process at {}: {fault}", member.door));
                if !ending.is_complete {
                    self.call_off();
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
            tracing::warn!("the process at {} is gone; the others go on from the last commit", member.door);
            self.call_off();
        }
    }
}

#[derive(Default)]
pub struct Roster {
    pub state: Mutex<State>,
    pub has_changed: Condvar,
}

impl Roster {
    pub fn enlist(self: &Arc<Self>, socket: TcpStream, door: SocketAddr) -> std::io::Result<()> {
        let ((link, reports), mut state) = (Link::open(socket)?, self.state.lock());
        link.send(Order::Enrol(Arc::clone(&state.trials)));
        link.send(Order::Know(Arc::clone(&state.versions)));
        state.joins += 1;
        let (id, roster) = (state.joins, Arc::clone(self));
        state
            .members
            .insert(id, Member { link, door, is_running: false, sources: Status::default(), known_versions: 0 });
        tracing::info!("a process at {door} has joined");
        std::thread::spawn(move || {
            reports.for_each(|report| roster.change(|state| state.hear(id, report)));
            roster.change(|state| state.lose(id));
        });
        self.has_changed.notify_all();
        Ok(())
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.has_changed.notify_all();
    }
}
