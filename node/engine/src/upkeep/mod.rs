//! What happens to a partition by itself: segments are sealed by age, compacted, offloaded, evicted and expired.
//!
//! A partition has at most two tasks, and only while there is work: one applies retention to the local log, one brings
//! the bucket up to date. So a silent bucket holds up no local expiry, and an idle partition costs a few comparisons.
//! Compaction is one task for the whole shard, and making room on the disk one for the node.

mod compaction;
mod due;
mod offload;
mod pressure;
mod retention;
mod trim;

use std::rc::Rc;

use firn_io::{Class, sleep, spawn_in, wall_ms, yield_if_needed};

pub(crate) use self::due::{OffloadMemory, Order};
pub(crate) use self::offload::backoff;
use crate::engine::Engine;
use crate::hosted::Hosted;

/// Rounds between two looks for idle producers, which means visiting each of them.
const ROUNDS_PER_PRODUCER_CHECK: u64 = 60;

#[derive(Default)]
struct Totals {
    lag_bytes: u64,
    lag_segments: u64,
    lag_ms: i64,
    pending_ms: i64,
    local_bytes: u64,
    remote_bytes: u64,
    dirty_bytes: u64,
}

impl Engine {
    /// Must not be called before recovery is over on every shard.
    pub(crate) fn start_upkeep(self: &Rc<Self>) {
        let this = self.clone();
        spawn_in(Class::Background, async move {
            for round in 0.. {
                this.go_round(round % ROUNDS_PER_PRODUCER_CHECK == 0).await;
                sleep(this.settings.check_interval.duration()).await;
            }
        });
        let this = self.clone();
        spawn_in(Class::Background, async move {
            loop {
                let sealed = this.log.next_sealed().await;
                this.hosted(sealed).inspect(|hosted| this.tend(hosted, wall_ms()));
            }
        });
        spawn_in(Class::Background, self.clone().keep_compacting());
        if self.shard == self.catalog_shard() {
            spawn_in(Class::Background, self.clone().keep_room());
            spawn_in(Class::Background, self.clone().keep_checking());
        }
    }

    async fn go_round(self: &Rc<Self>, expires_producers: bool) {
        let (now_ms, mut totals) = (wall_ms(), Totals::default());
        let partitions = self.all_hosted();
        for hosted in &partitions {
            self.tend(hosted, now_ms);
            if expires_producers {
                hosted.local.expire_producers(now_ms.saturating_sub(self.settings.producer_expiry.0));
            }
            totals.add(hosted, now_ms);
            yield_if_needed().await;
        }
        let metrics = &self.metrics;
        metrics.partitions.set(partitions.len() as i64);
        let is_remover = self.shard == self.catalog_shard();
        metrics.deleted_topics.set(if is_remover { self.catalog().deleted().len() as i64 } else { 0 });
        metrics.local_bytes.set(totals.local_bytes as i64);
        metrics.remote_bytes.set(totals.remote_bytes as i64);
        metrics.compaction_dirty_bytes.set(totals.dirty_bytes as i64);
        metrics.offload_lag_bytes.set(totals.lag_bytes as i64);
        metrics.offload_lag_segments.set(totals.lag_segments as i64);
        metrics.offload_lag_seconds.set(totals.lag_ms / 1000);
        metrics.offload_pending_seconds.set(totals.pending_ms / 1000);
    }

    pub(crate) fn tend(self: &Rc<Self>, hosted: &Rc<Hosted>, now_ms: i64) {
        if self.is_closed.get() || hosted.is_deleted.get() {
            return;
        }
        let segment_ms = match &hosted.topic.borrow().settings {
            settings if settings.cleanup_policy.compacts => settings.segment_ms.0.min(settings.max_compaction_lag.0),
            settings => settings.segment_ms.0.min(settings.offload_policy().seal_ms.unwrap_or(i64::MAX)),
        };
        let first_append_ms = hosted.local.active_segment().map(|active| active.first_append_ms);
        if first_append_ms.is_some_and(|ms| now_ms.saturating_sub(ms) >= segment_ms || hosted.has_filled_segment()) {
            self.log.roll(&hosted.local);
        }
        hosted.note_offloads(now_ms);
        self.trim_if_due(hosted, now_ms);
        self.offload_if_due(hosted, now_ms);
    }
}

impl Totals {
    fn add(&mut self, hosted: &Hosted, now_ms: i64) {
        self.local_bytes += hosted.local.local_bytes();
        self.remote_bytes += hosted.remote.size_bytes();
        self.dirty_bytes += compaction::dirty_bytes(hosted, now_ms);
        if let Some(since_ms) = hosted.pending_since_ms() {
            self.pending_ms = self.pending_ms.max(now_ms.saturating_sub(since_ms));
        }
        if let Some(due_end) = hosted.due_end(now_ms) {
            hosted.local.with_segments(hosted.remote_end(), |segments| {
                for segment in segments.take_while(|segment| segment.end_offset <= due_end) {
                    self.lag_bytes += segment.size_bytes;
                    self.lag_segments += 1;
                    self.lag_ms = self.lag_ms.max(now_ms - segment.last_append_ms);
                }
            });
        }
    }
}
