//! Copies of downloaded chunks and indexes on the local disk, as the bucket stores them.
//!
//! Readers only look up, read, and queue. One background task writes and evicts. Nothing is synced and nothing
//! outlives the process: the ledger is in memory, and whoever reads a copy checks it as if it were a download.

mod file;
mod ledger;
mod writer;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::fmt::Display;
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use firn_io::{Class, Lease, Moment, Permits, ShardId, Signal, align_down, now, spawn_in, timeout};
use firn_records::Offset;

pub use self::file::remove_disk_caches;
use self::ledger::{Ledger, Load, USUAL_ENTRY_BYTES};
use super::item::Key;
use crate::Tier;
use crate::metrics::DiskCacheMetrics;

/// A disk that takes longer over one read or write is taken to be failing.
const STALL: Duration = Duration::from_secs(5);
/// How long the cache stays empty after a failure, or after it was asked for its space.
const PAUSE: Duration = Duration::from_secs(60);
/// The ledger gets the memory for copies of this size, if there is enough.
const SMALL_COPY_BYTES: u64 = 16 << 10;
const MAX_QUEUE_BYTES: usize = 192 << 20;
/// The queue's own records of one copy.
const QUEUED_BYTES: usize = 256;
/// More would only stand in the disk's gate, ahead of reads that someone waits for.
const READS_AHEAD: usize = 8;

pub(crate) struct DiskCache {
    ledger: RefCell<Ledger>,
    /// Copies that are yet to be written. They are served from here meanwhile.
    queued: RefCell<BTreeMap<Key, (Bytes, Lease)>>,
    queue_order: RefCell<VecDeque<Key>>,
    /// For those, and for prefetch that will bring more.
    queue_memory: RefCell<Permits>,
    reads_ahead: Permits,
    /// By log, the offset up to which its copies are of no more use.
    obsolete: RefCell<BTreeMap<u64, Offset>>,
    must_empty: Cell<bool>,
    paused_until: Cell<Moment>,
    writing_since: Cell<Option<Moment>>,
    has_work: Signal,
    metrics: DiskCacheMetrics,
}

impl Tier {
    /// Starts this shard's part of the disk cache, if it has a size. Its memory is taken from the chunk cache.
    pub fn start_disk_cache(&self, data_dir: &Path, shard: ShardId, shard_count: usize) {
        let disk_bytes = align_down(self.settings.disk_cache_bytes.bytes() / shard_count as u64);
        if disk_bytes == 0 {
            return;
        }
        let (cache, budget_bytes) = (self.disk_cache.clone(), self.cache.capacity_bytes());
        let entry_count = (disk_bytes / SMALL_COPY_BYTES).max(64) as usize;
        let memory_bytes = entry_count.saturating_mul(USUAL_ENTRY_BYTES).min(budget_bytes / 4);
        let usable_bytes = (memory_bytes / USUAL_ENTRY_BYTES) as u64 * (256 << 10);
        if usable_bytes < disk_bytes && shard.0 == 0 {
            let usable_mib = (usable_bytes * shard_count as u64) >> 20;
            tracing::warn!("the disk cache can keep track of about {usable_mib} MiB: raise --memory to use all of it");
        }
        // As much as prefetch can have under way, which is half of what is left.
        let queue_bytes = ((budget_bytes - memory_bytes) / 3).min(MAX_QUEUE_BYTES);
        self.cache.shrink_by(memory_bytes + queue_bytes);
        cache.ledger.borrow_mut().limit = Load { disk_bytes, memory_bytes };
        cache.queue_memory.replace(Permits::new(queue_bytes));
        cache.metrics.capacity_bytes.set(disk_bytes as i64);
        let (disk, path) = (self.disk.clone(), file::path_of(data_dir, shard));
        spawn_in(Class::Background, async move { cache.keep_writing(&disk, &path).await });
    }

    /// Has the disk cache give all its space back, in the background, and take none for a minute from now. Returns
    /// how much it held.
    pub fn free_disk_cache(&self) -> u64 {
        self.disk_cache.pause();
        self.disk_cache.ledger.borrow().load().disk_bytes
    }
}

impl DiskCache {
    /// It is off until it is started.
    pub fn new(metrics: DiskCacheMetrics) -> Self {
        Self {
            ledger: RefCell::default(),
            queued: RefCell::default(),
            queue_order: RefCell::default(),
            queue_memory: RefCell::new(Permits::new(0)),
            reads_ahead: Permits::new(READS_AHEAD),
            obsolete: RefCell::default(),
            must_empty: Cell::new(false),
            paused_until: Cell::default(),
            writing_since: Cell::new(None),
            has_work: Signal::default(),
            metrics,
        }
    }

    pub(super) fn capacity_bytes(&self) -> u64 {
        self.ledger.borrow().limit.disk_bytes
    }

    #[cfg(test)]
    pub fn memory_bytes(&self) -> usize {
        self.ledger.borrow().load().memory_bytes + self.queue_memory.borrow().used()
    }

    pub(super) fn is_on(&self) -> bool {
        self.capacity_bytes() > 0
            && !self.must_empty.get()
            && self.paused_until.get() <= now()
            && self.writing_since.get().is_none_or(|since| since.elapsed() < STALL)
    }

    pub(super) fn holds(&self, key: Key) -> bool {
        self.is_on() && (self.ledger.borrow().get(key).is_some() || self.queued.borrow().contains_key(&key))
    }

    /// What `open` makes of the copy. One that cannot be read, or that `open` refuses, is dropped.
    pub(super) async fn read<T, E: Display>(
        &self,
        key: Key,
        is_ahead: bool,
        open: impl AsyncFnOnce(Bytes) -> Result<T, E>,
    ) -> Option<T> {
        let turn = if is_ahead && self.holds(key) { Some(self.reads_ahead.acquire(1).await) } else { None };
        if !self.is_on() {
            return None;
        }
        let queued = self.queued.borrow().get(&key).map(|(bytes, _)| bytes.clone());
        let read = match queued {
            Some(bytes) => Ok(bytes),
            None => {
                let place = self.ledger.borrow().get(key).cloned()?;
                let Some(read) = timeout(STALL, place.read()).await else {
                    self.fail(&"a read is taking too long");
                    return None;
                };
                read.map_err(|error| error.to_string())
            }
        };
        drop(turn);
        let outcome = match read {
            Ok(bytes) => open(bytes).await.map_err(|error| error.to_string()),
            Err(reason) => Err(reason),
        };
        match &outcome {
            Ok(_) => self.metrics.hits.increment(),
            Err(reason) => self.drop_damaged(key, reason),
        }
        outcome.ok()
    }

    fn drop_damaged(&self, key: Key, reason: &str) {
        // A file that was emptied under the read is no damage.
        if self.is_on() && self.ledger.borrow_mut().remove(key).is_some() {
            if self.metrics.damaged.get() == 0 {
                tracing::warn!("a copy in the disk cache is damaged, and the bucket is read instead: {reason}");
            }
            self.metrics.damaged.increment();
            self.show_load();
        }
    }

    /// A chunk has been served that was downloaded for an earlier read.
    pub(super) fn protect(&self, chunk: Key) {
        self.ledger.borrow_mut().protect(chunk);
    }

    /// Whether the queue could take that much from prefetch, and still have room for what readers wait for.
    pub(super) fn has_room_ahead(&self, size_bytes: usize) -> bool {
        let memory = self.queue_memory.borrow();
        !self.is_on() || memory.used() == 0 || memory.used() + size_bytes <= memory.capacity() / 4 * 3
    }

    /// Holds room in the queue for a prefetch. Drop it just before [`Self::keep`].
    pub(super) fn reserve(&self, size_bytes: usize) -> Option<Lease> {
        self.is_on().then(|| self.queue_memory.borrow().overdraw(size_bytes + size_bytes / 64))
    }

    /// Queues a download that has been checked, unless there is no room.
    pub(super) fn keep(&self, key: Key, stored: Bytes) {
        if self.capacity_bytes() == 0 || self.holds(key) {
            return;
        }
        self.metrics.misses.increment();
        let is_wanted = self.is_on() && stored.len() as u64 <= self.capacity_bytes();
        let lease = self.queue_memory.borrow().try_acquire(stored.len() + QUEUED_BYTES);
        let Some(lease) = lease.filter(|_| is_wanted) else { return self.metrics.skipped.increment() };
        self.queued.borrow_mut().insert(key, (stored, lease));
        self.queue_order.borrow_mut().push_back(key);
        self.has_work.notify();
    }

    /// Has the copies of `log` that end at `end` or before dropped, in the background.
    pub fn forget(&self, log: u64, end: Offset) {
        if self.ledger.borrow().any_before(log, end).is_some() || !self.queued.borrow().is_empty() {
            self.queued.borrow_mut().retain(|key, _| key.log != log || key.end_offset > end);
            self.obsolete.borrow_mut().insert(log, end);
            self.has_work.notify();
        }
    }

    fn fail(&self, reason: &dyn Display) {
        if !self.must_empty.get() && self.paused_until.get() <= now() {
            tracing::warn!("the disk cache is emptied, and off for {} s: {reason}", PAUSE.as_secs());
            self.metrics.errors.increment();
        }
        self.pause();
    }

    fn pause(&self) {
        self.paused_until.set(now() + PAUSE);
        self.must_empty.set(true);
        self.queued.take();
        self.queue_order.take();
        self.has_work.notify();
    }

    fn show_load(&self) {
        self.metrics.used_bytes.set(self.ledger.borrow().load().disk_bytes as i64);
    }
}
