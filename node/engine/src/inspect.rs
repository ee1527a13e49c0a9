//! What a partition holds, and in which tier.

use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

use firn_io::{Space, Stopped, spawn};
use firn_log::{Bounds, Summary};
use firn_records::{Offset, PartitionId};
use futures_channel::oneshot::Sender;

use crate::engine::Engine;
use crate::hosted::Hosted;
use crate::read::{Failure, ReadError};

#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Holdings {
    pub bounds: Bounds,
    pub local_bytes: u64,
    /// What the bucket holds, if anything.
    pub remote: Option<Range<Offset>>,
    pub remote_bytes: u64,
    pub remote_segments: u64,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Segment {
    pub summary: Summary,
    pub is_sealed: bool,
    pub is_local: bool,
    pub is_remote: bool,
}

impl Engine {
    /// `None` for a partition that does not exist.
    pub async fn holdings(self: &Rc<Self>, partitions: Vec<PartitionId>) -> Result<Vec<Option<Holdings>>, Stopped> {
        let look = |_: &Engine, hosted: &Hosted| Holdings {
            bounds: hosted.local.bounds(),
            local_bytes: hosted.local.local_bytes(),
            remote: hosted.remote.offsets(),
            remote_bytes: hosted.remote.size_bytes(),
            remote_segments: hosted.remote.segment_count(),
        };
        self.look_at_each(partitions, look).await
    }

    /// How many partitions this shard owns.
    pub fn partition_count(&self) -> usize {
        self.hosted.borrow().len()
    }

    /// Up to `count` segments of either tier, from the one that holds `from`.
    pub async fn segments(
        self: &Rc<Self>,
        partition: PartitionId,
        from: Offset,
        count: usize,
    ) -> Result<Result<Vec<Segment>, ReadError>, Stopped> {
        let work = move |engine: &Rc<Engine>, _, answer: Sender<_>| {
            let engine = engine.clone();
            spawn(async move { drop(answer.send(vec![engine.segments_here(partition, from, count).await])) });
        };
        Ok(self.scatter(vec![partition], |partition| *partition, work).await?.remove(0))
    }

    async fn segments_here(&self, id: PartitionId, mut from: Offset, count: usize) -> Result<Vec<Segment>, ReadError> {
        let (hosted, mut segments) = (self.hosted(id).ok_or(ReadError::UnknownPartition)?, Vec::new());
        while segments.len() < count {
            let bounds = hosted.local.bounds();
            from = from.max(bounds.start);
            let is_local = from >= bounds.local;
            let next = match is_local {
                true => Ok(hosted.local.with_segments(from, |segments| segments.next().copied())),
                false => hosted.remote.segment_after(from).await,
            };
            match next {
                Ok(Some(summary)) => {
                    from = summary.end_offset;
                    let is_remote = hosted.remote.offsets().is_some_and(|held| held.start < from && from <= held.end);
                    segments.push(Segment {
                        summary,
                        is_sealed: from <= hosted.local.sealed_offset(),
                        is_local,
                        is_remote,
                    });
                }
                Ok(None) if is_local => break,
                Ok(None) => self.explain(&hosted, bounds, Failure::Moved)?,
                Err(error) => self.explain(&hosted, bounds, error.into())?,
            }
        }
        Ok(segments)
    }

    /// The data directory, and the room on its disk if that can be learnt.
    pub async fn disk(&self) -> (PathBuf, Option<Space>) {
        let (path, space) = self.log.space().await;
        (path, space.ok())
    }
}
