//! A drain: all that the node holds at one moment goes to the bucket, as before a planned move.
//!
//! It leaves a mark on each partition and each copy of metadata, and the usual tasks do the work.

use std::collections::BTreeMap;
use std::rc::Rc;

use firn_catalog::OFFSETS_TOPIC;
use firn_io::{Stopped, wall_ms, yield_if_needed};

use crate::engine::Engine;
use crate::hosted::Hosted;

/// How the last drain stands.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Drain {
    /// The partitions that it takes.
    pub partitions: u64,
    /// Those of them of which the bucket still lacks something.
    pub pending_partitions: u64,
    pub pending_bytes: u64,
    /// Objects under `metadata/` that are older than the drain.
    pub pending_metadata: u64,
    /// Records of tiered topics that came too late to be part of it.
    pub late_records: u64,
    /// The topics that it cannot take, by name. Non-persistent ones are left out, and an empty `__consumer_offsets`.
    pub skipped: BTreeMap<String, Skipped>,
    /// Why one of the pending things is not getting on. The node keeps trying.
    pub failure: Option<String>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Skipped {
    /// Otherwise it is not tiered.
    pub is_paused: bool,
    /// The offsets that only this node's disk has.
    pub local_only_records: u64,
}

impl Drain {
    /// Whether the bucket has all that the drain takes.
    pub fn is_done(&self) -> bool {
        self.pending_partitions == 0 && self.pending_metadata == 0
    }

    fn merge(mut self, other: Self) -> Self {
        self.partitions += other.partitions;
        self.pending_partitions += other.pending_partitions;
        self.pending_bytes += other.pending_bytes;
        self.pending_metadata += other.pending_metadata;
        self.late_records += other.late_records;
        self.failure = self.failure.or(other.failure);
        other.skipped.into_iter().for_each(|(name, skipped)| self.skip(name, skipped));
        self
    }

    fn skip(&mut self, name: String, skipped: Skipped) {
        self.skipped
            .entry(name)
            .and_modify(|it| it.local_only_records += skipped.local_only_records)
            .or_insert(skipped);
    }
}

impl Engine {
    /// Seals and offloads all of every tiered topic, whatever the thresholds, and uploads the metadata. It takes the
    /// place of any earlier drain, and goes on until it is done or the node stops.
    pub async fn begin_drain(&self) -> Result<(), Stopped> {
        self.ask_every_shard(async |engine| engine.begin_drain_here().await).await?.into_iter().collect()
    }

    /// `None` if none has begun since the node's start.
    pub async fn drain(&self) -> Result<Option<Drain>, Stopped> {
        let parts = self.ask_every_shard(async |engine| engine.drain_here().await).await?;
        Ok(parts.into_iter().try_fold(Drain::default(), |all, part| Some(all.merge(part?))))
    }

    async fn begin_drain_here(self: &Rc<Self>) -> Result<(), Stopped> {
        self.hasten_uploads();
        for hosted in self.all_hosted() {
            if self.is_closed.get() {
                return Err(Stopped);
            }
            let offloads = hosted.topic.borrow().settings.offloads();
            if offloads {
                self.log.roll(&hosted.local);
                hosted.hasten();
                self.tend(&hosted, wall_ms());
            }
            hosted.offload.drain_end.set(offloads.then(|| hosted.local.closed_offset()));
            yield_if_needed().await;
        }
        self.has_drain.set(true);
        Ok(())
    }

    async fn drain_here(&self) -> Option<Drain> {
        let mut drain = self.has_drain.get().then(Drain::default)?;
        for hosted in self.all_hosted() {
            self.count_in(&mut drain, &hosted);
            yield_if_needed().await;
        }
        for upload in self.all_uploads().iter().filter(|upload| upload.is_awaited()) {
            drain.pending_metadata += 1;
            drain.failure = drain.failure.or_else(|| self.prefix_failure()).or_else(|| upload.failure());
        }
        Some(drain)
    }

    fn count_in(&self, drain: &mut Drain, hosted: &Hosted) {
        let (topic, reached, end) = (hosted.topic.borrow(), hosted.offloaded_end(), hosted.local.bounds().end);
        if !topic.settings.offloads() {
            // What is about to be deleted from the bucket does not count as being there.
            let kept = if topic.settings.drops_remote() { hosted.local.bounds().local } else { reached };
            let local_only_records = end.0.saturating_sub(kept.0);
            if topic.is_persistent() && (topic.name != OFFSETS_TOPIC || local_only_records > 0) {
                drain.skip(topic.name.clone(), Skipped { is_paused: topic.settings.is_tiered, local_only_records });
            }
            return;
        }
        let mark = hosted.offload.drain_end.get();
        // Without a mark it has been made or tiered since.
        drain.late_records += end.0.saturating_sub(mark.unwrap_or(hosted.local.bounds().start).0);
        let Some(mark) = mark else { return };
        drain.partitions += 1;
        // The machine's copy is about to go, so the bucket must be as sure as for an eviction.
        let is_distrusted = hosted.distrust.get().is_some();
        if reached < mark || is_distrusted || !self.may_evict(hosted) {
            drain.pending_partitions += 1;
            drain.pending_bytes += hosted.segment_bytes(reached, Some(mark));
            if drain.failure.is_none() {
                let distrust = is_distrusted.then(|| "a check has found its remote copy wanting: repair it".to_owned());
                drain.failure =
                    distrust.or_else(|| self.offload_failure(hosted)).map(|failure| format!("{hosted}: {failure}"));
            }
        }
    }
}
