//! The chunk cache: one budget for chunks, indexes and pages, charged from the moment that their load starts.
//!
//! Prefetch holds at most half of it, and makes room only from what has been used. A demand waits its turn for room,
//! and is let in over budget when nothing else is left to wait for, so that no size of cache wedges a reader.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use firn_io::{Moment, Permits, Signal, now, timeout_at};
use firn_records::Offset;

use super::flight::Flight;
use super::item::{Item, Key, Level, Slot};
use crate::TierError;
use crate::metrics::CacheMetrics;

/// How long a chunk is kept for a reader whose fetch ended before it arrived.
const GRACE: Duration = Duration::from_secs(2);

/// Why an entry is kept.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Hold {
    /// Only in case it is wanted again. These go first, least recently used first.
    Spare,
    /// It lies in a reader's window. Only a demand that has no other way evicts it.
    Ahead,
    /// A reader has asked for it and has yet to take it.
    Demanded,
}

struct Entry {
    slot: Slot,
    flight: Rc<Flight>,
    hold: Hold,
    /// Its place in the queue of its hold, once it has landed.
    stamp: Option<u64>,
}

#[derive(Default)]
struct Entries {
    by_key: BTreeMap<Key, Entry>,
    /// The landed entries of each hold, oldest first.
    queues: [BTreeMap<u64, (Key, Moment)>; 3],
    /// Of each hold, landed or not.
    held_bytes: [usize; 3],
    /// Of the landed spare ones.
    evictable_bytes: usize,
    loading: usize,
    last_stamp: u64,
}

impl Entries {
    fn used_bytes(&self) -> usize {
        self.held_bytes.iter().sum()
    }

    /// Puts it at the back of its queue.
    fn insert(&mut self, slot: Slot, flight: Rc<Flight>, hold: Hold) {
        self.last_stamp += 1;
        let stamp = flight.has_landed().then_some(self.last_stamp);
        self.held_bytes[hold as usize] += slot.memory_bytes;
        match stamp {
            Some(stamp) => {
                self.queues[hold as usize].insert(stamp, (slot.key, now()));
                self.evictable_bytes += if hold == Hold::Spare { slot.memory_bytes } else { 0 };
            }
            None => self.loading += 1,
        }
        let old = self.by_key.insert(slot.key, Entry { slot, flight, hold, stamp });
        assert!(old.is_none(), "one key is loaded once at a time");
    }

    fn remove(&mut self, key: Key) -> Option<Entry> {
        let entry = self.by_key.remove(&key)?;
        self.held_bytes[entry.hold as usize] -= entry.slot.memory_bytes;
        match entry.stamp {
            Some(stamp) => {
                self.queues[entry.hold as usize].remove(&stamp);
                self.evictable_bytes -= if entry.hold == Hold::Spare { entry.slot.memory_bytes } else { 0 };
            }
            None => self.loading -= 1,
        }
        Some(entry)
    }

    fn make_spare(&mut self, key: Key) {
        if let Some(entry) = self.remove(key) {
            self.insert(entry.slot, entry.flight, Hold::Spare);
        }
    }

    /// Ends the holds whose grace is over, and returns when the next one's is.
    fn end_graces(&mut self) -> Option<Moment> {
        loop {
            let &(key, landed) = self.queues[Hold::Demanded as usize].values().next()?;
            if landed + GRACE > now() {
                return Some(landed + GRACE);
            }
            self.make_spare(key);
        }
    }
}

pub(crate) struct Cache {
    capacity_bytes: Cell<usize>,
    entries: RefCell<Entries>,
    /// Held by the demand that is next to get room.
    turn: Permits,
    /// Something has landed or become spare.
    changed: Signal,
    metrics: CacheMetrics,
}

impl Cache {
    pub fn new(capacity_bytes: usize, metrics: CacheMetrics) -> Self {
        metrics.capacity_bytes.set(capacity_bytes as i64);
        let capacity_bytes = Cell::new(capacity_bytes);
        Self { capacity_bytes, entries: RefCell::default(), turn: Permits::new(1), changed: Signal::default(), metrics }
    }

    pub(super) fn capacity_bytes(&self) -> usize {
        self.capacity_bytes.get()
    }

    #[cfg(test)]
    pub fn used_bytes(&self) -> usize {
        self.entries.borrow().used_bytes()
    }

    pub(super) fn shrink_by(&self, size_bytes: usize) {
        self.capacity_bytes.update(|capacity_bytes| capacity_bytes - size_bytes);
        self.metrics.capacity_bytes.set(self.capacity_bytes() as i64);
        self.evict_any_for(0);
    }

    pub(super) fn grow_by(&self, size_bytes: usize) {
        self.capacity_bytes.update(|capacity_bytes| capacity_bytes + size_bytes);
        self.metrics.capacity_bytes.set(self.capacity_bytes() as i64);
        self.changed.notify();
    }

    /// The rest is left for demands and for what has been read lately.
    pub(super) fn ahead_limit_bytes(&self) -> usize {
        self.capacity_bytes() / 2
    }

    pub(super) fn get(&self, key: Key) -> Option<Rc<Flight>> {
        self.entries.borrow().by_key.get(&key).map(|entry| entry.flight.clone())
    }

    /// The chunk or index that holds `offset`, landed or not.
    pub(super) fn covering(&self, log: u64, level: Level, offset: Offset) -> Option<(Key, Rc<Flight>)> {
        let entries = self.entries.borrow();
        let (key, entry) = entries.by_key.range(Key::after(log, level, offset)..).next()?;
        ((key.log, key.level) == (log, level) && entry.slot.base_offset <= offset).then(|| (*key, entry.flight.clone()))
    }

    /// Ends an entry's hold, and makes it the last to be evicted.
    pub(super) fn mark_used(&self, key: Key) {
        self.entries.borrow_mut().make_spare(key);
        self.changed.notify();
    }

    /// Puts off the eviction of a spare entry that a reader is heading for.
    pub(super) fn refresh(&self, key: Key) {
        let mut entries = self.entries.borrow_mut();
        if entries.by_key.get(&key).is_some_and(|entry| entry.hold == Hold::Spare) {
            entries.make_spare(key);
        }
    }

    /// Gives up what was prefetched for `offsets`. It stays until its room is needed.
    pub(super) fn release(&self, log: u64, level: Level, offsets: &Range<Offset>) {
        let mut entries = self.entries.borrow_mut();
        let within = entries.by_key.range(Key::after(log, level, offsets.start)..Key::after(log, level, offsets.end));
        let keys: Vec<Key> = within.filter(|(_, entry)| entry.hold == Hold::Ahead).map(|(key, _)| *key).collect();
        keys.into_iter().for_each(|key| entries.make_spare(key));
        self.changed.notify();
    }

    /// Waits until `size_bytes` may be loaded or someone else has begun to load `key`. The caller then begins at once.
    pub(super) async fn make_room(&self, key: Key, size_bytes: usize) {
        let _turn = self.turn.acquire(1).await;
        while self.get(key).is_none() {
            let grace_end = self.entries.borrow_mut().end_graces();
            if self.evict_spare_for(size_bytes) {
                return;
            }
            let is_loading = self.entries.borrow().loading > 0;
            match grace_end {
                Some(deadline) => drop(timeout_at(deadline, self.changed.notified()).await),
                None if is_loading => self.changed.notified().await,
                None => return self.evict_any_for(size_bytes),
            }
        }
    }

    /// Whether `size_bytes` may be prefetched now.
    pub(super) fn make_room_ahead(&self, size_bytes: usize) -> bool {
        self.entries.borrow_mut().end_graces();
        let ahead_bytes = self.entries.borrow().held_bytes[Hold::Ahead as usize];
        let is_demand_waiting = self.turn.used() > 0 || self.turn.has_waiters();
        !is_demand_waiting && ahead_bytes + size_bytes <= self.ahead_limit_bytes() && self.evict_spare_for(size_bytes)
    }

    /// Evicts nothing unless that makes the room.
    fn evict_spare_for(&self, size_bytes: usize) -> bool {
        let entries = self.entries.borrow();
        let fits = entries.used_bytes() - entries.evictable_bytes + size_bytes <= self.capacity_bytes();
        drop(entries);
        if fits {
            self.evict_any_for(size_bytes);
        }
        fits
    }

    fn evict_any_for(&self, size_bytes: usize) {
        let mut entries = self.entries.borrow_mut();
        while entries.used_bytes() + size_bytes > self.capacity_bytes() {
            // Of what is prefetched, the newest is needed last.
            let [spare, ahead, _] = &entries.queues;
            let Some(&(key, _)) = spare.values().next().or(ahead.values().next_back()) else { break };
            if let Some(Ok(item)) = entries.remove(key).and_then(|entry| entry.flight.outcome()) {
                self.metrics.wasted_bytes.add(item.unread_prefetch_bytes());
            }
        }
        self.metrics.used_bytes.set(entries.used_bytes() as i64);
    }

    /// Charges a load that is starting. It must be ended by [`Self::land`].
    pub(super) fn begin(&self, slot: Slot, hold: Hold) -> Rc<Flight> {
        let (flight, mut entries) = (Rc::<Flight>::default(), self.entries.borrow_mut());
        entries.insert(slot, flight.clone(), hold);
        self.metrics.used_bytes.set(entries.used_bytes() as i64);
        flight
    }

    /// A failure goes to those who wait for it, and is not kept.
    pub(super) fn land(&self, key: Key, outcome: Result<Item, TierError>) {
        let mut entries = self.entries.borrow_mut();
        let entry = entries.remove(key).expect("a load under way is not evicted");
        let is_sound = outcome.is_ok();
        entry.flight.land(outcome);
        if is_sound {
            entries.insert(entry.slot, entry.flight, entry.hold);
        }
        self.metrics.used_bytes.set(entries.used_bytes() as i64);
        self.changed.notify();
    }
}
