//! What an operator can have done to a partition now, ahead of its settings: expire records, and offload them.

use std::collections::BTreeSet;
use std::rc::Rc;

use firn_catalog::{Alteration, Catalog, Change, TieringOrigin, Topic, TopicError, TopicSettings};
use firn_io::{Stopped, spawn, wall_ms};
use firn_records::{Offset, PartitionId, TopicId};
use futures_channel::oneshot::Sender;
use futures_util::future::join_all;

use crate::engine::Engine;
use crate::hosted::Hosted;
use crate::upkeep::Order;

#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum OrderError {
    #[error("there is no such partition")]
    UnknownPartition,
    #[error("the partition ends at offset {0}")]
    BeyondEnd(Offset),
    #[error("the topic is compacted, and its cleanup.policy does not delete")]
    CompactedOnly,
    #[error("the topic cannot be offloaded: {0}")]
    NotTiered(String),
    #[error("the topic's offload is paused: set remote.log.copy.disable=false")]
    OffloadPaused,
    #[error("the node is stopping")]
    Stopping,
}

/// How a partition's last offload by hand stands, since the node's start.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum OffloadStatus {
    NotRun,
    Running,
    /// `end` is the first offset that it did not take.
    Success {
        end: Offset,
    },
    /// It goes on by itself once the cause is gone.
    Error(String),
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

    /// Has all of each partition offloaded, its open segment too, and returns where the bucket will then end. Like
    /// [`Self::offload_before`], it pays no heed to thresholds and turns tiering on.
    pub async fn offload_now(self: &Rc<Self>, partitions: Vec<PartitionId>) -> Result<Vec<Outcome>, Stopped> {
        self.order_offloads(partitions, None).await
    }

    /// Has the sealed segments that end by `end` offloaded, whatever the thresholds, and returns where the last of
    /// them ends. It turns tiering on for the topic.
    pub async fn offload_before(self: &Rc<Self>, partition: PartitionId, end: Offset) -> Result<Outcome, Stopped> {
        Ok(self.order_offloads(vec![partition], Some(end)).await?.remove(0))
    }

    pub async fn offload_status(
        self: &Rc<Self>,
        partition: PartitionId,
    ) -> Result<Result<OffloadStatus, OrderError>, Stopped> {
        Ok(self.look_at_each(vec![partition], Engine::status_of).await?.remove(0).ok_or(OrderError::UnknownPartition))
    }

    async fn order_offloads(
        self: &Rc<Self>,
        partitions: Vec<PartitionId>,
        end: Option<Offset>,
    ) -> Result<Vec<Outcome>, Stopped> {
        // Tiering that rests on a policy alone would end with that policy.
        let needs_mark = |id: &TopicId| {
            let is_unsure = |it: &TopicSettings| !it.is_tiered || it.tiering_origin == TieringOrigin::Derived;
            self.catalog().topic_by_id(*id).is_some_and(|topic| is_unsure(&topic.settings))
        };
        let known = partitions.iter().filter(|partition| self.owner(**partition).is_some());
        let mut refusals = Vec::new();
        for id in BTreeSet::from_iter(known.map(|partition| partition.topic).filter(needs_mark)) {
            let outcome = self.edit_catalog(move |catalog| turn_tiering_on(catalog, id)).await?;
            refusals.extend(outcome.err().map(|error| (id, error)));
        }
        let work = move |engine: &Rc<Engine>, partitions: Vec<PartitionId>, answer: Sender<_>| {
            let order = |partition: PartitionId| match refusals.iter().find(|(id, _)| *id == partition.topic) {
                Some((_, error)) => Err(error.clone()),
                None => engine.offload_one(partition, end),
            };
            drop(answer.send(partitions.into_iter().map(order).collect()));
        };
        self.scatter(partitions, |partition| *partition, work).await
    }

    fn offload_one(self: &Rc<Self>, partition: PartitionId, end: Option<Offset>) -> Outcome {
        let hosted = self.hosted(partition).ok_or(OrderError::UnknownPartition)?;
        check_offloads(&hosted.topic.borrow())?;
        if end.is_none() {
            self.log.roll(&hosted.local);
        }
        let open = hosted.local.active_segment().map(|active| active.base_offset);
        let limit = end.into_iter().chain(open).min().unwrap_or(Offset(u64::MAX));
        let last = hosted.local.with_segments(Offset(0), |segments| {
            segments.map(|segment| segment.end_offset).take_while(|&end| end <= limit).last()
        });
        let end = last.unwrap_or(limit.min(hosted.local.bounds().local));
        let earlier = if let Some(Order::Pending(earlier)) = hosted.offload.order.get() { earlier } else { end };
        hosted.offload.order.set(Some(Order::Pending(end.max(earlier))));
        hosted.offload.failure.take();
        self.tend(&hosted, wall_ms());
        Ok(end)
    }

    fn status_of(&self, hosted: &Hosted) -> OffloadStatus {
        hosted.note_offloads(wall_ms());
        let failure = match (hosted.offload.order.get(), check_offloads(&hosted.topic.borrow())) {
            (None, _) => return OffloadStatus::NotRun,
            (Some(Order::Done(end)), _) => return OffloadStatus::Success { end },
            (_, Err(error)) => Some(error.to_string()),
            _ => self.offload_failure(hosted),
        };
        failure.map_or(OffloadStatus::Running, OffloadStatus::Error)
    }

    /// What keeps a tiered partition's segments from the bucket, if anything does.
    pub(crate) fn offload_failure(&self, hosted: &Hosted) -> Option<String> {
        match hosted.is_fenced.get() {
            true => Some("another writer has replaced the partition's head in the bucket".into()),
            false => self.prefix_failure().or_else(|| hosted.offload.failure.borrow().clone()),
        }
    }
}

fn turn_tiering_on(catalog: &mut Catalog, id: TopicId) -> Result<(), OrderError> {
    match catalog.change(Change::Alter(id, Alteration { offloads_by_hand: true, ..Default::default() }), id) {
        Ok(topic) => check_offloads(&topic),
        Err(TopicError::Unknown) => Err(OrderError::UnknownPartition),
        Err(error) => Err(OrderError::NotTiered(error.to_string())),
    }
}

fn check_offloads(topic: &Topic) -> Result<(), OrderError> {
    let reason = match &topic.settings {
        settings if settings.offloads() => return Ok(()),
        settings if settings.is_tiered => return Err(OrderError::OffloadPaused),
        settings if settings.cleanup_policy.compacts => "it is compacted",
        _ if !topic.is_persistent() => "it is non-persistent",
        _ => "its remote.storage.enable is false",
    };
    Err(OrderError::NotTiered(reason.into()))
}
