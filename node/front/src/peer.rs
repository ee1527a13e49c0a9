//! One connection as its requests and its shard see it: what it holds, what it waits for, and how to end it.

use std::cell::{Cell, RefCell};
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;

use firn_auth::Principal;
use firn_io::{Signal, Stream};
use futures_lite::future::or;

use crate::address::{Address, Advertised};
use crate::close::Close;
use crate::deadlines::Wait;
use crate::memory::{Memory, Purpose, Transfer};
use crate::port::Port;
use crate::transport::Transport;

pub struct Peer {
    /// On its shard. Later connections have higher ones.
    pub(crate) id: u64,
    pub(crate) port: Rc<Port>,
    pub memory: Rc<Memory>,
    pub stream: Transport,
    pub(crate) principal: RefCell<Principal>,
    pub(crate) stranger_rounds: Cell<u32>,
    pub(crate) half_sent: Wait,
    pub(crate) unread: Wait,
    local_address: SocketAddr,
    /// By [`Purpose`].
    pub(crate) held_bytes: [Cell<usize>; Purpose::ALL.len()],
    pub receiving: Transfer,
    pub sending: Transfer,
    /// The first reason to close, unless a more telling one followed.
    reason: RefCell<Option<Close>>,
    is_cut: Cell<bool>,
    is_parked: Cell<bool>,
    /// So many requests wait that the socket is not being read, and a close would go unseen.
    is_backlogged: Cell<bool>,
    interrupted: Signal,
    quiet_rounds: Cell<u32>,
    is_heard: Cell<bool>,
}

impl Peer {
    pub(crate) fn new(port: Rc<Port>, stream: Stream) -> io::Result<Self> {
        let local_address = stream.local_address()?;
        let (held_bytes, receiving, sending, reason) = Default::default();
        let (is_cut, is_parked, is_backlogged, interrupted, quiet_rounds) = Default::default();
        Ok(Self {
            id: port.shard.new_peer_id(),
            memory: port.memory().clone(),
            port,
            stream: Transport::new(stream),
            principal: RefCell::new(Principal::NOBODY),
            stranger_rounds: Cell::new(0),
            half_sent: Wait::default(),
            unread: Wait::default(),
            local_address,
            held_bytes,
            receiving,
            sending,
            reason,
            is_cut,
            is_parked,
            is_backlogged,
            interrupted,
            quiet_rounds,
            is_heard: Cell::new(false),
        })
    }

    /// Where clients are told to find this node. Unless it is set, that is where this client found it: at the
    /// connection's own address, or with TLS under a name that the certificate bears.
    pub fn advertised_address<S>(&self, advertised: &Advertised<S>) -> Address {
        advertised.address().cloned().unwrap_or_else(|| {
            let (ip, port) = (self.local_address.ip().to_canonical(), self.local_address.port());
            let name = self.port.tls.as_ref().and_then(|acceptor| self.stream.certified_host(acceptor, ip));
            Address { host: name.unwrap_or_else(|| ip.to_string()), port }
        })
    }

    /// Nothing more is read. The requests that have arrived are still carried out and answered.
    pub fn end_input(&self, reason: Close) {
        let mut known = self.reason.borrow_mut();
        if known.as_ref().is_none_or(|known| known.is_routine() && !reason.is_routine()) {
            *known = Some(reason);
        }
        self.interrupted.notify();
    }

    /// Nothing more is read, started or sent. Appends that have started run to their end.
    pub fn cut(&self, reason: Close) {
        self.is_cut.set(true);
        self.end_input(reason);
        self.stream.shut_down();
    }

    pub fn is_cut(&self) -> bool {
        self.is_cut.get()
    }

    pub async fn until_cut(&self) {
        self.interrupted.until(|| self.is_cut.get()).await;
    }

    pub fn is_input_over(&self) -> bool {
        self.reason.borrow().is_some()
    }

    pub async fn until_input_is_over(&self) {
        self.interrupted.until(|| self.is_input_over()).await;
    }

    pub(crate) fn take_reason(&self) -> Option<Close> {
        self.reason.take()
    }

    /// Runs a long poll. `None` if it has to end early: the connection is closing, or its memory is needed.
    pub async fn park<T>(&self, poll: impl Future<Output = T>) -> Option<T> {
        self.is_parked.set(true);
        let is_hurried = || !self.is_parked.get() || self.is_backlogged.get() || self.is_input_over();
        let hurried = async {
            self.interrupted.until(is_hurried).await;
            None
        };
        let outcome = or(hurried, async { Some(poll.await) }).await;
        self.is_parked.set(false);
        outcome
    }

    pub(crate) fn is_parked(&self) -> bool {
        self.is_parked.get()
    }

    /// Ends the long poll, if there is one.
    pub fn unpark(&self) {
        if self.is_parked.replace(false) {
            self.interrupted.notify();
        }
    }

    pub fn set_backlogged(&self, is_backlogged: bool) {
        self.is_backlogged.set(is_backlogged);
        if is_backlogged {
            self.unpark();
        }
    }

    pub(crate) fn note_traffic(&self) {
        self.quiet_rounds.set(0);
    }

    pub(crate) fn note_input(&self) {
        self.note_traffic();
        self.is_heard.set(true);
    }

    /// Whether any byte has come since the last call.
    pub fn take_heard(&self) -> bool {
        self.is_heard.take()
    }

    /// For how many rounds the node has been waiting for this client in vain.
    pub fn count_quiet_round(&self) -> u32 {
        let is_working = self.held_bytes[Purpose::Work as usize].get() > 0 || self.is_parked();
        let is_served = is_working && !self.sending.is_active();
        self.quiet_rounds.update(|rounds| if is_served { 0 } else { rounds.saturating_add(1) });
        self.quiet_rounds.get()
    }
}
