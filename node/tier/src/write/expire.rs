//! Drops the oldest segments from the head.

use firn_io::random_id;
use firn_records::Offset;

use super::sweep::EXPIRY_GARBAGE_LIMIT;
use crate::format::{AttemptId, Garbage, Head, Link};
use crate::{RemoteLog, TierError};

/// One commit drops about this many segments and pages, so that a head stays small however much expires at once.
const DROPS_PER_COMMIT: usize = 256;

impl RemoteLog {
    /// Whether the oldest segment fits in `excess_bytes`, or has nothing as new as `before_ms`.
    pub fn may_expire(&self, excess_bytes: u64, before_ms: i64) -> bool {
        self.head().links.first().is_some_and(|oldest| oldest.is_expirable(excess_bytes, before_ms))
    }

    /// Walks from the oldest segment while [`Self::may_expire`] would hold, each using up its size of the excess.
    /// Returns the end of the last such segment, or the present start. A damaged page goes whole or not at all.
    pub async fn expiry_point(&self, mut excess_bytes: u64, before_ms: i64) -> Result<Offset, TierError> {
        let head = self.head();
        let mut point = head.offsets().map_or(head.log_start, |offsets| offsets.start);
        let mut stack: Vec<Link> = head.links.iter().rev().copied().collect();
        while let Some(link) = stack.pop() {
            if link.is_expirable(excess_bytes, before_ms) {
                excess_bytes = excess_bytes.saturating_sub(link.summary.size_bytes);
                point = link.summary.end_offset;
            } else if link.is_segment() {
                break;
            } else {
                match self.page(&link).await {
                    Err(TierError::Damaged(_)) => break,
                    page => stack.extend(page?.0.iter().rev()),
                }
            }
        }
        Ok(point)
    }

    /// Commits `log_start`, drops the segments that end by it, and deletes their objects. A long run of them takes
    /// several commits, so after a failure the start may have moved part of the way.
    pub async fn expire_before(&self, log_start: Offset) -> Result<(), TierError> {
        loop {
            self.make_way(EXPIRY_GARBAGE_LIMIT).await?;
            if self.head().log_start >= log_start {
                return self.tidy().await;
            }
            let mut head = self.draft(AttemptId(random_id()));
            self.cut(&mut head, log_start).await?;
            self.intend(head.attempt, Vec::new()).await?;
            self.commit(head).await?;
        }
    }

    /// Drops the oldest segments, whatever the log start, until none is left. Then segments from `log_start` on may be
    /// offloaded again. After a failure the head may begin later than the log does.
    pub async fn clear(&self, log_start: Offset) -> Result<(), TierError> {
        loop {
            self.make_way(EXPIRY_GARBAGE_LIMIT).await?;
            let Some(offsets) = self.offsets() else { return self.tidy().await };
            let mut head = self.draft(AttemptId(random_id()));
            self.cut(&mut head, offsets.end).await?;
            if head.links.is_empty() {
                head.log_start = log_start;
            }
            self.intend(head.attempt, Vec::new()).await?;
            self.commit(head).await?;
        }
    }

    async fn cut(&self, head: &mut Head, log_start: Offset) -> Result<(), TierError> {
        let garbage_limit = head.garbage.len() + DROPS_PER_COMMIT;
        // The head as it last was with a segment in front.
        let mut sound = head.clone();
        while let Some(&oldest) = head.links.first() {
            let has_expired = oldest.summary.end_offset <= log_start;
            if !oldest.is_segment() {
                match self.page(&oldest).await {
                    Err(error @ TierError::Damaged(_)) if has_expired => {
                        tracing::warn!("the segments of an expired page are found by a listing instead: {error}");
                        head.garbage.extend(self.list_below(&oldest).await?);
                        head.drop_first(&[]);
                    }
                    // The segment before it stays until the whole page has expired.
                    Err(TierError::Damaged(_)) => {
                        *head = sound;
                        break;
                    }
                    page => head.drop_first(&page?.0),
                }
            } else if !has_expired {
                break;
            } else if head.garbage.len() < garbage_limit {
                if head.links.get(1).is_some_and(|next| !next.is_segment()) {
                    sound = head.clone();
                }
                head.drop_first(&[]);
            } else {
                head.log_start = head.log_start.max(oldest.summary.base_offset);
                return Ok(());
            }
        }
        head.log_start = log_start;
        Ok(())
    }

    /// The segments and pages below a page, by the offsets in their keys.
    async fn list_below(&self, page: &Link) -> Result<Vec<Garbage>, TierError> {
        let listed = self.remote_folder().list(page.offsets()).await?;
        let mut names = Vec::from_iter(listed.iter().map(|each| each.name).filter(|name| name.height < page.height));
        names.dedup();
        Ok(names.into_iter().map(|name| Garbage { name, has_uploads: false }).collect())
    }
}
