//! The memory that one shard's clients may hold.
//!
//! It is divided by purpose, so that large transfers never stand in the way of small requests. A request takes from
//! the pools in the order of [`Purpose`] and never waits for an earlier one, so they cannot deadlock. What a client
//! holds by doing nothing is taken back when others need it: see [`relieve`].

mod pool;
mod relief;

use std::cell::Cell;
use std::rc::Rc;

use firn_engine::Budget;
use firn_io::{Permits, Signal};
use firn_metrics::{Counter, Registry};

pub use self::pool::Pool;
pub use self::relief::Transfer;
pub(crate) use self::relief::relieve;
use crate::peer::Peer;
use crate::settings::ClientLimits;

/// A connection's share of the request budget. Its task and the head of a request are outside the pools, so it is the
/// count of connections that bounds them.
pub(crate) const BYTES_PER_CONNECTION: usize = 4 << 10;
/// With its keys, a record that has not all come, and one that has not all been read.
pub(crate) const BYTES_PER_TLS_CONNECTION: usize = 48 << 10;

/// The most that one read through the scratch buffer takes.
pub(crate) const SCRATCH_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    /// Bytes that came through the scratch buffer. Nobody waits for these: when they run out, reads become short.
    SmallRequests,
    /// Requests that are received into their own allocation.
    LargeRequests,
    /// Decoded requests, what handlers make of them, and replies of the same order of size.
    Work,
    /// Records and other large replies, until they are sent.
    Replies,
}

impl Purpose {
    pub const ALL: [Self; 4] = [Self::SmallRequests, Self::LargeRequests, Self::Work, Self::Replies];
}

pub struct Memory {
    pools: [Pool; Purpose::ALL.len()],
    /// Records on their way from the disk or the bucket. No client can hold these, as they become `Replies` at once.
    pub cold_reads: Permits,
    /// One batch at a time is checked off the shard.
    pub heavy_checks: Permits,
    /// Batches that were turned into their topic's codec, until they are durable. They can dwarf their request.
    pub recoded: Permits,
    pub max_decompressed_bytes: usize,
    /// Counts the batches that are refused for that.
    pub decompression_refusals: Counter,
    /// Data that nobody asked room for has overdrawn `Replies`.
    is_flooded: Cell<bool>,
    shortage: Signal,
}

impl Memory {
    pub(crate) fn new(budget: &Budget, limits: &ClientLimits, metrics: &Registry) -> Self {
        let (requests, replies) = (budget.request_bytes / 8, budget.reply_bytes / 8);
        Self {
            pools: [requests, 5 * requests, 2 * requests + replies, 4 * replies].map(Pool::new),
            cold_reads: Permits::new(3 * replies),
            heavy_checks: Permits::new(1),
            recoded: Permits::new(2 * requests),
            max_decompressed_bytes: budget.request_bytes.min(limits.max_decompressed_bytes.bytes() as usize),
            decompression_refusals: metrics.refusals("max.decompressed.bytes"),
            is_flooded: Cell::new(false),
            shortage: Signal::default(),
        }
    }

    pub fn pool(&self, purpose: Purpose) -> &Pool {
        &self.pools[purpose as usize]
    }

    /// Whether a connection may fill the scratch buffer. If not, memory is taken back until it may.
    pub fn may_read_ahead(&self) -> bool {
        let is_short = self.wanted_bytes(Purpose::SmallRequests).is_some();
        if is_short {
            self.shortage.notify();
        }
        !is_short
    }

    /// What a pool lacks room for.
    fn wanted_bytes(&self, purpose: Purpose) -> Option<usize> {
        let pool = self.pool(purpose);
        match purpose {
            Purpose::SmallRequests => (pool.free_bytes() < SCRATCH_BYTES).then_some(SCRATCH_BYTES),
            Purpose::Replies => {
                self.is_flooded.update(|is_flooded| is_flooded && pool.is_overdrawn());
                pool.wanted_bytes().or(self.is_flooded.get().then_some(0))
            }
            _ => pool.wanted_bytes(),
        }
    }
}

/// Memory that a connection holds, given back when dropped.
pub struct Charge {
    peer: Rc<Peer>,
    purpose: Purpose,
    size_bytes: usize,
}

impl Charge {
    /// Counts memory that is already in use, whether it fits or not.
    pub fn overdraw(peer: &Rc<Peer>, purpose: Purpose, size_bytes: usize) -> Self {
        let mut charge = Self { peer: peer.clone(), purpose, size_bytes: 0 };
        charge.resize(size_bytes);
        charge
    }

    pub fn try_acquire(peer: &Rc<Peer>, purpose: Purpose, size_bytes: usize) -> Option<Self> {
        peer.memory.pool(purpose).has_room(size_bytes).then(|| Self::overdraw(peer, purpose, size_bytes))
    }

    pub async fn acquire(peer: &Rc<Peer>, purpose: Purpose, size_bytes: usize) -> Self {
        let pool = peer.memory.pool(purpose);
        if !pool.has_room(size_bytes) {
            peer.port.metrics.memory_waits.increment();
            peer.memory.shortage.notify();
            pool.wait_for_room(size_bytes).await;
        }
        Self::overdraw(peer, purpose, size_bytes)
    }

    /// Adds data that is pushed to the client, and so cannot wait for room. While that overdraws the pool, stalled
    /// holders are cut as if somebody were waiting.
    pub fn add_pushed(&mut self, size_bytes: usize) {
        debug_assert!(matches!(self.purpose, Purpose::Replies));
        self.resize(self.size_bytes + size_bytes);
        let memory = &self.peer.memory;
        if memory.pool(Purpose::Replies).is_overdrawn() && !memory.is_flooded.replace(true) {
            memory.shortage.notify();
        }
    }

    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    /// Corrects an estimate. Growing overdraws the pool rather than wait.
    pub fn resize(&mut self, size_bytes: usize) {
        let before_bytes = std::mem::replace(&mut self.size_bytes, size_bytes);
        self.peer.held_bytes[self.purpose as usize].update(|held| held - before_bytes + size_bytes);
        self.peer.memory.pool(self.purpose).exchange(before_bytes, size_bytes);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.resize(0);
    }
}
