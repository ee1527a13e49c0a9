//! Drops the oldest segments from the head.

use firn_io::random_id;
use firn_records::Offset;

use crate::format::{AttemptId, Head, Link};
use crate::{RemoteLog, TierError};

/// One commit drops about this many segments and pages, so that a head stays small however much expires at once.
const DROPS_PER_COMMIT: usize = 256;

impl RemoteLog {
    /// Whether the oldest segment fits in `excess_bytes`, or has nothing as new as `before_ms`.
    pub fn may_expire(&self, excess_bytes: u64, before_ms: i64) -> bool {
        self.head().links.first().is_some_and(|oldest| oldest.is_expirable(excess_bytes, before_ms))
    }

    /// Walks from the oldest segment while [`Self::may_expire`] would hold, each using up its size of the excess.
    /// Returns the end of the last such segment, or the present start.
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
                stack.extend(self.page(&link).await?.0.iter().rev());
            }
        }
        Ok(point)
    }

    /// Commits `log_start`, drops the segments that end by it, and deletes their objects. A long run of them takes
    /// several commits, so after a failure the start may have moved part of the way.
    pub async fn expire_before(&self, log_start: Offset) -> Result<(), TierError> {
        loop {
            self.tidy().await?;
            if self.head().log_start >= log_start {
                return Ok(());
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
            self.tidy().await?;
            let Some(offsets) = self.offsets() else { return Ok(()) };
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
        while let Some(&oldest) = head.links.first() {
            if !oldest.is_segment() {
                head.drop_first(&self.page(&oldest).await?.0);
            } else if oldest.summary.end_offset > log_start {
                break;
            } else if head.garbage.len() < DROPS_PER_COMMIT {
                head.drop_first(&[]);
            } else {
                head.log_start = oldest.summary.base_offset;
                return Ok(());
            }
        }
        head.log_start = log_start;
        Ok(())
    }
}
