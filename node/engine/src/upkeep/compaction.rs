//! Decides which partitions are compacted, and runs their passes one at a time.

use std::rc::Rc;
use std::time::Duration;

use firn_catalog::TopicSettings;
use firn_io::{now, sleep, wall_ms, yield_if_needed};
use firn_log::{PassError, PassOptions, Summary};
use firn_records::Offset;

use crate::engine::Engine;
use crate::hosted::Hosted;

/// A pass that fails has often read much, and will most likely fail again.
const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(600);

/// The part of the memory for compaction that is left to its reads and writes, if that is at most half.
const BUFFER_BYTES: usize = 2 << 20;

/// The sealed segments of a partition that have yet to be compacted.
#[derive(Default)]
struct Dirt {
    size_bytes: u64,
    /// Of those at the front that are old enough.
    cleanable_bytes: u64,
    cleanable_end: Offset,
    first_append_ms: Option<i64>,
}

impl Dirt {
    fn of(hosted: &Hosted, settings: &TopicSettings, now_ms: i64) -> Self {
        let (sealed_offset, lag_ms) = (hosted.local.sealed_offset(), settings.min_compaction_lag.0);
        let is_old = |segment: &Summary| lag_ms <= 0 || now_ms.saturating_sub(segment.newest_ms()) >= lag_ms;
        let mut dirt = Self::default();
        hosted.local.with_segments(hosted.local.cleanliness().clean_offset, |segments| {
            for segment in segments.take_while(|segment| segment.end_offset <= sealed_offset) {
                if dirt.cleanable_bytes == dirt.size_bytes && is_old(segment) {
                    dirt.cleanable_bytes += segment.size_bytes;
                    dirt.cleanable_end = segment.end_offset;
                    dirt.first_append_ms.get_or_insert(segment.first_append_ms);
                }
                dirt.size_bytes += segment.size_bytes;
            }
        });
        dirt
    }
}

pub(super) fn dirty_bytes(hosted: &Hosted, now_ms: i64) -> u64 {
    let settings = &hosted.topic.borrow().settings;
    if settings.cleanup_policy.compacts { Dirt::of(hosted, settings, now_ms).size_bytes } else { 0 }
}

impl Engine {
    /// Every partition that is due gets one pass, the dirtiest first, before any gets another.
    pub(super) async fn keep_compacting(self: Rc<Self>) {
        loop {
            let (mut due, now_ms) = (Vec::new(), wall_ms());
            let compacts = |hosted: &&Rc<Hosted>| hosted.topic.borrow().settings.cleanup_policy.compacts;
            let partitions: Vec<Rc<Hosted>> = self.hosted.borrow().values().filter(compacts).cloned().collect();
            for hosted in partitions {
                due.extend(self.due_pass(&hosted, now_ms).map(|(ratio, _)| (ratio, hosted)));
                yield_if_needed().await;
            }
            if due.is_empty() {
                sleep(self.settings.check_interval.duration()).await;
            }
            due.sort_by(|(one, _), (other, _)| other.total_cmp(one));
            for (_, hosted) in due {
                if let Some((_, options)) = self.due_pass(&hosted, wall_ms()) {
                    self.compact(&hosted, options).await;
                }
            }
        }
    }

    /// The bucket's segments must be the disk's, so nothing is rewritten while it may hold any.
    fn may_compact(&self, hosted: &Hosted) -> bool {
        let settings = &hosted.topic.borrow().settings;
        let is_in_bucket = hosted.remote.offsets().is_some() || hosted.remote.needs_tidying() || hosted.is_fenced.get();
        let is_local = !settings.is_tiered && !is_in_bucket && !hosted.is_offloading.get();
        settings.cleanup_policy.compacts && is_local && !self.is_closed.get() && !hosted.is_deleted.get()
    }

    /// The dirty ratio, and the pass to run, if one is due.
    fn due_pass(&self, hosted: &Hosted, now_ms: i64) -> Option<(f64, PassOptions)> {
        if !self.may_compact(hosted) || hosted.compaction_backoff.get().is_some_and(|(_, until)| now() < until) {
            return None;
        }
        let settings = &hosted.topic.borrow().settings;
        let (cleanliness, dirt) = (hosted.local.cleanliness(), Dirt::of(hosted, settings, now_ms));
        let clean_bytes = cleanliness.sealed_bytes - dirt.size_bytes;
        let ratio = dirt.cleanable_bytes as f64 / (clean_bytes + dirt.cleanable_bytes).max(1) as f64;
        let is_dirty = dirt.first_append_ms.is_some_and(|first_ms| {
            let is_overdue = now_ms.saturating_sub(first_ms) >= settings.max_compaction_lag.0;
            ratio >= settings.min_dirty_ratio.0 || is_overdue || cleanliness.is_unfinished
        });
        let tombstones_until_ms = now_ms.saturating_sub(settings.tombstone_retention.0);
        let has_expired = cleanliness.oldest_tombstone_ms.is_some_and(|kept_ms| kept_ms <= tombstones_until_ms);
        let memory_bytes = self.budget.compaction_bytes;
        let options = PassOptions {
            end_offset: dirt.cleanable_end,
            tombstones_until_ms,
            segment_bytes: settings.segment_bytes.bytes(),
            // A segment expires by its newest record, so merging without end would keep old records for ever.
            merge_span_ms: settings.retention().ms.map_or(i64::MAX, |retention_ms| retention_ms / 4),
            key_map_bytes: memory_bytes - BUFFER_BYTES.min(memory_bytes / 2),
        };
        (is_dirty || has_expired).then_some((ratio, options))
    }

    async fn compact(self: &Rc<Self>, hosted: &Rc<Hosted>, options: PassOptions) {
        // A pass that was planned under other settings could remove what the new ones keep.
        let holds = |settings: &TopicSettings| (settings.min_compaction_lag.0, settings.tombstone_retention.0);
        let planned = holds(&hosted.topic.borrow().settings);
        let is_wanted = || self.may_compact(hosted) && holds(&hosted.topic.borrow().settings) == planned;
        hosted.is_compacting.set(true);
        let (report, outcome) = self.log.compact(&hosted.local, options, &is_wanted).await;
        hosted.is_compacting.set(false);

        self.metrics.compaction_read_bytes.add(report.read_bytes);
        self.metrics.compaction_removed_bytes.add(report.removed_bytes);
        match outcome {
            Ok(()) => {
                self.metrics.compaction_passes.increment();
                hosted.compaction_backoff.set(None);
            }
            Err(PassError::Unwanted) => {}
            Err(error) => {
                self.metrics.compaction_errors.increment();
                hosted.complain(format_args!("cannot compact, and will keep trying: {error}"));
                let last = hosted.compaction_backoff.get();
                let pause = last.map_or(FIRST_BACKOFF, |(pause, _)| (pause * 2).min(LONGEST_BACKOFF));
                hosted.compaction_backoff.set(Some((pause, now() + pause)));
            }
        }
        if let Some(offset) = report.undecoded {
            hosted.complain(format_args!(
                "the batch at offset {offset} cannot be decoded, so compaction keeps it and every tombstone after it"
            ));
        }
        self.tend(hosted, wall_ms());
    }
}
