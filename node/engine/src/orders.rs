//! What an operator can have done to a partition now, ahead of its settings: expire records, and offload them.

use std::rc::Rc;

use firn_io::{Stopped, spawn};
use firn_records::{Offset, PartitionId};
use futures_channel::oneshot::Sender;
use futures_util::future::join_all;

use crate::engine::Engine;

#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
pub enum OrderError {
    #[error("there is no such partition")]
    UnknownPartition,
    #[error("the partition ends at offset {0}")]
    BeyondEnd(Offset),
    #[error("the topic is compacted, and its cleanup.policy does not delete")]
    CompactedOnly,
    #[error("the topic is not tiered: set remote.storage.enable=true")]
    NotTiered,
    #[error("the topic's offload is paused: set remote.log.copy.disable=false")]
    OffloadPaused,
    #[error("the node is stopping")]
    Stopping,
}

type Outcome = Result<Offset, OrderError>;

impl Engine {
    /// Moves each partition's start up to an offset, or with `None` to its end, durably, and returns the new start.
    /// The segments before it leave both tiers in the background.
    pub async fn expire_before(
        self: &Rc<Self>,
        starts: Vec<(PartitionId, Option<Offset>)>,
    ) -> Result<Vec<Outcome>, Stopped> {
        let work = |engine: &Rc<Engine>, starts: Vec<(PartitionId, Option<Offset>)>, answer: Sender<_>| {
            let engine = engine.clone();
            spawn(async move {
                let each = starts.into_iter().map(|(partition, start)| engine.expire_one(partition, start));
                drop(answer.send(join_all(each).await));
            });
        };
        self.scatter(starts, |(partition, _)| *partition, work).await
    }

    async fn expire_one(&self, partition: PartitionId, start: Option<Offset>) -> Outcome {
        let hosted = self.hosted(partition).ok_or(OrderError::UnknownPartition)?;
        let (policy, end) = (hosted.topic.borrow().settings.cleanup_policy, hosted.local.bounds().end);
        match start.unwrap_or(end) {
            _ if self.is_closed.get() => Err(OrderError::Stopping),
            _ if policy.compacts && !policy.deletes => Err(OrderError::CompactedOnly),
            start if start > end => Err(OrderError::BeyondEnd(end)),
            start => Ok(self.log.move_start(&hosted.local, start).await),
        }
    }

    /// Seals each partition's open segment, so that it is offloaded, and returns where the bucket will then end.
    pub async fn offload_now(self: &Rc<Self>, partitions: Vec<PartitionId>) -> Result<Vec<Outcome>, Stopped> {
        let work = |engine: &Rc<Engine>, partitions: Vec<PartitionId>, answer: Sender<_>| {
            drop(answer.send(partitions.into_iter().map(|partition| engine.offload_one(partition)).collect()));
        };
        self.scatter(partitions, |partition| *partition, work).await
    }

    fn offload_one(&self, partition: PartitionId) -> Outcome {
        let hosted = self.hosted(partition).ok_or(OrderError::UnknownPartition)?;
        let settings = &hosted.topic.borrow().settings;
        if !settings.offloads() {
            return Err(if settings.is_tiered { OrderError::OffloadPaused } else { OrderError::NotTiered });
        }
        self.log.roll(&hosted.local);
        Ok(hosted.local.bounds().end)
    }
}
