//! The connections of one protocol on one shard.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use firn_auth::AuthMetrics;
use firn_engine::Engine;
use firn_io::{Accepted, Signal, spawn, timeout};
use firn_metrics::{Counter, Gauge, Registry};
use firn_tls::Acceptor;

use crate::close::{Close, CloseLog};
use crate::memory::{Memory, SCRATCH_BYTES};
use crate::peer::Peer;
use crate::protocol::Protocol;
use crate::server::Service;
use crate::shard::Shard;

pub struct Port {
    pub(crate) shard: Rc<Shard>,
    pub(crate) metrics: Metrics,
    pub(crate) tls: Option<Acceptor>,
    open: Cell<usize>,
    peer_left: Signal,
    is_stopped: Cell<bool>,
    stopped: Signal,
}

pub(crate) struct Metrics {
    connections: Gauge,
    pub memory_waits: Counter,
    pub auth: AuthMetrics,
    closes: CloseLog,
}

impl Metrics {
    pub fn new(protocol: &Protocol, registry: &Registry) -> Self {
        Self {
            connections: registry.gauge(protocol.connections.name, protocol.connections.help, &[]),
            memory_waits: registry.counter(protocol.memory_waits.name, protocol.memory_waits.help, &[]),
            auth: AuthMetrics::new(registry, protocol.label),
            closes: CloseLog::new(protocol, registry),
        }
    }
}

impl Port {
    pub(crate) fn new(shard: Rc<Shard>, metrics: Metrics, tls: Option<Acceptor>) -> Self {
        let (open, peer_left, is_stopped, stopped) = Default::default();
        Self { shard, metrics, tls, open, peer_left, is_stopped, stopped }
    }

    pub fn engine(&self) -> &Rc<Engine> {
        &self.shard.engine
    }

    pub fn memory(&self) -> &Rc<Memory> {
        &self.shard.memory
    }

    pub fn peers(&self) -> Vec<Rc<Peer>> {
        let mut peers = self.shard.peers();
        peers.retain(|peer| std::ptr::eq(&*peer.port, self));
        peers
    }

    pub async fn until_stopped(&self) {
        self.stopped.until(|| self.is_stopped.get()).await;
    }

    pub(crate) fn admit(self: &Rc<Self>, accepted: Accepted, service: &Rc<impl Service>) {
        let peer = match accepted.attach().and_then(|stream| Peer::new(self.clone(), stream)) {
            Ok(peer) => Rc::new(peer),
            Err(error) => return self.metrics.closes.count(&Close::Network(error)),
        };
        let seat = match self.shard.enter(&peer) {
            Ok(seat) => seat,
            Err(reason) => return self.metrics.closes.write(peer.stream.peer_address(), &reason),
        };
        let (this, service) = (self.clone(), service.clone());
        self.open.update(|open| open + 1);
        self.metrics.connections.add(1);
        spawn(async move {
            match peer.greet().await {
                Ok(()) => service.serve(&peer).await,
                Err(reason) => peer.end_input(reason),
            }
            peer.stream.prepare_to_close(&mut this.shard.scratch.borrow_mut(), SCRATCH_BYTES);
            this.metrics.closes.write(peer.stream.peer_address(), &peer.take_reason().unwrap_or(Close::Client));
            drop(seat);
            this.open.update(|open| open - 1);
            this.metrics.connections.add(-1);
            this.peer_left.notify();
        });
    }

    pub(crate) async fn drain(&self, patience: Duration) {
        self.peers().iter().for_each(|peer| peer.end_input(Close::Stopping));
        timeout(patience, self.peer_left.until(|| self.open.get() == 0)).await;
        self.peers().iter().for_each(|peer| peer.cut(Close::Stopping));
        self.is_stopped.set(true);
        self.stopped.notify();
    }
}
