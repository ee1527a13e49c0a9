//! What the connections of one shard share, whatever their protocol.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use bytes::BytesMut;
use firn_auth::AuthSettings;
use firn_engine::{Engine, Handle};
use firn_io::{Lease, Mailbox, Permits, Reply, mailbox, off_shard, spawn};
use firn_metrics::{Counted, Limit, Registry};
use futures_lite::future::or;
use rustc_hash::FxHashMap;

use crate::close::Close;
use crate::memory::{self, BYTES_PER_CONNECTION, BYTES_PER_TLS_CONNECTION, Memory};
use crate::peer::Peer;
use crate::settings::ClientLimits;
use crate::{access, deadlines};

#[derive(Clone, Default)]
pub struct Options {
    pub limits: ClientLimits,
    pub auth: AuthSettings,
    pub metrics: Registry,
}

/// A node's shards, ready for clients. Servers that are given the same one share its memory and connection limit.
#[derive(Clone)]
pub struct Shards {
    pub(crate) handle: Handle,
    pub(crate) mailboxes: Arc<[Mailbox<Shard>]>,
}

pub(crate) struct Shard {
    pub engine: Rc<Engine>,
    pub memory: Rc<Memory>,
    pub limits: ClientLimits,
    pub auth: AuthSettings,
    /// Small requests are read through this. It is never held across a wait.
    pub scratch: RefCell<BytesMut>,
    peers: RefCell<FxHashMap<u64, Weak<Peer>>>,
    /// Those of them that have yet to finish a handshake or to sign in.
    strangers: RefCell<BTreeSet<u64>>,
    next_peer: Cell<u64>,
    /// Over all shards.
    connections: Limit,
    connection_memory: Permits,
    computing: Permits,
}

/// A connection's place under the limits, given up when dropped.
pub(crate) struct Seat {
    shard: Rc<Shard>,
    id: u64,
    _held: (Counted, Lease),
}

impl Shards {
    pub fn start(handle: &Handle, options: Options) -> Self {
        let connections = options.metrics.limit("max.connections", options.limits.max_connections as usize);
        let start = |id| {
            let ((mailbox, inbox), options, connections) = (mailbox(), options.clone(), connections.clone());
            handle.send(id, move |engine| {
                let shard = Rc::new(Shard::new(engine, options, connections));
                spawn(async move {
                    let watch = or(deadlines::enforce(&shard), access::follow_users(&shard));
                    or(inbox.serve(shard.clone()), or(memory::relieve(&shard), watch)).await;
                });
            });
            mailbox
        };
        Self { handle: handle.clone(), mailboxes: handle.shards().map(start).collect() }
    }

    pub fn handle(&self) -> &Handle {
        &self.handle
    }
}

impl Shard {
    fn new(engine: &Rc<Engine>, Options { limits, auth, metrics }: Options, connections: Limit) -> Self {
        let (scratch, peers, strangers, next_peer) = Default::default();
        Self {
            engine: engine.clone(),
            memory: Rc::new(Memory::new(engine.budget(), &limits, &metrics)),
            limits,
            auth,
            scratch,
            peers,
            strangers,
            next_peer,
            connections,
            connection_memory: Permits::new(engine.budget().request_bytes),
            computing: Permits::new(2),
        }
    }

    pub fn new_peer_id(&self) -> u64 {
        self.next_peer.replace(self.next_peer.get() + 1)
    }

    /// If there is no room, the oldest stranger makes it, so that those who never sign in cannot lock the others out.
    pub fn enter(self: &Rc<Self>, peer: &Rc<Peer>) -> Result<Seat, Close> {
        let size_bytes = if peer.port.tls.is_some() { BYTES_PER_TLS_CONNECTION } else { BYTES_PER_CONNECTION };
        let held = self.find_room(size_bytes).or_else(|raise| {
            let oldest = self.strangers.borrow_mut().pop_first();
            let oldest = oldest.and_then(|id| self.peers.borrow().get(&id)?.upgrade());
            oldest.ok_or(Close::TooManyConnections { raise })?.cut(Close::TooManyConnections { raise });
            Ok::<_, Close>((self.connections.overdraw(), self.connection_memory.overdraw(size_bytes)))
        })?;
        self.peers.borrow_mut().insert(peer.id, Rc::downgrade(peer));
        if self.auth.is_enabled || peer.port.tls.is_some() {
            self.strangers.borrow_mut().insert(peer.id);
        }
        Ok(Seat { shard: self.clone(), id: peer.id, _held: held })
    }

    /// The error names the limit.
    fn find_room(&self, size_bytes: usize) -> Result<(Counted, Lease), &'static str> {
        if self.peers.borrow().len() >= self.engine.budget().connections {
            return Err("the limit on open files");
        }
        let lease = self.connection_memory.try_acquire(size_bytes).ok_or("--memory")?;
        Ok((self.connections.try_take().ok_or(self.connections.setting)?, lease))
    }

    pub fn forget_stranger(&self, id: u64) {
        self.strangers.borrow_mut().remove(&id);
    }

    pub fn peers(&self) -> Vec<Rc<Peer>> {
        self.peers.borrow().values().filter_map(Weak::upgrade).collect()
    }

    /// Runs a stranger's cryptography off the shard. It keeps its turn to its end, so leaving cannot pile work up.
    pub async fn compute<R: Send + 'static>(&self, work: impl FnOnce() -> R + Send + 'static) -> R {
        let (turn, (answer, reply)) = (self.computing.acquire(1).await, Reply::channel());
        spawn(async move {
            let _ = answer.send(off_shard(work).await);
            drop(turn);
        });
        reply.await.expect("a task runs for as long as its shard")
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.shard.peers.borrow_mut().remove(&self.id);
        self.shard.forget_stranger(self.id);
    }
}
