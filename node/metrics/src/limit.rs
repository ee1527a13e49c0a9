//! A count that a setting bounds, over all shards.

use std::sync::atomic::Ordering::Relaxed;

use crate::{Counter, Gauge, Registry};

/// Clones share the count. A default one has no bound, and belongs to no registry.
#[derive(Clone, Debug)]
pub struct Limit {
    pub setting: &'static str,
    pub max: usize,
    used: Gauge,
    refusals: Counter,
}

impl Default for Limit {
    fn default() -> Self {
        Self { setting: "", max: usize::MAX, used: Gauge::default(), refusals: Counter::default() }
    }
}

/// One of a limit's count, given back when dropped.
#[derive(Debug)]
pub struct Counted(Gauge);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.add(-1);
    }
}

impl Limit {
    /// `None` is counted as a refusal.
    pub fn try_take(&self) -> Option<Counted> {
        let one_more = |used: i64| ((used as usize) < self.max).then_some(used + 1);
        let taken = self.used.cell().fetch_update(Relaxed, Relaxed, one_more);
        taken.inspect_err(|_| self.refusals.increment()).ok().map(|_| Counted(self.used.clone()))
    }

    /// For what must be let in, such as that which was stored under a higher limit.
    pub fn overdraw(&self) -> Counted {
        self.used.add(1);
        Counted(self.used.clone())
    }

    /// For a count that is kept elsewhere.
    pub fn set_used(&self, used: usize) {
        self.used.set(used as i64);
    }

    pub fn count_refusal(&self) {
        self.refusals.increment();
    }
}

impl Registry {
    /// Declare it once for the node, and give each shard a clone.
    pub fn limit(&self, setting: &'static str, max: usize) -> Limit {
        let labels = &[("setting", setting)];
        self.max_gauge("firn_limit", "The value of a setting that limits a count.", labels).set(max as i64);
        let used = self.gauge("firn_limit_used", "How much of that limit is taken.", labels);
        Limit { setting, max, used, refusals: self.refusals(setting) }
    }

    /// For a limit of any kind.
    pub fn refusals(&self, setting: &'static str) -> Counter {
        self.counter("firn_limit_refusals_total", "Times that a limit refused something.", &[("setting", setting)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_refuses_until_enough_is_given_back() {
        let registry = Registry::default();
        let limit = registry.limit("max.things", 1);
        let (first, second) = (limit.try_take().unwrap(), limit.overdraw());
        drop(first);
        assert!(limit.try_take().is_none());
        assert!(registry.encode().contains("firn_limit_used{setting=\"max.things\"} 1\n"));
        drop(second);
        assert!(limit.try_take().is_some());
        assert_eq!(registry.totals_by("firn_limit_refusals_total", "setting")["max.things"], 1);
    }
}
