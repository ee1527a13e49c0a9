//! Reads the two copies of a segment as one, which has every frame that is sound in either.

use std::ops::Range;

use firn_log::{LocalFrames, LocalSegment, LocalView, Stretch, Summary};
use firn_records::Offset;
use firn_tier::{Object, RemoteFrames, RemoteSegment, RemoteView};

use super::{Attempt, Outcome};
use crate::{Checker, Subject, Tier, View};

/// The window of GETs, unless the check has less memory.
const WINDOW_BYTES: usize = 32 << 20;

/// A segment, and the tiers that should have it.
pub(super) struct Copies<'a> {
    pub summary: Summary,
    pub local: Option<(&'a LocalView, &'a LocalSegment)>,
    pub remote: Option<(&'a RemoteView, RemoteSegment)>,
}

impl<'a> Copies<'a> {
    /// The segment that holds `offset` in `tier`. `Needless` if it has been evicted or has expired.
    pub async fn find(checker: &Checker<impl Subject>, view: &'a View, tier: Tier, offset: Offset) -> Attempt<Self> {
        let holds = |it: &&LocalSegment| it.offsets().contains(&offset);
        let local = view.local.as_ref().and_then(|view| Some((view, view.segments.iter().find(holds)?)));
        let remote = match &view.remote {
            Some(view) => view.segment_at(&checker.disk, &*checker.store, offset).await?.map(|it| (view, it)),
            None => None,
        };
        let (here, there) = (local.map(|(_, it)| it.summary), remote.map(|(_, it)| *it.summary()));
        let offsets = |summary: Summary| summary.base_offset..summary.end_offset;
        if here.zip(there).is_some_and(|(here, there)| offsets(here) != offsets(there)) {
            return Err(Outcome::Refused("the two tiers divide these offsets into different segments".into()));
        }
        let summary = if tier == Tier::Local { here } else { there };
        Ok(Self { summary: summary.ok_or(Outcome::Needless)?, local, remote })
    }

    pub fn offsets(&self) -> Range<Offset> {
        self.summary.base_offset..self.summary.end_offset
    }

    /// `None` if the tier should have no copy.
    pub async fn open<'b>(&self, checker: &'b Checker<impl Subject>, tier: Tier) -> Attempt<Option<Source<'b>>> {
        let (frames, has_wrong_size) = match (tier, self.local, &self.remote) {
            (Tier::Local, Some((view, segment)), _) => {
                let frames = LocalFrames::open(&checker.disk, view, segment).await?;
                let has_wrong_size = frames.shape.size_fault.is_some();
                (Frames::Local(frames.into()), has_wrong_size)
            }
            (Tier::Remote, _, Some((view, segment))) => {
                let (store, window_bytes) = (&*checker.store, checker.memory_bytes.min(WINDOW_BYTES));
                let frames = RemoteFrames::open(store, checker.keys.as_ref(), view, segment, window_bytes).await?;
                let size_bytes = match store.size(&segment.name().key(&view.folder, Object::Data)).await {
                    Err(error) if error.kind == firn_store::ErrorKind::NotFound => None,
                    size_bytes => Some(size_bytes?),
                };
                let has_wrong_size = !size_bytes.is_some_and(|it| segment.objects().contains(&(Object::Data, it)));
                (Frames::Remote(frames.into()), has_wrong_size)
            }
            _ => return Ok(None),
        };
        Ok(Some(Source { frames, held: None, is_damaged: has_wrong_size }))
    }

    pub async fn merged<'b>(&self, checker: &'b Checker<impl Subject>) -> Attempt<Merged<'b>> {
        let (local, remote) = (self.open(checker, Tier::Local).await?, self.open(checker, Tier::Remote).await?);
        Ok(Merged { local, remote, rest: self.offsets(), lost: Vec::new() })
    }
}

enum Frames<'a> {
    Local(Box<LocalFrames>),
    Remote(Box<RemoteFrames<'a>>),
}

/// One copy.
pub(super) struct Source<'a> {
    frames: Frames<'a>,
    /// The last stretch that was read.
    held: Option<Stretch>,
    is_damaged: bool,
}

impl Source<'_> {
    /// Reads what is left of it, and says whether its `.log` is as it was written.
    pub async fn is_sound(&mut self) -> Attempt<bool> {
        while !self.is_damaged && self.read().await? {}
        let has_flaw = match &self.frames {
            Frames::Local(frames) => frames.flaw().is_some(),
            Frames::Remote(frames) => frames.data_flaw().is_some(),
        };
        Ok(!self.is_damaged && !has_flaw)
    }

    /// For the local copy it is known once all has been read.
    pub fn has_sound_index(&self) -> bool {
        match &self.frames {
            Frames::Local(frames) => !frames.shape.is_index_missing && frames.shape.index_fault.is_none(),
            Frames::Remote(frames) => frames.index_flaw().is_none(),
        }
    }

    /// Whether the bucket still has one of its two copies of the index.
    pub fn has_remote_index(&self) -> bool {
        matches!(&self.frames, Frames::Remote(frames) if frames.has_index())
    }

    /// Returns whether there was another stretch.
    async fn read(&mut self) -> Attempt<bool> {
        self.held = match &mut self.frames {
            Frames::Local(frames) => frames.next().await?,
            Frames::Remote(frames) => frames.next().await?,
        };
        self.is_damaged |= matches!(self.held, Some(Stretch::Lost { .. }));
        Ok(self.held.is_some())
    }

    /// A stretch from the start of `wanted`, and no further than its end. Calls go forward.
    async fn take(&mut self, wanted: Range<Offset>) -> Attempt<Stretch> {
        loop {
            if let Some(held) = self.held.as_ref().filter(|held| held.offsets().end > wanted.start) {
                return cut(held, wanted.start..wanted.end.min(held.offsets().end));
            }
            if !self.read().await? {
                return Err(Outcome::Failed(format!("a copy of the segment ends before offset {}", wanted.start)));
            }
        }
    }
}

fn cut(stretch: &Stretch, offsets: Range<Offset>) -> Attempt<Stretch> {
    let frames = match stretch {
        Stretch::Lost { reason, .. } => return Ok(Stretch::Lost { offsets, reason: reason.clone() }),
        Stretch::Sound { frames, .. } => frames,
    };
    let frames = &frames[frames.partition_point(|it| it.batch.end_offset() <= offsets.start)..];
    let frames = &frames[..frames.partition_point(|it| it.batch.base_offset() < offsets.end)];
    if frames.iter().any(|it| it.batch.base_offset() < offsets.start || it.batch.end_offset() > offsets.end) {
        return Err(Outcome::Refused("the two copies hold different batches: compare them with `firn inspect`".into()));
    }
    Ok(Stretch::Sound { offsets, frames: frames.to_vec() })
}

pub(super) struct Merged<'a> {
    pub local: Option<Source<'a>>,
    pub remote: Option<Source<'a>>,
    rest: Range<Offset>,
    /// So far.
    pub lost: Vec<Range<Offset>>,
}

impl Merged<'_> {
    pub async fn next(&mut self) -> Attempt<Option<Stretch>> {
        if self.rest.is_empty() {
            return Ok(None);
        }
        let mut stretch = Stretch::Lost { offsets: self.rest.clone(), reason: String::new() };
        for source in [&mut self.local, &mut self.remote].into_iter().flatten() {
            if let Stretch::Lost { offsets, .. } = stretch {
                stretch = source.take(offsets).await?;
            }
        }
        if let Stretch::Lost { offsets, .. } = &stretch {
            match self.lost.last_mut() {
                Some(last) if last.end == offsets.start => last.end = offsets.end,
                _ => self.lost.push(offsets.clone()),
            }
        }
        self.rest.start = stretch.offsets().end;
        Ok(Some(stretch))
    }
}
