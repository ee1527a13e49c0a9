//! What an API's handler is given.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use firn_engine::Engine;
use firn_front::{Access, Address, Charge, Peer, Purpose, Received};
use firn_kafka_wire::ByteString;

use crate::apis::Sasl;
use crate::front::Front;
use crate::settings::KafkaSettings;

/// A reply up to this size need not queue behind large ones.
const SMALL_REPLY_BYTES: usize = 32 << 10;

/// One connection.
pub(crate) struct Caller {
    pub front: Rc<Front>,
    pub peer: Rc<Peer>,
    /// The request that is being started has its place in the order, and lets the next one start.
    pub is_queued: Cell<bool>,
    pub sasl: RefCell<Sasl>,
}

/// One request in progress.
pub(crate) struct Call {
    pub caller: Rc<Caller>,
    pub access: Access,
    pub version: i16,
    /// The size of the allocation that the request's strings and bytes point into.
    pub request_bytes: usize,
    pub client_id: ByteString,
    /// Charged for until the call ends, or lets go of it.
    pub request: Option<Received>,
    pub work: Charge,
    /// What the handler has reserved for its reply.
    pub reserved: Option<Charge>,
}

impl Call {
    pub fn front(&self) -> &Front {
        &self.caller.front
    }

    pub fn peer(&self) -> &Rc<Peer> {
        &self.caller.peer
    }

    pub fn advertised_address(&self) -> Address {
        self.peer().advertised_address(&self.settings().advertised)
    }

    pub fn engine(&self) -> &Rc<Engine> {
        &self.front().engine
    }

    pub fn settings(&self) -> &KafkaSettings {
        &self.front().settings
    }

    /// Gives the request's memory back before a long wait. The handler must have dropped all that it decoded.
    pub fn release_request(&mut self) {
        (self.client_id, self.request) = Default::default();
        self.work.resize(0);
    }

    /// Waits for memory to build a reply in. A handler needs this only if its reply can be out of proportion to its
    /// request, and must not hold the reply's contents while it waits.
    pub async fn reserve_reply(&mut self, size_bytes: usize) {
        if !self.try_reserve_reply(size_bytes) {
            self.reserved = Some(Charge::acquire(self.peer(), Purpose::Replies, size_bytes).await);
        }
    }

    pub fn try_reserve_reply(&mut self, size_bytes: usize) -> bool {
        let take = |purpose| Charge::try_acquire(self.peer(), purpose, size_bytes);
        self.reserved =
            take(Purpose::Replies).or_else(|| (size_bytes <= SMALL_REPLY_BYTES).then(|| take(Purpose::Work))?);
        self.reserved.is_some()
    }

    /// The size of a reply that would not have to wait, and that leaves room for others.
    pub fn reply_room_bytes(&self) -> usize {
        let pool = self.front().memory.pool(Purpose::Replies);
        (pool.free_bytes() / 2).max(SMALL_REPLY_BYTES / 2)
    }
}
