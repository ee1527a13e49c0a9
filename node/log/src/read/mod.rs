//! Reads of segment files: by offset with read-ahead, by time, and whole for offload.

mod extents;

use std::cell::RefCell;
use std::rc::Rc;

use firn_io::{Class, DiskError, spawn_in};
use firn_records::{Batch, Offset};
use futures_util::FutureExt;

use self::extents::Extents;
pub(crate) use self::extents::fault;
use crate::cache::Cache;
use crate::error::ReadError;
use crate::frame::Gathered;
use crate::log::Log;
use crate::partition::Partition;
use crate::segment::{Extent, IndexFile, SealedSegment, SegmentId, SegmentKey, Summary};
use crate::settings::LogBudget;

/// The most that is read ahead of one reader.
const READ_AHEAD_BYTES: usize = 4 << 20;

pub(crate) struct Reads {
    indexes: RefCell<Cache<SegmentKey, Rc<IndexFile>>>,
    extents: Extents,
}

impl Reads {
    pub fn new(budget: &LogBudget) -> Self {
        Self { indexes: RefCell::new(Cache::new(budget.index_bytes)), extents: Extents::new(budget.read_ahead_bytes) }
    }

    pub fn forget(&self, segment: SegmentKey) {
        self.indexes.borrow_mut().remove(&segment);
    }
}

/// An extent, and the segment that it is in.
type Located = (SegmentId, Extent);

impl Log {
    /// Durable batches from the one that holds `offset`, which [`Partition::read_tail`] did not have.
    ///
    /// A damaged frame fails the reads that start between it and the end of its extent; others stop short of it.
    pub async fn read(
        self: &Rc<Self>,
        partition: &Rc<Partition>,
        offset: Offset,
        max_bytes: usize,
    ) -> Result<Gathered, ReadError> {
        loop {
            match self.try_read(partition, offset, max_bytes).await {
                Err(ReadError::Moved) if is_replaced(partition, offset) => {}
                outcome => return outcome,
            }
        }
    }

    async fn try_read(
        self: &Rc<Self>,
        partition: &Rc<Partition>,
        offset: Offset,
        max_bytes: usize,
    ) -> Result<Gathered, ReadError> {
        let max_bytes = max_bytes.min(self.options.budget.read_ahead_bytes / 4);
        let located = self.locate(partition, offset, max_bytes, |_| true).await?;
        let is_sequential = located.first().is_some_and(|first| self.is_loading(partition, first));
        let loads: Vec<_> = located.iter().map(|each| self.load(partition, each)).collect();
        if let Some((_, last)) = located.last() {
            let ahead_bytes = if is_sequential { (2 * max_bytes).min(READ_AHEAD_BYTES) } else { 1 };
            self.read_ahead(partition, last.offsets.end, ahead_bytes);
        }

        let mut gathered = Gathered::new(max_bytes);
        let end = partition.bounds().end;
        for (each, load) in located.iter().zip(loads) {
            let outcome = load.await.and_then(|verified| {
                let frames = verified.from(offset).iter();
                let is_used_up = gathered.extend(frames.take_while(|frame| frame.batch.end_offset() <= end));
                if is_used_up { fault(partition, each, &verified).map(|()| true) } else { Ok(false) }
            });
            if !matches!(outcome, Ok(false)) {
                self.unload(partition, each);
            }
            match outcome {
                Ok(true) => {}
                Err(error) if gathered.batches.is_empty() => return Err(error),
                Ok(false) | Err(_) => break,
            }
        }
        Ok(gathered)
    }

    fn read_ahead(self: &Rc<Self>, partition: &Rc<Partition>, offset: Offset, size_bytes: usize) {
        let (this, owner) = (self.clone(), partition.clone());
        // The reader meets any error itself, when it gets there.
        let mut locate =
            Box::pin(async move { this.locate(&owner, offset, size_bytes, |_| true).await.unwrap_or_default() });
        match (&mut locate).now_or_never() {
            Some(located) => located.iter().for_each(|each| self.load_if_room(partition, each)),
            // An index has to be read first. By then the reader may have passed this range, so its next read goes on.
            None => spawn_in(Class::CatchUp, locate.map(drop)),
        }
    }

    /// The first durable local batch that ends after `from` and has a timestamp of at least `timestamp_ms`.
    pub async fn next_at_time(
        self: &Rc<Self>,
        partition: &Rc<Partition>,
        timestamp_ms: i64,
        from: Offset,
    ) -> Result<Option<Batch>, ReadError> {
        loop {
            match self.try_next_at_time(partition, timestamp_ms, from).await {
                Err(ReadError::Moved) if is_replaced(partition, from) => {}
                outcome => return outcome,
            }
        }
    }

    async fn try_next_at_time(
        self: &Rc<Self>,
        partition: &Rc<Partition>,
        timestamp_ms: i64,
        mut from: Offset,
    ) -> Result<Option<Batch>, ReadError> {
        let is_late = |max_timestamp_ms| max_timestamp_ms >= timestamp_ms;
        let is_durable = |batch: &Batch| batch.end_offset() <= partition.bounds().end;
        while let Some(each) = self.locate(partition, from, 1, is_late).await?.pop() {
            let loaded = self.load(partition, &each).await;
            self.unload(partition, &each);
            let verified = loaded?;
            if let Some(frame) = verified.from(from).iter().find(|frame| is_late(frame.batch.max_timestamp_ms())) {
                return Ok(Some(frame.batch.clone()).filter(is_durable));
            }
            fault(partition, &each, &verified)?;
            from = each.1.offsets.end;
        }
        let state = partition.state.borrow();
        let found = state
            .tail
            .from(from.max(state.replaced_offset))
            .map(|placed| &placed.frame.batch)
            .find(|batch| is_late(batch.max_timestamp_ms()));
        Ok(found.cloned().filter(is_durable))
    }

    /// Up to `count` sealed segments that end after `offset`, once their sealing is durable.
    pub async fn open_sealed(
        &self,
        partition: &Partition,
        offset: Offset,
        count: usize,
    ) -> Result<Vec<SealedSegment>, ReadError> {
        let sealed_offset = partition.sealed_offset();
        let ids: Vec<SegmentId> = partition.with_segments(offset, |segments| {
            let sealed = segments.take_while(|segment| segment.end_offset <= sealed_offset);
            sealed.take(count).map(|summary| partition.state.borrow().id_of(summary)).collect()
        });
        self.settle().await;
        let mut segments = Vec::new();
        for id in &ids {
            match self.open_segment(partition, id).await {
                Ok(segment) => segments.push(segment),
                Err(error) if segments.is_empty() => return Err(error),
                Err(_) => break,
            }
        }
        Ok(segments)
    }

    pub(crate) async fn open_segment(&self, partition: &Partition, id: &SegmentId) -> Result<SealedSegment, ReadError> {
        let file = self.files.for_reading(partition, id).await.map_err(|error| explain(partition, id, error))?;
        Ok(SealedSegment { index: self.index(partition, id).await?, file })
    }

    /// Extents from the one that holds `offset`, of about `size_bytes` in all, that `wanted` accepts by their highest
    /// timestamp. They end where the tail in memory begins, or before a segment that cannot be read.
    async fn locate(
        &self,
        partition: &Partition,
        mut offset: Offset,
        size_bytes: usize,
        wanted: impl Fn(i64) -> bool,
    ) -> Result<Vec<Located>, ReadError> {
        let (mut located, mut total_bytes) = (Vec::new(), 0);
        while total_bytes < size_bytes.max(1) {
            if offset < partition.state.borrow().local_offset() {
                return if located.is_empty() { Err(ReadError::Moved) } else { Ok(located) };
            }
            let next = |segments: &mut dyn Iterator<Item = &Summary>| {
                segments.copied().find(|segment| wanted(segment.max_timestamp_ms))
            };
            let Some(summary) = partition.with_segments(offset, next) else { break };
            let id = partition.state.borrow().id_of(&summary);
            let mut take = |extents: &mut dyn Iterator<Item = Extent>| {
                for extent in extents.filter(|extent| wanted(extent.max_timestamp_ms)) {
                    if total_bytes >= size_bytes.max(1) {
                        break;
                    }
                    total_bytes += extent.size_bytes();
                    located.push((id, extent));
                }
            };
            if summary.end_offset <= partition.sealed_offset() {
                match self.index(partition, &id).await {
                    Ok(index) => take(&mut index.extents(offset)),
                    Err(error) => return if located.is_empty() { Err(error) } else { Ok(located) },
                }
            } else {
                let state = partition.state.borrow();
                let first = &state.open[0];
                let in_memory = state.tail.first().filter(|placed| placed.segment <= first.number());
                let end = match in_memory {
                    Some(placed) if placed.segment < first.number() => break,
                    Some(placed) => (placed.follows, placed.position),
                    None => (first.placed.summary.end_offset, first.placed.end_position),
                };
                // Later open segments are wholly in memory.
                if summary.number == first.number() {
                    take(&mut first.index.extents(offset, end));
                }
                break;
            }
            offset = summary.end_offset;
        }
        Ok(located)
    }

    pub(crate) async fn index(&self, partition: &Partition, segment: &SegmentId) -> Result<Rc<IndexFile>, ReadError> {
        let key = segment.key(partition.id());
        if let Some(index) = self.reads.indexes.borrow_mut().get(&key) {
            return Ok(index);
        }
        let path = segment.index_path(partition.directory());
        let bytes = self.options.disk.read_whole(&path).await?;
        if !partition.state.borrow().holds(segment) {
            return Err(ReadError::Moved);
        }
        let decoded = bytes.ok_or("it is missing".to_owned()).and_then(|bytes| {
            IndexFile::decode(&bytes, partition.id(), &segment.summary).map_err(|error| error.to_string())
        });
        let offsets = segment.summary.base_offset..segment.summary.end_offset;
        let index = Rc::new(decoded.map_err(|reason| ReadError::Damaged { path, offsets, reason })?);
        let memory_bytes = size_of::<IndexFile>() + index.index.memory_bytes() + index.producers.capacity();
        self.reads.indexes.borrow_mut().insert(key, index.clone(), memory_bytes);
        Ok(index)
    }
}

/// Whether a segment that went from under a read at `offset` has a successor to read instead.
fn is_replaced(partition: &Partition, offset: Offset) -> bool {
    partition.state.borrow().local_offset() <= offset
}

/// What a failed call on a segment's file means to a reader.
pub(crate) fn explain(partition: &Partition, segment: &SegmentId, error: DiskError) -> ReadError {
    if !partition.state.borrow().holds(segment) {
        ReadError::Moved
    } else if error.is_missing() || error.is_cut_short() {
        let path = segment.log_path(partition.directory());
        let reason = if error.is_missing() { "it is missing" } else { "it is cut short" };
        ReadError::Damaged {
            path,
            offsets: segment.summary.base_offset..segment.summary.end_offset,
            reason: reason.into(),
        }
    } else {
        ReadError::Disk(error)
    }
}
