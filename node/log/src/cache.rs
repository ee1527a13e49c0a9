use std::hash::Hash;

use lru::LruCache;

/// Keeps the most recently used values up to a total weight, and always the newest.
pub(crate) struct Cache<K, V> {
    entries: LruCache<K, (V, usize)>,
    weight: usize,
    capacity: usize,
}

impl<K: Eq + Hash, V: Clone> Cache<K, V> {
    pub fn new(capacity: usize) -> Self {
        Self { entries: LruCache::unbounded(), weight: 0, capacity }
    }

    pub fn get(&mut self, key: &K) -> Option<V> {
        self.entries.get(key).map(|(value, _)| value.clone())
    }

    pub fn has_room_for(&self, weight: usize) -> bool {
        self.weight + weight <= self.capacity
    }

    pub fn insert(&mut self, key: K, value: V, weight: usize) {
        self.remove(&key);
        while !self.has_room_for(weight)
            && let Some((_, (_, freed))) = self.entries.pop_lru()
        {
            self.weight -= freed;
        }
        self.weight += weight;
        self.entries.put(key, (value, weight));
    }

    pub fn remove(&mut self, key: &K) {
        if let Some((_, weight)) = self.entries.pop(key) {
            self.weight -= weight;
        }
    }

    /// Drops the least recently used value if `is_stale` says so, and returns whether it did.
    pub fn drop_oldest_if(&mut self, is_stale: impl FnOnce(&V) -> bool) -> bool {
        let drops = self.entries.peek_lru().is_some_and(|(_, (value, _))| is_stale(value));
        if drops && let Some((_, (_, weight))) = self.entries.pop_lru() {
            self.weight -= weight;
        }
        drops
    }
}
