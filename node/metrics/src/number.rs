//! Counters and gauges.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};

/// Keeps a cell apart from its neighbours. Two cache lines, because x86 prefetches them in pairs.
#[derive(Debug, Default)]
#[repr(align(128))]
pub(crate) struct Padded<T>(pub(crate) T);

/// A count that only rises. Clones share one cell; a default one belongs to no registry.
#[derive(Clone, Debug, Default)]
pub struct Counter(Arc<Padded<AtomicU64>>);

impl Counter {
    #[inline]
    pub fn add(&self, amount: u64) {
        self.0.0.fetch_add(amount, Relaxed);
    }

    #[inline]
    pub fn increment(&self) {
        self.add(1);
    }

    /// The value of this cell alone.
    pub fn get(&self) -> u64 {
        self.0.0.load(Relaxed)
    }
}

/// A level that rises and falls. Clones share one cell; a default one belongs to no registry.
#[derive(Clone, Debug, Default)]
pub struct Gauge(Arc<Padded<AtomicI64>>);

impl Gauge {
    #[inline]
    pub fn set(&self, value: i64) {
        self.0.0.store(value, Relaxed);
    }

    #[inline]
    pub fn add(&self, amount: i64) {
        self.0.0.fetch_add(amount, Relaxed);
    }

    /// The value of this cell alone.
    pub fn get(&self) -> i64 {
        self.0.0.load(Relaxed)
    }

    pub(crate) fn cell(&self) -> &AtomicI64 {
        &self.0.0
    }
}
