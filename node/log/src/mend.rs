//! Mends the segments of a running log. Neither compaction nor another mend of the partition may overlap a call.

use std::rc::Rc;
use std::time::Duration;

use firn_io::{DiskError, random_u64, timeout};
use firn_records::{Epoch, Offset};

use crate::draft::Draft;
use crate::partition::Producers;
use crate::segment::SegmentId;
use crate::{Frame, LocalFrames, Log, Partition, ReadError, SealedSegment, Stretch, Summary};

/// Why a mend was not made. The segment is as it was.
#[derive(Clone, Debug, thiserror::Error)]
pub enum MendError {
    #[error("no sealed local segment starts at offset {0} any longer: check again")]
    Gone(Offset),
    #[error("the new copy of a segment does not go on from offset {0} to the segment's end")]
    Misplaced(Offset),
    #[error("the disk is full: make room, and repair again")]
    DiskFull,
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Disk(#[from] DiskError),
}

/// A new copy of a segment, with its number and offsets. It is given stretches that cover those, in order.
pub struct Rewrite<'a> {
    /// That of the empty batch for lost offsets. It follows the frames, so set it if the first ones may be lost.
    pub epoch: Epoch,
    log: &'a Log,
    partition: &'a Partition,
    /// The version that it is to replace. A scratch copy has none.
    old: Option<SegmentId>,
    id: SegmentId,
    draft: Draft<'a>,
    reached: Offset,
    producers: EndState,
}

/// The producer state at a segment's end.
enum EndState {
    Known(Vec<u8>),
    Rebuilt(Producers),
}

impl EndState {
    fn note(&mut self, stretch: &Stretch) {
        if let (Self::Rebuilt(producers), Stretch::Sound { frames, .. }) = (self, stretch) {
            frames.iter().for_each(|frame| producers.note_frame(frame));
        }
    }

    fn encode(self) -> Vec<u8> {
        match self {
            Self::Known(bytes) => bytes,
            Self::Rebuilt(producers) => producers.encode(),
        }
    }
}

impl Log {
    /// Seals all that the partition has so far, durably, whatever has become of its files. Only then can it be mended.
    pub async fn seal_now(self: &Rc<Self>, partition: &Rc<Partition>) -> Result<(), MendError> {
        self.roll(partition);
        self.write_if_due(partition);
        let end_offset = partition.closed_offset();
        let is_over = || partition.is_dropped.get() || partition.sealed_offset() >= end_offset;
        while timeout(Duration::from_secs(5), self.write_behind.progress.until(is_over)).await.is_none() {
            if self.is_disk_full() {
                return Err(MendError::DiskFull);
            }
        }
        self.settle().await;
        Ok(())
    }

    /// Writes the index of the sealed segment at `base` from its frames, which must all be sound.
    ///
    /// Unless the old index can be read, the producer state is that of the segment before plus these frames. If that
    /// one is not here either, it lacks the producers that were silent throughout this segment. Only a restore uses it.
    pub async fn rebuild_index(&self, partition: &Partition, base: Offset) -> Result<(), MendError> {
        let id = sealed_at(partition, base)?;
        let segment = partition.local_segment(id, None);
        let mut producers = self.end_state(partition, &id).await;
        let mut frames = LocalFrames::of(&self.options.disk, partition.id(), &segment).await?;
        while let Some(stretch) = frames.next().await? {
            producers.note(&stretch);
            if let Stretch::Lost { offsets, reason } = stretch {
                still_holds(partition, &id)?;
                return Err(ReadError::Damaged { path: segment.log_path, offsets, reason }.into());
            }
        }
        still_holds(partition, &id)?;
        let bytes = frames.into_index(producers.encode()).encode(partition.id());
        self.options.disk.write_whole(&segment.index_path, &bytes).await?;
        self.reads.forget(id.key(partition.id()));
        if still_holds(partition, &id).is_err() {
            self.options.disk.remove(&segment.index_path).await?;
        }
        Ok(())
    }

    /// Begins a copy that [`Rewrite::commit`] puts in the place of the sealed segment at `base`. Its producer state is
    /// as for [`Self::rebuild_index`].
    pub async fn rewrite<'a>(&'a self, partition: &'a Partition, base: Offset) -> Result<Rewrite<'a>, MendError> {
        let old = sealed_at(partition, base)?;
        let producers = self.end_state(partition, &old).await;
        self.begin(partition, Some(old), SegmentId { rewrites: old.rewrites + 1, ..old }, producers).await
    }

    /// Begins a copy of any segment of the partition, for [`Rewrite::into_sealed`]. Its file has no name, and so goes
    /// with it. If `producers` is empty, the state is that of its own frames.
    pub async fn scratch<'a>(
        &'a self,
        partition: &'a Partition,
        summary: Summary,
        producers: Vec<u8>,
    ) -> Result<Rewrite<'a>, MendError> {
        let producers =
            if producers.is_empty() { EndState::Rebuilt(Producers::default()) } else { EndState::Known(producers) };
        let id = SegmentId { summary, rewrites: random_u64() | 1 << 63 };
        let rewrite = self.begin(partition, None, id, producers).await?;
        self.options.disk.remove(&id.log_path(partition.directory())).await?;
        Ok(rewrite)
    }

    async fn begin<'a>(
        &'a self,
        partition: &'a Partition,
        old: Option<SegmentId>,
        id: SegmentId,
        producers: EndState,
    ) -> Result<Rewrite<'a>, MendError> {
        let draft = self.files.in_directory(partition, || Draft::create(&self.options.disk, partition, id)).await?;
        Ok(Rewrite {
            epoch: Epoch(0),
            log: self,
            partition,
            old,
            id,
            draft,
            reached: id.summary.base_offset,
            producers,
        })
    }

    async fn end_state(&self, partition: &Partition, id: &SegmentId) -> EndState {
        if let Ok(index) = self.index(partition, id).await {
            return EndState::Known(index.producers.clone());
        }
        let before = partition.state.borrow().ids().find(|it| it.summary.end_offset == id.summary.base_offset);
        let earlier = async { Producers::decode(self.index(partition, &before?).await.ok()?.producers.clone()).ok() };
        EndState::Rebuilt(earlier.await.unwrap_or_default())
    }
}

impl Rewrite<'_> {
    /// Lost offsets become a gap.
    pub async fn push(&mut self, stretch: Stretch) -> Result<(), MendError> {
        let (offsets, summary) = (stretch.offsets(), self.id.summary);
        if offsets.start != self.reached || offsets.end < offsets.start || offsets.end > summary.end_offset {
            return Err(MendError::Misplaced(self.reached));
        }
        self.producers.note(&stretch);
        let mut frames = stretch.into_frames(summary.last_append_ms, self.epoch);
        let mut reached = offsets.start;
        for Frame { batch, .. } in &frames {
            if batch.base_offset() < reached || batch.end_offset() > offsets.end {
                return Err(MendError::Misplaced(reached));
            }
            (reached, self.epoch) = (batch.end_offset(), batch.epoch());
        }
        // Offsets that compaction had left without records can end a stretch, but not a segment.
        let rest = Stretch::Lost { offsets: reached..offsets.end, reason: String::new() };
        frames.extend(rest.into_frames(summary.last_append_ms, self.epoch));
        self.reached = offsets.end;
        Ok(self.draft.push(frames).await?)
    }

    /// Puts it in the segment's place, durably, and removes the old files.
    pub async fn commit(self) -> Result<(), MendError> {
        let is_whole = self.whole();
        let Self { log, partition, old, id, draft, producers, .. } = self;
        let swap = async {
            is_whole?;
            let old = old.ok_or(MendError::Gone(id.summary.base_offset))?;
            let new = draft.finish(producers.encode()).await?;
            still_holds(partition, &old)?;
            Ok(log.adopt_draft(partition, new).await.expect("it has the offsets of the old one"))
        };
        match swap.await {
            Ok(replaced) => {
                partition.wake_watchers();
                Ok(log.remove_segments(partition, &replaced).await?)
            }
            Err(error) => {
                log.files.remove_draft(partition, &id).await?;
                Err(error)
            }
        }
    }

    /// The copy as something to offload. The local log stays as it is.
    pub async fn into_sealed(self) -> Result<SealedSegment, MendError> {
        self.log.files.remove_draft(self.partition, &self.id).await?;
        self.whole()?;
        Ok(self.draft.into_sealed(self.producers.encode()).await?)
    }

    /// Removes what has been written. If it is dropped instead, that is left to the next rewrite or start.
    pub async fn abandon(self) -> Result<(), DiskError> {
        self.log.files.remove_draft(self.partition, &self.id).await
    }

    fn whole(&self) -> Result<(), MendError> {
        if self.reached == self.id.summary.end_offset { Ok(()) } else { Err(MendError::Misplaced(self.reached)) }
    }
}

fn sealed_at(partition: &Partition, base: Offset) -> Result<SegmentId, MendError> {
    let state = partition.state.borrow();
    let place = state.sealed.binary_search_by_key(&base, |summary| summary.base_offset);
    place.map(|place| state.id_of(&state.sealed[place])).map_err(|_| MendError::Gone(base))
}

fn still_holds(partition: &Partition, id: &SegmentId) -> Result<(), MendError> {
    let holds = !partition.is_dropped.get() && partition.state.borrow().holds(id);
    if holds { Ok(()) } else { Err(MendError::Gone(id.summary.base_offset)) }
}
