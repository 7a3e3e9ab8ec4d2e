//! The first process's side of a cluster: the beginning and end of each round.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rrsi_model::config::ConfigVersion;
use rrsi_model::intake::Mark;
use rrsi_model::rollout::Trials;
use rrsi_operators::Clock;
use rrsi_operators::dataflow::Dataflow;
use rrsi_store::Writer;
use rrsi_store::history::FileHistory;

use super::door::{Build, Door, PATIENCE, Pass};
use super::mesh;
use super::messages::{Ending, Order, Round};
use super::roster::{Member, Roster, State};
use crate::site::Site;
use crate::source::{Source, Status};

/// Config for agents waits no longer for a member to learn a new version. A rollback must not hang on one.
const VERSION_PATIENCE: Duration = Duration::from_secs(1);

pub struct First {
    door: Door,
    roster: Arc<Roster>,
    writer: Arc<Writer>,
    accepts_gaps: bool,
}

impl First {
    pub fn open(
        address: SocketAddr,
        site: &Site,
        writer: &Arc<Writer>,
        sources: &[Source],
        on_join: impl Fn() + Send + Sync + 'static,
    ) -> Result<Self> {
        let needs =
            "--cluster needs storage.shared in harness_config.yaml: a bucket or folder that every process reaches";
        let pass = Pass::read(writer.shared().context(needs)?.clone(), Build::current()?)?;
        for source in sources {
            ensure!(
                !source.is_pipe(),
                "--cluster cannot read {source}: a pipe cannot be read again when a process is lost"
            );
        }
        if let moved @ 1.. = writer.gather_files(&site.config.harness.storage)? {
            tracing::info!("{moved} history files were copied to {}", pass.location.place);
        }
        let roster = Arc::<Roster>::default();
        let enlisting = Arc::clone(&roster);
        let door = Door::open(address, pass, move |socket, door| {
            enlisting.enlist(socket, door).into_iter().for_each(|()| on_join())
        })?;
        Ok(Self { door, roster, writer: Arc::clone(writer), accepts_gaps: site.accepts_gaps })
    }

    pub fn address(&self) -> SocketAddr {
        self.door.address
    }

    /// This one included.
    pub fn await_processes(&self, count: usize) {
        self.roster.has_changed.wait_while(&mut self.roster.state.lock(), |state| state.members.len() + 1 < count);
    }

    /// Those of the round under way, this one included.
    pub fn processes(&self) -> usize {
        self.roster.state.lock().network.processes()
    }

    pub fn sources(&self) -> Status {
        self.roster.state.lock().members.values().map(|member| member.sources.clone()).sum()
    }

    /// Orders keep their order, so members know these by the time that they know the versions shared next.
    pub fn share_trials(&self, trials: &Arc<Trials>) {
        let mut state = self.roster.state.lock();
        state.trials = Arc::clone(trials);
        state.members.values().for_each(|member| member.link.send(Order::Enrol(Arc::clone(trials))));
    }

    /// Returns once every member would classify a step of any of these versions rightly.
    pub fn share_versions(&self, versions: &[ConfigVersion]) {
        let mut state = self.roster.state.lock();
        state.versions = Arc::new(versions.to_vec());
        state.members.values().for_each(|member| member.link.send(Order::Know(Arc::clone(&state.versions))));
        let is_unknown =
            |state: &mut State| state.members.values().any(|member| member.known_versions < versions.len());
        self.roster.has_changed.wait_while_for(&mut state, is_unknown, VERSION_PATIENCE);
    }

    /// Has all who are there run their part of this dataflow, and connects it with them.
    pub fn begin(
        &self,
        dataflow: &mut Dataflow<FileHistory>,
        sources: &[Source],
        positions: &BTreeMap<String, Mark>,
    ) -> Result<()> {
        loop {
            let round = self.announce(dataflow, sources, positions)?;
            let network = mesh::connect(&round, &[], &self.door, || self.roster.state.lock().is_called_off)?;
            let mut state = self.roster.state.lock();
            if let Some(network) = network.filter(|_| !state.is_called_off) {
                dataflow.network = Arc::new(network);
                state.network = Arc::clone(&dataflow.network);
                return Ok(());
            }
            state.call_off();
            drop(state);
            self.end();
        }
    }

    fn announce(
        &self,
        dataflow: &Dataflow<FileHistory>,
        sources: &[Source],
        positions: &BTreeMap<String, Mark>,
    ) -> Result<Arc<Round>> {
        let (links, doors): (Vec<_>, Vec<_>) = {
            let mut state = self.roster.state.lock();
            (state.is_called_off, state.endings) = Default::default();
            let enrol = |member: &mut Member| {
                (member.is_running, member.sources.is_behind) = (true, dataflow.clock == Clock::Wall);
                (member.link.clone(), member.door)
            };
            state.members.values_mut().map(enrol).unzip()
        };
        let topics = sources.iter().enumerate().filter(|(_, source)| matches!(source, Source::Kafka(_)));
        let round = Arc::new(Round {
            id: rand::random(),
            doors,
            workers: dataflow.workers,
            config: Arc::clone(&dataflow.config),
            resets: dataflow.resets.0.clone().into_iter().collect(),
            clock: dataflow.clock,
            opening: dataflow.access.opening.clone(),
            topics: topics.map(|(origin, topic)| (origin, topic.to_string())).collect(),
            positions: positions.clone(),
            accepts_gaps: self.accepts_gaps,
        });
        let begin = |listing| {
            let listing = Arc::new(listing);
            for (process, link) in (1..).zip(&links) {
                link.send(Order::Begin { process, round: Arc::clone(&round), listing: Arc::clone(&listing) });
            }
        };
        let roster = Arc::clone(&self.roster);
        self.writer.replicate(links.len() + 1, begin, move |change| {
            let state = roster.state.lock();
            let running = state.members.values().filter(|member| member.is_running);
            running.for_each(|member| member.link.send(Order::Apply(change.clone())));
        })?;
        Ok(round)
    }

    /// Waits for every member to end its part. `None` if the round was called off.
    pub fn end(&self) -> Option<Vec<Ending>> {
        let mut state = self.roster.state.lock();
        let is_running = |state: &mut State| state.members.values().any(|member| member.is_running);
        self.roster.has_changed.wait_while_for(&mut state, is_running, 3 * PATIENCE);
        let stuck = Vec::from_iter(state.members.iter().filter(|(_, member)| member.is_running).map(|(id, _)| *id));
        stuck.into_iter().for_each(|id| state.lose(id));
        Some(std::mem::take(&mut state.endings)).filter(|_| !state.is_called_off)
    }

    /// Returns once the members have hung up, so none misses it.
    pub fn dismiss(&self) {
        let mut state = self.roster.state.lock();
        state.members.values().for_each(|member| member.link.send(Order::Leave));
        self.roster.has_changed.wait_while_for(&mut state, |state| !state.members.is_empty(), PATIENCE);
    }
}
