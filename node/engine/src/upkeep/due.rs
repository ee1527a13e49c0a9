//! What the offload policy, and an offload by hand, come to for one partition.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use firn_log::Summary;
use firn_records::Offset;

use crate::hosted::Hosted;

/// What a partition remembers of its offloads. A restart forgets it.
#[derive(Default)]
pub(crate) struct OffloadMemory {
    pub order: Cell<Option<Order>>,
    /// The segments that end by it are due, for a drain or to make room.
    urgent_end: Cell<Offset>,
    /// Where the log ended when the last drain took it.
    pub drain_end: Cell<Option<Offset>>,
    /// Of the last attempt to offload.
    pub failure: RefCell<Option<String>>,
    /// Where the bucket has ended and since when, as far back as there are local copies.
    remote_ends: RefCell<VecDeque<(Offset, i64)>>,
}

/// The last offload by hand, and the end of its last segment.
#[derive(Clone, Copy)]
pub(crate) enum Order {
    Pending(Offset),
    Done(Offset),
}

impl Hosted {
    /// Nothing before this is left to offload.
    pub(crate) fn offloaded_end(&self) -> Offset {
        self.remote_end().max(self.local.bounds().local)
    }

    /// The first append to the oldest segment that the bucket lacks, if the topic is tiered.
    pub(super) fn pending_since_ms(&self) -> Option<i64> {
        let from = self.topic.borrow().settings.is_tiered.then(|| self.offloaded_end())?;
        self.local.with_segments(from, |segments| Some(segments.next()?.first_append_ms))
    }

    /// Makes every closed segment due, whatever the thresholds. Returns whether that is news.
    pub(crate) fn hasten(&self) -> bool {
        let end = self.local.closed_offset();
        self.offload.urgent_end.replace(end) < end
    }

    /// The end of the last sealed segment that is due for offload, if any is.
    pub(super) fn due_end(&self, now_ms: i64) -> Option<Offset> {
        let (from, sealed_offset) = (self.offloaded_end(), self.local.sealed_offset());
        let settings = &self.topic.borrow().settings;
        if sealed_offset <= from || !settings.offloads() {
            return None;
        }
        let policy = settings.offload_policy();
        let mut surplus_bytes = match policy.threshold_bytes {
            Some(0) => return Some(sealed_offset),
            Some(kept_bytes) if self.local.local_bytes() > kept_bytes => {
                self.segment_bytes(from, None).saturating_sub(kept_bytes)
            }
            _ => 0,
        };
        let ordered = if let Some(Order::Pending(end)) = self.offload.order.get() { end } else { from };
        let is_old = |time_ms: i64, limit_ms: Option<i64>| limit_ms.is_some_and(|ms| age_ms(time_ms, now_ms) >= ms);
        let mut is_due = |segment: &Summary| {
            let is_surplus = surplus_bytes > 0;
            surplus_bytes = surplus_bytes.saturating_sub(segment.size_bytes);
            is_surplus
                || segment.end_offset <= ordered.max(self.offload.urgent_end.get())
                || is_old(segment.last_append_ms, policy.threshold_ms)
                || is_old(segment.first_append_ms, policy.max_lag_ms)
        };
        self.local.with_segments(from, |segments| {
            let due = segments.take_while(|segment| segment.end_offset <= sealed_offset && is_due(segment));
            due.last().map(|segment| segment.end_offset)
        })
    }

    /// Whether the offload policy would have the open segment sealed for its size.
    pub(crate) fn has_filled_segment(&self) -> bool {
        let limit = self.topic.borrow().settings.offload_policy().seal_bytes;
        limit.is_some_and(|bytes| self.local.active_segment().is_some_and(|active| active.size_bytes >= bytes))
    }

    /// Takes note of how far the bucket reaches. It looks, as a commit can also be adopted long after its attempt.
    pub(crate) fn note_offloads(&self, now_ms: i64) {
        if let Some(Order::Pending(end)) = self.offload.order.get()
            && end <= self.offloaded_end()
        {
            self.offload.order.set(Some(Order::Done(end)));
        }
        let (local, remote_end) = (self.local.bounds().local, self.remote_end());
        let mut remote_ends = self.offload.remote_ends.borrow_mut();
        while remote_ends.front().is_some_and(|&(end, _)| end <= local) {
            remote_ends.pop_front();
        }
        // The bucket has been emptied.
        while remote_ends.back().is_some_and(|&(end, _)| end > remote_end) {
            remote_ends.pop_back();
        }
        if remote_end > remote_ends.back().map_or(local, |&(end, _)| end) {
            remote_ends.push_back((remote_end, now_ms));
        }
    }

    /// How far the local copies have outlived their offloads by the deletion lag.
    pub(super) fn outlived_end(&self, now_ms: i64) -> Option<Offset> {
        let lag_ms = self.topic.borrow().settings.offload_policy().deletion_lag_ms?;
        let remote_ends = self.offload.remote_ends.borrow();
        remote_ends.iter().take_while(|&&(_, time_ms)| age_ms(time_ms, now_ms) >= lag_ms).last().map(|&(end, _)| end)
    }
}

/// A limit of zero must hold even if the clock has gone back.
fn age_ms(time_ms: i64, now_ms: i64) -> i64 {
    now_ms.saturating_sub(time_ms).max(0)
}
