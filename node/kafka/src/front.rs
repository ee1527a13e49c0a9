//! What the connections of one shard share.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use firn_engine::Engine;
use firn_groups::Groups;
use firn_io::{Accepted, Mailbox, Signal, sleep, spawn, timeout};
use firn_settings::Shown;
use futures_lite::future::or;
use rustc_hash::FxHashMap;

use crate::close::{Close, CloseLog};
use crate::connection;
use crate::memory::{self, Memory};
use crate::metrics::Metrics;
use crate::peer::Peer;
use crate::server::Options;
use crate::sessions::Sessions;
use crate::settings::KafkaSettings;

pub(crate) struct Front {
    pub engine: Rc<Engine>,
    pub settings: KafkaSettings,
    pub groups: Groups,
    pub described: Arc<[Shown]>,
    /// Those of all shards, this one among them.
    pub fronts: Vec<Mailbox<Front>>,
    pub sessions: Sessions,
    pub memory: Memory,
    pub metrics: Metrics,
    /// Small requests are read through this. It is never held across a wait.
    pub scratch: RefCell<BytesMut>,
    peers: RefCell<FxHashMap<u64, Weak<Peer>>>,
    next_peer: Cell<u64>,
    peer_left: Signal,
    log: CloseLog,
    stopping: Signal,
    is_stopping: Cell<bool>,
}

impl Front {
    pub fn start(engine: Rc<Engine>, options: Options, fronts: Vec<Mailbox<Front>>, metrics: Metrics) -> Rc<Self> {
        let Options { settings, groups, described, .. } = options;
        let memory = Memory::new(engine.budget());
        let sessions = Sessions::new(engine.budget().session_bytes, metrics.fetch_sessions.clone());
        let (scratch, peers, next_peer, peer_left, log, stopping, is_stopping) = Default::default();
        let front = Rc::new(Self {
            engine,
            settings,
            groups,
            described,
            fronts,
            sessions,
            memory,
            metrics,
            scratch,
            peers,
            next_peer,
            peer_left,
            log,
            stopping,
            is_stopping,
        });
        let this = front.clone();
        spawn(async move {
            let stopped = this.stopping.until(|| this.is_stopping.get());
            or(stopped, or(memory::relieve(&this), this.close_idle())).await;
        });
        front
    }

    pub fn admit(self: &Rc<Self>, accepted: Accepted) {
        let peer = match accepted.attach().and_then(|stream| Peer::new(self.clone(), stream)) {
            Ok(peer) => Rc::new(peer),
            Err(error) => return self.metrics.count_close(&Close::Network(error)),
        };
        let limit = self.memory.max_connections;
        if self.peers.borrow().len() >= limit {
            return self.report(&peer, &Close::TooManyConnections { limit });
        }
        let (this, id) = (self.clone(), self.next_peer.replace(self.next_peer.get() + 1));
        self.peers.borrow_mut().insert(id, Rc::downgrade(&peer));
        self.metrics.connections.add(1);
        spawn(async move {
            let reason = connection::run(&peer).await;
            this.report(&peer, &reason);
            this.peers.borrow_mut().remove(&id);
            this.metrics.connections.add(-1);
            this.peer_left.notify();
        });
    }

    fn report(&self, peer: &Peer, reason: &Close) {
        self.metrics.count_close(reason);
        self.log.write(peer.stream.peer_address(), reason);
    }

    pub fn peers(&self) -> Vec<Rc<Peer>> {
        self.peers.borrow().values().filter_map(Weak::upgrade).collect()
    }

    pub async fn drain(&self, patience: Duration) {
        self.peers().iter().for_each(|peer| peer.end_input(Close::Stopping));
        timeout(patience, self.peer_left.until(|| self.peers.borrow().is_empty())).await;
        self.peers().iter().for_each(|peer| peer.cut(Close::Stopping));
        self.is_stopping.set(true);
        self.stopping.notify();
    }

    /// Counts quiet rounds, so that a request need not set a timer or read the clock.
    async fn close_idle(&self) {
        const ROUNDS: u32 = 8;
        if self.settings.max_idle.limit().is_none() {
            return std::future::pending().await;
        }
        let round = (self.settings.max_idle.duration() / ROUNDS).max(Duration::from_millis(1));
        loop {
            sleep(round).await;
            self.peers().iter().filter(|peer| peer.count_quiet_round() > ROUNDS).for_each(|peer| peer.cut(Close::Idle));
        }
    }
}
