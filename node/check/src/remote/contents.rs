//! The deep check: reads every object of every segment, as many segments at once as the memory allows.

use std::cell::RefCell;
use std::ops::Range;
use std::pin::pin;

use firn_io::Permits;
use firn_log::{LocalFrames, LocalSegment, Stretch};
use firn_records::Offset;
use firn_tier::{Copies, Flaw, Object, RemoteFrames, RemoteSegment, RemoteView, Step};
use futures_util::future::{join, maybe_done};
use futures_util::{TryStreamExt, stream};

use super::objects::Faulty;
use super::tour::Tour;
use super::twin::Twin;
use super::{Audit, kind_of, part_of};
use crate::{CheckError, Finding, Kind, Part, Subject, Tier, View};

/// With tiny segments this, and not the memory, bounds the requests in flight.
const SEGMENTS_AT_ONCE: usize = 128;

impl<S: Subject> Audit<'_, S> {
    pub(super) async fn check_contents(&self, remote: &RemoteView, faulty: &Faulty) -> Result<(), CheckError> {
        let memory = Permits::new(self.checker.memory_bytes);
        let others = RefCell::new(memory.overdraw(0));
        let next = Permits::new(1);
        let check = async |step: Step| {
            let Step::Segment(segment) = step else { return Ok(()) };
            // Only the next in line sizes its window, as the share grows while the rest wait.
            let turn = next.acquire(1).await;
            let share_bytes = self.share_bytes();
            others.borrow_mut().resize(memory.capacity() - share_bytes);
            // A large segment takes half, so that the next one is under way when it ends.
            let window_bytes = memory_bytes(&segment).min(share_bytes / 2);
            let twin = self.local_twin(self.view, &segment);
            let twin_bytes = twin.map_or(0, |twin| LocalFrames::MEMORY_BYTES.min(twin.summary.size_bytes as usize));
            let acquire = memory.acquire((window_bytes + twin_bytes).min(share_bytes));
            let mut room = pin!(maybe_done(async move {
                let lease = acquire.await;
                drop(turn);
                lease
            }));
            // A large one reads its index while it waits. Small ones would thereby go one at a time.
            if window_bytes == memory_bytes(&segment) {
                room.as_mut().await;
            }
            match self.check_segment(remote, &segment, window_bytes, room.as_mut(), faulty).await {
                Err(error @ CheckError::Tier(_)) => {
                    // One object or one key does not end the check, but a bucket that has gone away does.
                    let _ = RemoteView::from_bucket(&*self.checker.store, remote.id, remote.folder.clone()).await?;
                    self.checker.unchecked(&segment.name().key(&remote.folder, Object::Data), error);
                }
                outcome => outcome?,
            }
            self.checker.count(|tally| tally.remote_segments += 1);
            Ok(())
        };
        let steps = stream::try_unfold(Tour::whole(self, remote, Copies::Either), async |mut tour| {
            Ok::<_, CheckError>(tour.next().await?.map(|step| (step, tour)))
        });
        steps.try_for_each_concurrent(SEGMENTS_AT_ONCE, check).await
    }

    /// This partition's part of the memory. It grows as the last of the others end.
    fn share_bytes(&self) -> usize {
        let tally = self.checker.report.borrow().tally;
        let left = tally.partitions_in_scope.saturating_sub(tally.partitions) as usize;
        self.checker.memory_bytes / left.clamp(1, self.checker.partitions_at_once())
    }

    /// No record is read before `room` is ready.
    async fn check_segment(
        &self,
        remote: &RemoteView,
        segment: &RemoteSegment,
        window_bytes: usize,
        room: impl Future<Output = ()>,
        faulty: &Faulty,
    ) -> Result<(), CheckError> {
        let (checker, name) = (self.checker, segment.name());
        let (store, keys) = (&*checker.store, checker.keys.as_ref());
        for (_, size_bytes) in &segment.objects()[1..] {
            self.checker.pay(*size_bytes).await;
        }
        let open = RemoteFrames::open(store, keys, remote, segment, window_bytes);
        let (frames, manifest) = join(open, segment.read_manifest(store, keys, remote)).await;
        let (mut frames, manifest) = (frames?, manifest?.map(drop));
        room.await;
        let mut twin = Twin::open(self, segment).await;
        let lost = self.read_through(&mut frames, segment, &mut twin).await?;

        let flaws = [
            (Object::Data, frames.data_flaw(), lost),
            (Object::Index, frames.index_flaw(), None),
            (Object::Manifest, manifest.as_ref().err(), None),
        ];
        // Without an index the records were not asked for, and only the listing has told that they are gone too.
        let is_all_gone = !frames.has_index()
            && frames.index_flaw() == Some(&Flaw::Missing)
            && faulty.contains(&(name, Object::Data));
        let count = if is_all_gone || frames.data_flaw() == Some(&Flaw::Missing) { 1 } else { flaws.len() };
        let findings = flaws.into_iter().take(count).filter_map(|(object, flaw, offsets)| {
            let flaw = flaw.filter(|_| !faulty.contains(&(name, object)))?;
            let key = name.key(&remote.folder, object);
            let finding = self.finding(kind_of(flaw), part_of(object), key, flaw.to_string());
            Some(Finding { offsets: offsets.or(Some(segment.offsets())), ..finding })
        });
        self.confirm_contents(segment, findings.collect(), twin.and_then(|twin| twin.difference)).await
    }

    /// Returns from where to where offsets are lost.
    async fn read_through(
        &self,
        frames: &mut RemoteFrames<'_>,
        segment: &RemoteSegment,
        twin: &mut Option<Twin>,
    ) -> Result<Option<Range<Offset>>, CheckError> {
        let (mut lost, mut paid_bytes) = (None::<Range<Offset>>, 0);
        while let Some(stretch) = frames.next().await? {
            self.checker.pay(frames.read_bytes() - std::mem::replace(&mut paid_bytes, frames.read_bytes())).await;
            match (stretch, twin.as_mut()) {
                (Stretch::Sound { offsets, frames }, Some(twin)) => twin.compare(self, offsets, &frames).await,
                (Stretch::Sound { .. }, None) => {}
                (Stretch::Lost { offsets, .. }, _) => lost.get_or_insert(offsets.clone()).end = offsets.end,
            }
            if frames.data_flaw() == Some(&Flaw::Missing) {
                return Ok(Some(segment.offsets()));
            }
        }
        Ok(lost)
    }

    /// An object never changes, so what is wrong with it counts if a later head still holds it.
    async fn confirm_contents(
        &self,
        segment: &RemoteSegment,
        mut findings: Vec<Finding>,
        difference: Option<Range<Offset>>,
    ) -> Result<(), CheckError> {
        if findings.is_empty() && difference.is_none() {
            return Ok(());
        }
        let Some(later) = self.checker.subject.view(self.view.id).await? else { return Ok(()) };
        let Some(remote) = &later.remote else { return Ok(()) };
        let [before, after] = [self.view, &later].map(|view| self.local_twin(view, segment));
        if let (Some(before), Some(after), Some(_)) = (before, after, &difference)
            && before.summary == after.summary
        {
            let detail = format!("it and {} are each sound, and hold different records", after.log_path.display());
            let key = segment.name().key(&remote.folder, Object::Data);
            findings.push(Finding { offsets: difference, ..self.finding(Kind::Mismatch, Part::Segment, key, detail) });
        }
        let base_offset = segment.offsets().start;
        let mut tour = Tour::within(self, remote, base_offset..base_offset + 1, Copies::Either);
        while let Some(step) = tour.next().await? {
            if matches!(step, Step::Segment(held) if held == *segment) {
                findings.drain(..).for_each(|finding| self.checker.found(finding));
            }
        }
        Ok(())
    }

    /// The local copy, if there is one and the scope has both tiers.
    pub(super) fn local_twin<'v>(&self, view: &'v View, segment: &RemoteSegment) -> Option<&'v LocalSegment> {
        let local = view.local.as_ref().filter(|_| self.checker.scope.has_tier(Tier::Local))?;
        let place = local.segments.binary_search_by_key(&segment.offsets().start, |it| it.summary.base_offset).ok()?;
        Some(&local.segments[place]).filter(|it| it.is_sealed && it.summary.end_offset == segment.offsets().end)
    }
}

/// What it takes to have all of a segment in memory at once.
fn memory_bytes(segment: &RemoteSegment) -> usize {
    let stored_bytes = segment.objects().iter().fold(0, |sum: u64, (_, size_bytes)| sum.saturating_add(*size_bytes));
    let plain_bytes = segment.summary().size_bytes;
    stored_bytes.saturating_add(if stored_bytes < plain_bytes { plain_bytes } else { 0 }) as usize
}
