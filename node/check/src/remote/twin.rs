//! Reads a segment's local copy beside its remote one. Only offsets that are sound in both are compared: what is
//! wrong with the local copy alone is for the local check to say.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

use firn_log::{Frame, LocalFrames, Stretch};
use firn_records::Offset;
use firn_tier::RemoteSegment;

use super::Audit;
use crate::Subject;

/// A frame's offsets, and its checksum, which covers all of it.
type Mark = (Offset, Offset, u32);

fn mark(frame: &Frame) -> Mark {
    (frame.batch.base_offset(), frame.batch.end_offset(), frame.checksum())
}

pub(super) struct Twin {
    frames: LocalFrames,
    reached: Offset,
    /// Read, and not yet compared.
    marks: VecDeque<Mark>,
    lost: Vec<Range<Offset>>,
    /// From the first frame that differs to the last.
    pub difference: Option<Range<Offset>>,
}

impl Twin {
    pub async fn open(audit: &Audit<'_, impl Subject>, remote: &RemoteSegment) -> Option<Self> {
        let (view, segment) = (audit.view.local.as_ref()?, audit.local_twin(audit.view, remote)?);
        let frames = LocalFrames::open(&audit.checker.disk, view, segment).await.ok()?;
        let reached = segment.summary.base_offset;
        Some(Self { frames, reached, marks: VecDeque::new(), lost: Vec::new(), difference: None })
    }

    /// `remote` are the frames of `offsets`, which rise from call to call.
    pub async fn compare(&mut self, audit: &Audit<'_, impl Subject>, offsets: Range<Offset>, remote: &[Frame]) {
        while self.reached < offsets.end {
            self.read(audit, offsets.start).await;
        }
        self.lost.retain(|lost| lost.end > offsets.start);
        let count = self.marks.partition_point(|(base, ..)| *base < offsets.end);
        let local = BTreeSet::from_iter(self.marks.drain(..count).filter(|(base, ..)| *base >= offsets.start));
        for &(base, end, _) in local.symmetric_difference(&remote.iter().map(mark).collect()) {
            if !self.lost.iter().any(|lost| lost.start < end && base < lost.end) {
                let difference = self.difference.get_or_insert(base..end);
                difference.end = difference.end.max(end);
            }
        }
    }

    /// Keeps nothing that lies before `from`.
    async fn read(&mut self, audit: &Audit<'_, impl Subject>, from: Offset) {
        let lost = match self.frames.next().await {
            Ok(Some(Stretch::Sound { offsets, frames })) => {
                self.reached = offsets.end;
                self.marks.extend(frames.iter().map(mark).filter(|(base, ..)| *base >= from));
                return audit.checker.pay(frames.iter().map(|frame| frame.size_bytes() as u64).sum()).await;
            }
            Ok(Some(Stretch::Lost { offsets, .. })) => offsets,
            Ok(None) | Err(_) => self.reached..Offset(u64::MAX),
        };
        self.reached = lost.end;
        self.lost.push(lost);
    }
}
