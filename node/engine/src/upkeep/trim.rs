//! Applies retention to the local log: expiry moves its start, and eviction drops local copies of offloaded segments.
//! The remote tier follows the start afterwards.

use std::rc::Rc;

use firn_io::{Class, spawn_in, wall_ms};
use firn_records::Offset;

use super::retention::Surplus;
use crate::engine::Engine;
use crate::hosted::Hosted;

/// What is beyond the total retention. A segment that is in both tiers counts once.
fn surplus(hosted: &Hosted, now_ms: i64) -> Surplus {
    Surplus::of(hosted.topic.borrow().settings.retention(), now_ms, || {
        hosted.remote.size_bytes() + hosted.segment_bytes(hosted.remote_end(), None)
    })
}

/// How far the segments that are only local expire, once all remote ones have.
fn local_expiry(hosted: &Hosted, surplus: Surplus) -> Option<Offset> {
    let surplus = Surplus { bytes: surplus.bytes.saturating_sub(hosted.remote.size_bytes()), ..surplus };
    hosted.local.with_segments(hosted.remote_end(), |segments| surplus.reach(segments, hosted.local.sealed_offset()))
}

/// How far local retention reaches: through the offloaded segments, and into the open one if that is next.
fn local_surplus_end(hosted: &Hosted, now_ms: i64) -> Option<Offset> {
    let settings = &hosted.topic.borrow().settings;
    let surplus = Surplus::of(settings.local_retention(), now_ms, || hosted.local.local_bytes());
    let limit = hosted.remote_end().max(hosted.local.bounds().start);
    let reach = |segments: &mut dyn Iterator<Item = &firn_log::Summary>| surplus.reach(segments, limit);
    let end = settings.offloads().then(|| hosted.local.with_segments(Offset(0), reach))??;
    // A sealed segment may wait long for its threshold, and until then there is nothing to do about it.
    let is_open = hosted.local.active_segment().is_some_and(|active| end > active.base_offset);
    (is_open || end.min(hosted.remote_end()) > hosted.local.bounds().local).then_some(end)
}

/// Where the log starts once the records that are only in the bucket are given up, if they are to be.
fn forsaken(hosted: &Hosted) -> Option<Offset> {
    let bounds = hosted.local.bounds();
    (bounds.start < bounds.local && hosted.topic.borrow().settings.drops_remote()).then_some(bounds.local)
}

/// The end of the oldest local segment, if the log starts at or after it.
fn overtaken(hosted: &Hosted) -> Option<Offset> {
    let oldest_end = hosted.local.with_segments(Offset(0), |segments| Some(segments.next()?.end_offset));
    oldest_end.filter(|&end| end <= hosted.local.bounds().start)
}

/// How much of what has `expired` may go: whole segments that nobody has yet to read.
async fn unheld(hosted: &Hosted, expired: Option<Offset>) -> Option<Offset> {
    let Some(hold) = hosted.hold.get().filter(|hold| Some(*hold) < expired) else { return expired };
    let held = match hold < hosted.local.bounds().local {
        true => hosted.remote.segment_after(hold).await.ok()?,
        false => hosted.local.with_segments(hold, |segments| segments.next().copied()),
    };
    // A reader may have gone back meanwhile.
    held.map(|segment| segment.base_offset).filter(|_| hosted.hold.get().is_none_or(|now| now >= hold))
}

impl Engine {
    pub(super) fn trim_if_due(self: &Rc<Self>, hosted: &Rc<Hosted>, now_ms: i64) {
        if hosted.is_trimming.get() {
            return;
        }
        let surplus = surplus(hosted, now_ms);
        let expires = match hosted.remote.offsets() {
            _ if hosted.hold.get().is_some_and(|hold| hold <= hosted.local.bounds().start) => false,
            Some(_) => hosted.remote.may_expire(surplus.bytes, surplus.before_ms),
            None => local_expiry(hosted, surplus).is_some(),
        };
        if expires || overtaken(hosted).or(forsaken(hosted)).is_some() || self.eviction(hosted, now_ms).is_some() {
            hosted.is_trimming.set(true);
            let (this, hosted) = (self.clone(), hosted.clone());
            spawn_in(Class::Background, async move {
                let has_trimmed = this.trim(&hosted).await;
                hosted.is_trimming.set(false);
                if has_trimmed {
                    this.tend(&hosted, wall_ms());
                }
            });
        }
    }

    /// Not while there is any sign that the bucket is not as this node left it.
    pub(crate) fn may_evict(&self, hosted: &Hosted) -> bool {
        let trusts_bucket = self.owns_prefix.get() && !hosted.is_fenced.get() && !hosted.is_in_doubt.get();
        let is_emptying = hosted.is_clearing.get() || hosted.remote.may_have_shrunk() || hosted.is_half_cleared();
        trusts_bucket && !is_emptying
    }

    fn eviction(&self, hosted: &Hosted, now_ms: i64) -> Option<Offset> {
        self.may_evict(hosted).then(|| local_surplus_end(hosted, now_ms).max(hosted.outlived_end(now_ms)))?
    }

    /// How far local copies can go to make room. A topic that is paused keeps them: its tiering may be about to end.
    pub(super) fn evictable_end(&self, hosted: &Hosted) -> Option<Offset> {
        (hosted.topic.borrow().settings.offloads() && self.may_evict(hosted)).then(|| hosted.trusted_end())
    }

    /// Evicts the offloaded segments that end by `end`, whatever the topic's retention, unless it is being trimmed.
    pub(super) async fn evict_early(&self, hosted: &Hosted, end: Offset) {
        let is_free = !hosted.is_trimming.get() && !hosted.is_deleted.get() && !self.is_closed.get();
        let Some(end) = self.evictable_end(hosted).filter(|_| is_free).map(|limit| limit.min(end)) else { return };
        self.metrics.early_eviction_bytes.add(hosted.segment_bytes(Offset(0), Some(end)));
        hosted.is_trimming.set(true);
        if let Err(error) = self.log.trim(&hosted.local, hosted.local.bounds().start, end).await {
            hosted.complain(error);
        }
        hosted.is_trimming.set(false);
    }

    /// Whether the bucket has just answered. If not it is asked by another task, which expiry does not wait for.
    fn bucket_allows_eviction(self: &Rc<Self>, hosted: &Rc<Hosted>) -> bool {
        let outcome = self.probe.outcome();
        if outcome.is_none() && !hosted.is_probing.replace(true) {
            let (this, hosted) = (self.clone(), hosted.clone());
            spawn_in(Class::Background, async move {
                let is_reached = this.reaches_bucket().await;
                hosted.is_probing.set(false);
                if is_reached {
                    this.tend(&hosted, wall_ms());
                }
            });
        }
        outcome == Some(true)
    }

    /// Returns whether anything went.
    async fn trim(self: &Rc<Self>, hosted: &Rc<Hosted>) -> bool {
        let now_ms = wall_ms();
        let expired = unheld(hosted, self.expiry(hosted, now_ms).await).await;
        let (overtaken, forsaken) = (overtaken(hosted), forsaken(hosted));
        let expired = expired.max(overtaken).max(forsaken).unwrap_or_default();
        let evicted = self.eviction(hosted, now_ms).unwrap_or_default();
        // Retention that reaches the active segment seals it, and takes it in a later round.
        if hosted.local.active_segment().is_some_and(|active| expired.max(evicted) > active.base_offset) {
            self.log.roll(&hosted.local);
        }
        let start = expired.min(hosted.local.sealed_offset());
        // The promise that a local copy goes only once the remote one is committed rests on this line,
        // and on `evictable_end`.
        let local = evicted.min(hosted.trusted_end());
        let before = hosted.local.bounds();
        // While the bucket is down, local copies are the only ones that can be read.
        let waits = local > before.local.max(start) && !self.bucket_allows_eviction(hosted);
        let local = if waits { before.local } else { local };
        let has_surplus = start > before.start || local > before.local || overtaken.is_some_and(|end| end <= start);
        let is_due = has_surplus && !self.is_closed.get() && !hosted.is_deleted.get();
        if is_due && let Err(error) = self.log.trim(&hosted.local, start.max(before.start), local).await {
            hosted.complain(error);
        }
        is_due
    }

    async fn expiry(&self, hosted: &Hosted, now_ms: i64) -> Option<Offset> {
        let surplus = surplus(hosted, now_ms);
        let Some(remote) = hosted.remote.offsets() else { return local_expiry(hosted, surplus) };
        if !hosted.remote.may_expire(surplus.bytes, surplus.before_ms) {
            return None;
        }
        let local = local_expiry(hosted, surplus);
        let reached = hosted.remote.expiry_point(surplus.bytes, surplus.before_ms).await;
        let reached = reached.inspect_err(|error| hosted.complain(error)).ok()?;
        // If segments went meanwhile, the surplus has been spent twice.
        if hosted.remote.offsets()?.start != remote.start {
            return None;
        }
        Some(if reached == remote.end { local.unwrap_or(reached) } else { reached })
    }
}
