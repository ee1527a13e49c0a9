//! What happens to subscriptions by itself: time to live, backlog quotas, measuring, and following the catalog.

use std::cmp::Reverse;
use std::rc::Rc;
use std::time::Duration;

use firn_catalog::QuotaPolicy;
use firn_io::{now, sleep, timeout_at, wall_ms, yield_if_needed};
use firn_records::Offset;

use crate::error::Error;
use crate::host::Host;
use crate::partition::Partition;
use crate::subscription::Subscription;

const ROUND: Duration = Duration::from_secs(1);
/// The subscriptions that may read in one round, and how long they may take. The next round begins with the others.
const READERS_PER_ROUND: usize = 64;
const READ_PATIENCE: Duration = Duration::from_secs(5);
/// Of each metric, on each shard. The largest backlogs are kept.
const MAX_SERIES: usize = 2000;

/// The first entry of a backlog, as it was last seen.
#[derive(Clone, Copy)]
pub(crate) struct Oldest {
    offset: u64,
    pub appended_ms: i64,
    seen_ms: i64,
}

impl Host {
    /// Closes what deleted and terminated topics have, and lets pumps see new limits.
    pub async fn follow_catalog(self: Rc<Self>) {
        loop {
            self.engine.catalog_changed().await;
            let partitions = Vec::from_iter(self.partitions.borrow().values().cloned());
            for partition in partitions {
                if !self.has_topic(partition.own.id().topic) {
                    partition.is_gone.set(true);
                    self.partitions.borrow_mut().remove(&partition.own.id());
                    partition.subscriptions().iter().for_each(|subscription| partition.remove(subscription));
                }
                partition.close_producers_if_due();
                partition.subscriptions().iter().for_each(|subscription| subscription.changed.notify());
            }
        }
    }

    /// Sleeps for as long as there is no subscription.
    pub async fn keep_up(self: Rc<Self>) {
        let mut first = 0;
        while !self.engine.is_closed() {
            let (added, mut subscriptions) = (self.added.notified(), self.subscriptions());
            let (count, mut readers, deadline) = (subscriptions.len(), 0, now() + READ_PATIENCE);
            first %= count.max(1);
            subscriptions.rotate_left(first);
            for subscription in &subscriptions {
                let may_read = readers < READERS_PER_ROUND;
                first += usize::from(may_read);
                if subscription.tidy() && may_read {
                    readers += 1;
                    // A failed read is logged by the engine, and the next round tries again.
                    if timeout_at(deadline, subscription.expire()).await.is_none() {
                        // If it had only the rest of the time, it gets all of the next round's.
                        first -= usize::from(readers > 1);
                        readers = READERS_PER_ROUND;
                    }
                }
                yield_if_needed().await;
            }
            let partitions = Vec::from_iter(self.partitions.borrow().values().cloned());
            partitions.iter().for_each(|partition| partition.close_producers_if_due());
            self.measure(subscriptions);
            drop(partitions);
            if count == 0 {
                added.await;
            }
            sleep(ROUND).await;
        }
    }

    fn measure(&self, mut subscriptions: Vec<Rc<Subscription>>) {
        let metrics = &self.metrics;
        subscriptions.retain(|subscription| !subscription.is_removed.get());
        metrics.subscriptions.set(subscriptions.len() as i64);
        metrics.memory_bytes.set((self.members.used() + self.books.used() + self.windows.used()) as i64);
        // Readers have random names.
        subscriptions.retain(|subscription| subscription.is_durable);
        subscriptions.sort_by_cached_key(|subscription| Reverse(subscription.backlog()));
        let series = |value: fn(&Subscription) -> i64| {
            let row = |it: &Rc<Subscription>| {
                let (topic, index) = (it.partition.own.topic().name.clone(), it.partition.own.id().index.to_string());
                (vec![("topic", topic), ("partition", index), ("subscription", it.name.to_string())], value(it))
            };
            subscriptions.iter().take(MAX_SERIES).map(row).collect()
        };
        metrics.backlog.replace(series(|subscription| subscription.backlog() as i64));
        metrics.backlog_age.replace(series(|subscription| subscription.age_ms() / 1000));
    }
}

impl Partition {
    /// The policy of a quota that keeps producers out, if one is exceeded.
    pub fn exceeded_quota(&self) -> Option<QuotaPolicy> {
        let settings = &self.own.topic().settings;
        let is_large = |limit| self.floor().is_some_and(|floor| self.own.bytes_from(Offset(floor)) > limit);
        let is_old = |limit| self.subscriptions().iter().any(|it| it.is_durable && it.age_ms() > limit);
        let by_size =
            settings.backlog_quota_bytes.limit().is_some_and(is_large).then_some(settings.backlog_bytes_policy);
        let by_age = settings.backlog_quota_ms.limit().is_some_and(is_old).then_some(settings.backlog_ms_policy);
        by_size.into_iter().chain(by_age).find(|policy| *policy != QuotaPolicy::Skip)
    }

    fn close_producers_if_due(&self) {
        if !self.producers.borrow().attached.is_empty()
            && let Err(reason) = self.check_open()
        {
            self.close_producers(&reason);
        }
    }
}

impl Subscription {
    /// Of its oldest message, as last seen.
    pub fn age_ms(&self) -> i64 {
        // One that has been acknowledged since then has stopped ageing.
        let until_ms = |oldest: Oldest| if oldest.offset == self.floor() { wall_ms() } else { oldest.seen_ms };
        self.oldest.get().filter(|_| self.backlog() > 0).map_or(0, |it| (until_ms(it) - it.appended_ms).max(0))
    }

    /// How old, and how large, its backlog may get before the oldest part is skipped.
    fn allowance(&self) -> (Option<i64>, Option<u64>) {
        let settings = &self.partition.own.topic().settings;
        let quota_ms = settings.backlog_quota_ms.limit().filter(|_| settings.backlog_ms_policy == QuotaPolicy::Skip);
        let quota_bytes =
            settings.backlog_quota_bytes.limit().filter(|_| settings.backlog_bytes_policy == QuotaPolicy::Skip);
        (settings.ttl.limit().into_iter().chain(quota_ms).min(), quota_bytes)
    }

    fn backlog_bytes_from(&self, offset: u64) -> u64 {
        self.partition.own.bytes_from(Offset(offset))
    }

    /// Does what takes no read, and returns whether anything else is due.
    fn tidy(self: &Rc<Self>) -> bool {
        self.remove_if_abandoned();
        self.skip_to(self.partition.own.bounds().start.0);
        self.save();
        let has_moved = self.oldest.get().map(|oldest| oldest.offset) != Some(self.floor());
        if has_moved {
            self.dispatcher.borrow_mut().tidy();
        }
        self.charge();
        // A pump that is held back by its shard's memory has nothing else to wake it.
        if self.is_rationed.get() {
            self.changed.notify();
        }
        if self.backlog() == 0 || !self.is_durable || self.is_removed.get() {
            self.oldest.set(None);
            return false;
        }
        let (most_ms, most_bytes) = self.allowance();
        has_moved
            || most_ms.is_some_and(|most_ms| self.age_ms() > most_ms)
            || most_bytes.is_some_and(|most_bytes| self.backlog_bytes_from(self.floor()) > most_bytes)
    }

    /// Learns when its oldest message was appended, if that is not known.
    pub async fn date_oldest(&self) -> Result<(), Error> {
        let floor = self.floor();
        if self.oldest.get().is_none_or(|oldest| oldest.offset != floor) {
            let appended_ms = self.partition.batch_at(floor).await?.map(|batch| batch.append_time_ms());
            self.oldest.set(appended_ms.map(|appended_ms| Oldest { offset: floor, appended_ms, seen_ms: wall_ms() }));
        }
        Ok(())
    }

    async fn expire(self: &Rc<Self>) -> Result<(), Error> {
        self.date_oldest().await?;
        let (most_ms, most_bytes) = self.allowance();
        if let Some(most_ms) = most_ms.filter(|most_ms| self.age_ms() > *most_ms) {
            self.expire_to(self.partition.first_appended_since(self.floor(), wall_ms() - most_ms).await?);
        }
        if let Some(most_bytes) = most_bytes.filter(|most_bytes| self.backlog_bytes_from(self.floor()) > *most_bytes) {
            // To nine tenths, so that it is not due again with the next message.
            let (mut low, mut high) = (self.floor(), self.partition.end());
            while low < high {
                let middle = low.midpoint(high);
                if self.backlog_bytes_from(middle) > most_bytes / 10 * 9 { low = middle + 1 } else { high = middle }
            }
            self.expire_to(low);
        }
        self.date_oldest().await
    }

    pub fn expire_to(self: &Rc<Self>, offset: u64) -> u64 {
        let messages = self.skip_to(offset);
        self.expired.add(messages, 0);
        self.partition.host.metrics.expired.add(messages);
        messages
    }
}
