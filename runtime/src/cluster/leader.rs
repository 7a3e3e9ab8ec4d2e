//! The leader's side of a cluster: the beginning and end of each epoch.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rrsi_config::{Config, ConfigVersion};
use rrsi_judge::rollout::Trials;
use rrsi_model::intake::Offsets;
use rrsi_operators::{Clock, Dataflow};
use rrsi_sources::{Source, SourceStatus};
use rrsi_store::Writer;
use rrsi_store::history::FileHistory;

use super::listener::{Build, Credentials, Listener, TIMEOUT};
use super::membership::{Member, Membership, MembershipState};
use super::mesh;
use super::messages::{Command, Epoch, EpochOutcome};
use crate::own_views::ViewPlan;

/// Config for agents waits no longer for a member to learn a new version. A rollback must not hang on one.
const VERSION_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Leader {
    listener: Listener,
    membership: Arc<Membership>,
    writer: Arc<Writer>,
    accepts_gaps: bool,
}

impl Leader {
    pub fn open(
        address: SocketAddr,
        config: &Config,
        accepts_gaps: bool,
        writer: &Arc<Writer>,
        sources: &[Source],
        on_join: impl Fn() + Send + Sync + 'static,
    ) -> Result<Self> {
        let needs =
            "--cluster needs storage.shared in harness_config.yaml: a bucket or folder that every process reaches";
        let credentials = Credentials::read(writer.shared().context(needs)?.clone(), Build::current()?)?;
        for source in sources {
            ensure!(
                !source.is_pipe(),
                "--cluster cannot read {source}: a pipe cannot be read again when a process is lost"
            );
        }
        if let moved @ 1.. = writer.gather_files(&config.harness.storage)? {
            tracing::info!(files = moved, "{moved} history files were copied to {}", credentials.location.place);
        }
        let membership = Arc::<Membership>::default();
        let enlisting = Arc::clone(&membership);
        let listener = Listener::open(address, credentials, move |socket, listener| {
            enlisting.enlist(socket, listener).into_iter().for_each(|()| on_join())
        })?;
        Ok(Self { listener, membership, writer: Arc::clone(writer), accepts_gaps })
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    /// This one included.
    pub fn await_processes(&self, count: usize) {
        self.membership
            .has_changed
            .wait_while(&mut self.membership.state.lock(), |state| state.members.len() + 1 < count);
    }

    /// Those of the epoch under way, this one included.
    pub fn processes(&self) -> usize {
        self.membership.state.lock().network.processes()
    }

    pub fn sources(&self) -> SourceStatus {
        self.membership.state.lock().members.values().map(|member| member.sources.clone()).sum()
    }

    /// Commands keep their order, so members know these by the time that they know the versions shared next.
    pub fn share_trials(&self, trials: &Arc<Trials>) {
        let mut state = self.membership.state.lock();
        state.trials = Arc::clone(trials);
        state.members.values().for_each(|member| member.link.send(Command::Enrol(Arc::clone(trials))));
    }

    /// Returns once every member would classify a step of any of these versions rightly.
    pub fn share_versions(&self, versions: &[ConfigVersion]) {
        let mut state = self.membership.state.lock();
        state.versions = Arc::new(versions.to_vec());
        state.members.values().for_each(|member| member.link.send(Command::Know(Arc::clone(&state.versions))));
        let is_unknown =
            |state: &mut MembershipState| state.members.values().any(|member| member.known_versions < versions.len());
        self.membership.has_changed.wait_while_for(&mut state, is_unknown, VERSION_TIMEOUT);
    }

    /// Has all who are there run their part of this dataflow, and connects it with them.
    pub fn begin(
        &self,
        dataflow: &mut Dataflow<FileHistory>,
        views: &ViewPlan,
        sources: &[Source],
        offsets: &Offsets,
    ) -> Result<()> {
        loop {
            let epoch = self.announce(dataflow, views, sources, offsets)?;
            let network = mesh::connect(&epoch, &[], &self.listener, || self.membership.state.lock().is_aborted)?;
            let mut state = self.membership.state.lock();
            if let Some(network) = network.filter(|_| !state.is_aborted) {
                dataflow.network = Arc::new(network);
                state.network = Arc::clone(&dataflow.network);
                return Ok(());
            }
            state.abort();
            drop(state);
            self.end();
        }
    }

    fn announce(
        &self,
        dataflow: &Dataflow<FileHistory>,
        views: &ViewPlan,
        sources: &[Source],
        offsets: &Offsets,
    ) -> Result<Arc<Epoch>> {
        let (links, listeners): (Vec<_>, Vec<_>) = {
            let mut state = self.membership.state.lock();
            state.is_aborted = Default::default();
            state.endings = Default::default();
            let enrol = |member: &mut Member| {
                member.is_running = true;
                member.sources.is_behind = dataflow.clock == Clock::Wall;
                (member.link.clone(), member.listener)
            };
            state.members.values_mut().map(enrol).unzip()
        };
        let topics = sources.iter().enumerate().filter(|(_, source)| matches!(source, Source::Kafka(_)));
        let epoch = Arc::new(Epoch {
            id: rand::random(),
            listeners,
            workers: dataflow.workers,
            config: Arc::clone(&dataflow.config),
            resets: dataflow.resets.0.clone().into_iter().collect(),
            views: views.clone(),
            clock: dataflow.clock,
            recovery: dataflow.access.recovery.clone(),
            topics: topics.map(|(origin, topic)| (origin, topic.to_string())).collect(),
            offsets: offsets.clone(),
            accepts_gaps: self.accepts_gaps,
        });
        let begin = |listing| {
            let listing = Arc::new(listing);
            for (process, link) in (1..).zip(&links) {
                link.send(Command::Begin { process, epoch: Arc::clone(&epoch), listing: Arc::clone(&listing) });
            }
        };
        let membership = Arc::clone(&self.membership);
        self.writer.replicate(links.len() + 1, begin, move |change| {
            let state = membership.state.lock();
            let running = state.members.values().filter(|member| member.is_running);
            running.for_each(|member| member.link.send(Command::Apply(change.clone())));
        })?;
        Ok(epoch)
    }

    /// Waits for every member to end its part. `None` if the epoch was aborted.
    pub fn end(&self) -> Option<Vec<EpochOutcome>> {
        let mut state = self.membership.state.lock();
        let is_running = |state: &mut MembershipState| state.members.values().any(|member| member.is_running);
        self.membership.has_changed.wait_while_for(&mut state, is_running, 3 * TIMEOUT);
        let stuck = Vec::from_iter(state.members.iter().filter(|(_, member)| member.is_running).map(|(id, _)| *id));
        stuck.into_iter().for_each(|id| state.lose(id));
        Some(std::mem::take(&mut state.endings)).filter(|_| !state.is_aborted)
    }

    /// Returns once the members have hung up, so none misses it.
    pub fn dismiss(&self) {
        let mut state = self.membership.state.lock();
        state.members.values().for_each(|member| member.link.send(Command::Leave));
        self.membership.has_changed.wait_while_for(&mut state, |state| !state.members.is_empty(), TIMEOUT);
    }
}
