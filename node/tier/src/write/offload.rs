//! Adds sealed segments to the head.

use firn_io::{now, random_id};
use firn_log::SealedSegment;

use super::sweep::OFFLOAD_GARBAGE_LIMIT;
use crate::format::{AttemptId, Garbage, Link};
use crate::requests::each_to_its_end;
use crate::{RemoteLog, TierError};

impl RemoteLog {
    /// Uploads consecutive segments and commits them with one swap. Those that the head holds already, or has expired,
    /// are skipped. The first of the rest must start at the head's end, unless the head holds no segment.
    pub async fn offload(&self, segments: &[SealedSegment]) -> Result<(), TierError> {
        self.try_offload(segments).await.inspect_err(|_| self.tier.count_offload_error())
    }

    async fn try_offload(&self, segments: &[SealedSegment]) -> Result<(), TierError> {
        let start = now();
        self.make_way(OFFLOAD_GARBAGE_LIMIT).await?;
        let end_offset = self.head().end_offset();
        let held = segments.iter().take_while(|segment| segment.summary().end_offset <= end_offset).count();
        let segments = &segments[held..];
        if segments.is_empty() {
            return Ok(());
        }

        let attempt = AttemptId(random_id());
        self.intend(attempt, self.plan(attempt, segments)?).await?;
        let uploads = segments.iter().map(|segment| self.upload_segment(attempt, self.tier.claim, segment));
        let links = each_to_its_end(uploads, self.tier.uploads.concurrency()).await?;
        let mut head = self.draft(attempt);
        let first = links[0].summary.base_offset;
        head.encrypted_from = self.tier.keys().map(|_| head.encrypted_from.map_or(first, |from| from.min(first)));
        self.remote_folder().store_pages(head.append(self.id, &links)).await?;
        self.commit(head).await?;
        self.tier.metrics.offload_latency.record(start.elapsed());
        Ok(())
    }

    /// Every object that the attempt will write. The names of its pages depend on offsets alone.
    fn plan(&self, attempt: AttemptId, segments: &[SealedSegment]) -> Result<Vec<Garbage>, TierError> {
        let mut head = self.draft(attempt);
        let links: Vec<Link> = segments.iter().map(|segment| Link::segment(attempt, *segment.summary())).collect();
        let follows = head.links.is_empty() || links[0].summary.base_offset == head.end_offset();
        if !follows || !Link::are_consecutive(&links) {
            return Err(TierError::Local(format!(
                "cannot offload the segments from {}: they do not follow on from offset {} without a gap; put the \
                 missing segment back",
                segments[0].path().display(),
                head.end_offset()
            )));
        }
        let pages = head.append(self.id, &links).into_iter().map(|(name, _)| Garbage { name, has_uploads: false });
        let data = links.iter().zip(segments).map(|(link, segment)| Garbage {
            name: link.name(),
            has_uploads: self.tier.uploads.may_take_parts(segment),
        });
        Ok(data.chain(pages).collect())
    }
}
